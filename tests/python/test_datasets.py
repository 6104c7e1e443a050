import eddyflow as tf
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("tier")
Dataset = tf.data.Dataset


def listed(dataset):
    return [tf.nest.map_structure(lambda leaf: leaf.tolist(), element) for element in dataset.as_numpy_iterator()]


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: Dataset.range(3), [0, 1, 2]),
        (lambda: Dataset.range(5, -1, -2), [5, 3, 1]),
        (lambda: Dataset.range(3, 1).repeat(), []),
        (lambda: Dataset.from_tensors([1, 2]).repeat(2), [[1, 2], [1, 2]]),
        (lambda: Dataset.from_tensor_slices({"x": [1, 2], "y": [[3], [4]]}), [{"x": 1, "y": [3]}, {"x": 2, "y": [4]}]),
        (lambda: Dataset.range(4).map(lambda x: x if x % 2 else -x).prefetch(1), [0, 1, -2, 3]),
        (lambda: Dataset.zip(Dataset.range(2), Dataset.range(7, 20)).map(lambda a, b: [b, a]), [(7, 0), (8, 1)]),
        (lambda: Dataset.range(2).repeat().take(3).enumerate(5), [(5, 0), (6, 1), (7, 0)]),
        (lambda: Dataset.range(5).batch(2), [[0, 1], [2, 3], [4]]),
        (lambda: Dataset.range(5).batch(2, drop_remainder=True).take(-1), [[0, 1], [2, 3]]),
    ],
)
def test_elements_and_length(make, wanted):
    assert (listed(make()), len(make())) == (wanted, len(wanted))


def test_a_loop_over_a_dataset_is_one_loop_of_the_graph():
    @tf.function
    def digits(values):
        number = np.int64(0)
        for index, batch in enumerate(Dataset.from_tensor_slices(values).batch(2)):
            number = number * 100 + tf.reduce_sum(batch) * (index + 1)
        return number

    assert int(digits(np.arange(5))) == 11012
    assert int(Dataset.range(5).reduce(np.int64(1), lambda total, x: total + x)) == 11


def test_eager_code_and_functions_share_an_iterator():
    @tf.function
    def sum_until(numbers, limit):
        total = np.int64(0)
        for number in numbers:
            total += number
            if total > limit:
                break
        return total

    numbers = iter(Dataset.range(6))
    assert [int(x) for x in (next(numbers), sum_until(numbers, 2), next(numbers), sum_until(numbers, 99))] == [
        0,
        3,
        3,
        9,
    ]
    assert (next(numbers, None), int(tf.function(lambda: next(numbers, -1))())) == (None, -1)
    with pytest.raises(tf.errors.OutOfRangeError, match="End of sequence"):
        tf.function(lambda: next(numbers))()


def test_an_iterator_made_in_a_function_starts_afresh_at_each_call():
    @tf.function
    def two(dataset):
        numbers = iter(dataset)
        return next(numbers) * 10 + next(numbers)

    dataset = Dataset.range(1, 9)
    assert [int(two(dataset)) for _ in range(2)] == [12, 12]


def test_bad_input():
    with pytest.raises(ValueError, match="as many rows"):
        Dataset.from_tensor_slices(([1, 2], [3]))
    with pytest.raises(TypeError, match="infinite"):
        len(Dataset.range(2).repeat())
    with pytest.raises(AttributeError, match="shuffle is not implemented"):
        Dataset.range(2).shuffle(2)
