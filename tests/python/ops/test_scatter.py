"""A few indices are compiled one by one, and more go through the runtime, so most tests try both."""

import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample

COMBINERS = {
    "update": lambda _, new: new,
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "mul": np.multiply,
    "div": np.divide,
}
ND_FORMS = ["update", "add", "sub", "min", "max"]
COORDINATES = [
    np.int32([[2, 1], [0, 1], [2, 1]]),
    np.int64([[[2], [0], [2]], [[1], [2], [0]]]),
    np.int32([1, 3, 0]),
    np.zeros([0, 2], np.int32),
    np.zeros([2, 0], np.int32),
]


def scattered(form, table, coordinates, updates):
    table = table.copy()
    for place in np.ndindex(coordinates.shape[:-1]):
        index = tuple(coordinates[place])
        table[index] = COMBINERS[form](table[index], updates[place])
    return table


def slices_for(coordinates):
    return sample(*coordinates.shape[:-1], *(3, 4, 2)[coordinates.shape[-1] :], seed=1)


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_gather_nd(coordinates):
    def reference(x, at):
        return np.reshape([x[tuple(at[place])] for place in np.ndindex(at.shape[:-1])], slices_for(at).shape)

    check_op(lambda x: tf.gather_nd(x, coordinates), lambda x: reference(x, coordinates), [sample(3, 4, 2)])


@pytest.mark.parametrize(("shape", "batch_dims"), [((3, 5, 1), 1), ((3, 1), 0)])
def test_gather_nd_of_rows_and_in_batches(shape, batch_dims):
    at = np.arange(np.prod(shape)).reshape(shape) % 2
    batch = (np.arange(3)[:, None],) * batch_dims
    check_op(lambda x: tf.gather_nd(x, at, batch_dims), lambda x: x[(*batch, at[..., 0])], [sample(3, 4, 2)])


@pytest.mark.parametrize(
    ("form", "at"), [(form, at) for form in ND_FORMS for at in (COORDINATES if form == "add" else COORDINATES[:2])]
)
def test_tensor_scatter_nd(form, at):
    scatter = getattr(tf, "tensor_scatter_nd_" + form)
    check_op(lambda x, u: scatter(x, at, u), lambda x, u: scattered(form, x, at, u), [sample(3, 4, 2), slices_for(at)])


def test_scatter_nd_adds_into_zeros():
    at = COORDINATES[0]
    check_op(
        lambda i, u: tf.scatter_nd(i, u, [3, 4, 2]),
        lambda i, u: scattered("add", np.zeros([3, 4, 2]), i, u),
        [at, slices_for(at)],
    )


@pytest.mark.parametrize("form", COMBINERS)
@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("shape", [(3,), (300, 5)])
def test_a_variables_rows_are_updated_in_order(v1, session, form, use_resource, shape):
    start = sample(*shape)
    table = v1.Variable(start, use_resource=use_resource)
    for rows in map(np.int32, (1, [2, 0, 2], [[2, 0, 2], [1, 2, 0]])):
        updates = sample(*rows.shape, *shape[1:], seed=1)
        session.run(table.initializer)
        result = session.run(getattr(v1, "scatter_" + form)(table, rows, updates))
        np.testing.assert_array_equal(result, scattered(form, start, rows[..., None], updates))


@pytest.mark.parametrize("form", ND_FORMS)
@pytest.mark.parametrize("at", COORDINATES[:2])
def test_a_variables_slices_are_updated_in_order(tier, form, at):
    start, updates = sample(3, 4, 2), slices_for(at)
    for wrap in (lambda f: f, tf.function):
        table = tf.Variable(start)
        wrap(getattr(table, "scatter_nd_" + form))(tf.constant(at), tf.constant(updates))
        np.testing.assert_array_equal(table, scattered(form, start, at, updates))


def test_a_scalar_fills_each_row_and_a_batch_has_its_own_indices():
    table = tf.Variable(np.zeros([2, 3], np.int32))
    assert table.scatter_add(tf.IndexedSlices(4, [1, 1])).numpy().tolist() == [[0, 0, 0], [8, 8, 8]]
    table.batch_scatter_update(tf.IndexedSlices([[1], [2]], [[2], [0]]))
    assert table.numpy().tolist() == [[0, 0, 1], [2, 8, 8]]


@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("bad", [-1, 1000])
def test_a_bad_index_leaves_the_variable_as_it_was(v1, session, count, bad):
    table = v1.Variable(np.zeros(1000, np.float32))
    session.run(table.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"indices\[{count}\] = {bad} is not in \[0, 1000\)"):
        session.run(v1.scatter_add(table, [0] * count + [bad], 1.0))
    assert not session.run(table).any()


def test_mistakes():
    table = tf.Variable([[4, 6]])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`updates` must have shape \[1, 2\]"):
        table.scatter_nd_update([[0]], [1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="more coordinates"):
        table.gather_nd([[0, 0, 0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        table.scatter_div(tf.IndexedSlices([[2, 0]], [0]))
    with pytest.raises(TypeError, match="IndexedSlices"):
        table.scatter_add([[1, 1]])
    assert table.numpy().tolist() == [[4, 6]]
