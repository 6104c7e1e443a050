import collections
import signal
from concurrent.futures import ThreadPoolExecutor

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_same_bits, sample


def test_fetches_keep_their_structure(v1, session):
    x = v1.placeholder(tf.float32, [None], name="x")
    Pair = collections.namedtuple("Pair", "a b")
    got = session.run(
        {"pair": Pair(x * 2, v1.no_op()), "by name": ["x:0", v1.reduce_sum(x), v1.constant("é")]}, {"x:0": [1, 2]}
    )
    assert (got["pair"].a.tolist(), got["pair"].b) == ([2, 4], None)
    assert [type(value) for value in got["by name"]] == [np.ndarray, np.float32, bytes]


def test_only_what_is_needed_runs(v1, session):
    counter = v1.Variable(0)
    unfed = v1.placeholder(tf.int32, [])
    i, _ = v1.while_loop(lambda i, _: i < 3, lambda i, j: (i + 1, v1.assign_add(counter, unfed)), [0, 0])
    session.run(counter.initializer)
    assert session.run([i, counter]) == [3, 0]


def test_any_tensor_may_be_fed(v1, session):
    weight = v1.Variable(1.0)
    middle = v1.placeholder(tf.float32, []) + 1
    default = v1.placeholder_with_default(5.0, [])
    assert session.run(middle * weight + default, {middle: 3, weight: 2}) == 11
    assert session.run(default, {default: 1}) == 1


def test_feeds_and_results_are_copies(v1, session):
    x = v1.placeholder(tf.float32, [100])
    kept, constant = v1.Variable(v1.zeros([100])), v1.constant(np.ones(100))
    fed = np.ones(200, np.float32)[::2]
    for result in session.run([v1.assign(kept, x), x, constant], {x: fed}):
        result[:] = 7
    assert (fed == 1).all()
    assert all((value == 1).all() for value in session.run([kept, constant]))


def test_results_do_not_depend_on_earlier_sizes_or_on_threads(v1):
    x = v1.placeholder(tf.float32, [None, None])
    w = v1.placeholder(tf.float32, [None, None])
    y = v1.tanh(v1.matmul(x, x, transpose_a=True) * w * 0.01)
    fetches = [v1.reduce_sum(y), v1.reduce_mean(y * y, 0), *v1.gradients(y, [x, w])]
    feeds = [
        {x: sample(rows, size, dtype=np.float32), w: sample(height, size, dtype=np.float32)}
        for rows, size, height in [(3, 5, 5), (700, 300, 1), (1, 1, 1), (2, 1100, 1100)]
    ]
    veteran = v1.Session()
    for feed in feeds + feeds:
        fresh = v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=1))
        assert_same_bits(veteran.run(fetches, feed), fresh.run(fetches, feed))


def test_each_session_has_its_own_variables(v1):
    counter = v1.Variable(0)
    first, second = v1.Session(), v1.Session()
    for session in (first, second):
        session.run(counter.initializer)
    first.run(counter.assign_add(5))
    assert [first.run(counter), second.run(counter)] == [5, 0]


def test_default_sessions_and_graphs(v1):
    graph = v1.Graph()
    with graph.as_default():
        x = v1.constant(2)
    y = v1.reduce_sum(x[None] * 3 / 2)
    with v1.Session(graph=graph) as session:
        assert (y.eval(), v1.get_default_graph()) == (3, graph)
    with pytest.raises(RuntimeError, match="closed"):
        session.run(y)
    with pytest.raises(ValueError, match="not an element"):
        v1.Session().run(y)
    with pytest.raises(ValueError, match="same graph"):
        x + v1.constant(1)
    interactive = v1.InteractiveSession()
    assert v1.constant(4).eval() == 4
    interactive.close()


def test_updates_from_many_threads_are_atomic(v1, session):
    total = v1.Variable(np.zeros(5000, np.int32))
    add = v1.assign_add(total, np.ones(5000, np.int32))
    session.run(total.initializer)
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: np.unique(session.run(add)).size, range(400)))
    assert (set(seen), set(session.run(total))) == ({1}, {400})


def endless(v1):
    return v1.while_loop(lambda x: x > 0, lambda x: x * 1.0, [1.0])


def test_a_signal_stops_an_endless_loop(v1, session):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    loop = endless(v1)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        session.run(loop)
    signal.signal(signal.SIGALRM, previous)
    assert session.run(v1.constant(1)) == 1


def test_a_timeout_stops_an_endless_loop(v1):
    config = v1.ConfigProto(operation_timeout_in_ms=50, allow_soft_placement=True, device_count={"GPU": 0})
    config.gpu_options.allow_growth = True
    with pytest.raises(tf.errors.DeadlineExceededError):
        v1.Session(config=config).run(endless(v1))
