import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize("shape", [(), (9,), (3, 4, 5), (2, 0)])
def test_where_lists_positions(shape):
    check_op(
        lambda x: [tf.where(x > 0), tf.where(x > 9), tf.compat.v1.where(tf.round(x))],
        lambda x: [np.argwhere(x > 0), np.argwhere(x > 9), np.argwhere(np.round(x))],
        [sample(*shape)],
        differentiable=False,
    )


def test_boolean_mask():
    check_op(
        lambda x, mask: [tf.boolean_mask(x, mask, 1), tf.boolean_mask(x, mask[0, :2]), tf.boolean_mask(x[0], mask)],
        lambda x, mask: [x[:, mask], x[mask[0, :2]], x[0][mask]],
        [sample(2, 3, 4, 2), sample(3, 4) > 0],
    )
    assert tf.boolean_mask(["a", "b", "c"], [True, False, True]).numpy().tolist() == [b"a", b"c"]
    assert tf.constant([1, 2, 3])[tf.constant([False, True, True])].numpy().tolist() == [2, 3]


def test_static_shapes_and_masks_that_do_not_fit():
    with tf.Graph().as_default():
        x, mask = tf.zeros([2, 3, 4]), tf.compat.v1.placeholder(tf.bool, [None, 3])
        assert tf.boolean_mask(x, mask).shape.as_list() == [None, 4]
        assert tf.where(mask).shape.as_list() == [None, 2]
    for mask in (True, [True] * 3):
        with pytest.raises(ValueError, match="mask"):
            tf.boolean_mask([1, 2], mask)
