import resource
import signal
import subprocess
import time

import eddyflow as tf
import numpy as np
import pytest

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def state(value, size=100):
    return tf.train.Checkpoint(a=tf.Variable(np.full(size, value)), b=tf.Variable(np.full(size, value)))


def held(checkpoint):
    return set(np.concatenate([checkpoint.a.numpy(), checkpoint.b.numpy()]))


@pytest.fixture
def prefix(tmp_path):
    return state(1.0).write(str(tmp_path / "größe 1"))


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_a_value_comes_back(tmp_path, dtype, shape):
    value = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    path = tf.train.Checkpoint(v=tf.Variable(value)).write(str(tmp_path / "c"))
    np.testing.assert_array_equal(tf.train.load_variable(path, "v/.ATTRIBUTES/VARIABLE_VALUE"), value, strict=True)


def test_a_restore_leaves_earlier_reads_alone(prefix):
    target = state(2.0)
    before = target.a.read_value()
    target.read(prefix)
    assert (held(target), set(before.numpy())) == ({1.0}, {2.0})


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: b"", "cut off"),
        (lambda data: data[: len(data) // 2] + b"\xaa\x55" + data[len(data) // 2 + 2 :], "corrupt"),
        (lambda data: LFS_POINTER, "Git LFS"),
    ],
)
def test_a_damaged_file_is_named_and_changes_no_variable(prefix, suffix, damage, cause):
    with open(prefix + suffix, "rb") as file:
        data = file.read()
    with open(prefix + suffix, "wb") as file:
        file.write(damage(data))
    target = state(2.0)
    with pytest.raises(tf.errors.DataLossError, match=cause) as raised:
        target.read(prefix)
    assert "größe 1" in str(raised.value)
    assert held(target) == {2.0}


def test_a_wrong_shape_changes_no_variable(prefix):
    target = state(2.0)
    target.b = tf.Variable([2.0] * 3, dtype=tf.float64)
    with pytest.raises(ValueError, match="shape"):
        target.read(prefix)
    assert held(target) == {2.0}


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="elsewhere"):
        state(2.0).read(str(tmp_path / "elsewhere"))


@pytest.mark.parametrize("last", [lambda v1: v1.Variable(2.0, name="absent"), lambda v1: v1.Variable([2.0], name="b")])
def test_a_savers_failed_restore_changes_no_variable(v1, session, tmp_path, last):
    with tf.Graph().as_default(), v1.Session() as first:
        first.run([v1.Variable(1.0, name=name).initializer for name in "ab"])
        path = v1.train.Saver().save(first, str(tmp_path / "m"))
    a, _ = v1.Variable(2.0, name="a"), last(v1)
    session.run(v1.global_variables_initializer())
    with pytest.raises((tf.errors.NotFoundError, tf.errors.InvalidArgumentError)):
        v1.train.Saver().restore(session, path)
    assert session.run(a) == 2


def test_a_saver_keeps_the_newest(v1, session, tmp_path):
    session.run(v1.Variable(1.0).initializer)
    saver = v1.train.Saver(max_to_keep=2)
    paths = [saver.save(session, str(tmp_path / "m"), step) for step in range(4)]
    assert list(tf.train.get_checkpoint_state(str(tmp_path)).all_model_checkpoint_paths) == paths[2:]
    assert {path.stem for path in tmp_path.iterdir()} == {"checkpoint", "m-2", "m-3"}


def test_a_full_disk_leaves_the_previous_checkpoint(prefix, tmp_path):
    before = set(tmp_path.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(tf.errors.OpError, match="größe 1"):
            state(3.0, 1 << 18).write(prefix)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    target = state(2.0)
    target.read(prefix)
    assert (held(target), set(tmp_path.iterdir())) == ({1.0}, before)


def test_a_kill_leaves_one_whole_checkpoint(prefix, tmp_path, engines):
    (tmp_path / "save.py").write_text(
        "import itertools, sys, numpy as np, tensorflow as tf\n"
        "for i in itertools.count(3.0):\n"
        "    tf.train.Checkpoint(a=tf.Variable(np.full(100, i)), b=tf.Variable(np.full(100, i))).write(sys.argv[1])\n"
        "    i == 3 and print(flush=True)\n"
    )
    for delay in np.linspace(0, 0.01, 8):
        with subprocess.Popen([*engines("eddyflow"), tmp_path / "save.py", prefix], stdout=subprocess.PIPE) as saving:
            saving.stdout.readline()
            time.sleep(delay)
            saving.send_signal(signal.SIGKILL)
        target = state(2.0)
        target.read(prefix)
        (value,) = held(target)
        assert value >= 3


def test_a_status_says_what_was_not_matched(prefix):
    target = tf.train.Checkpoint(a=tf.Variable(np.zeros(100)))
    status = target.read(prefix).assert_existing_objects_matched()
    with pytest.raises(AssertionError):
        status.assert_consumed()
    target.b = tf.Variable(np.zeros(100))
    status.assert_consumed()
    assert held(target) == {1.0}
