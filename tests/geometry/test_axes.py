import itertools

import numpy as np
import pytest

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import UP_AXES, axis_index, turn

DIRECTIONS = dict(zip(["x", "y", "z", "-x", "-y", "-z"], np.vstack([np.eye(3), -np.eye(3)]), strict=True))


@pytest.mark.parametrize(("source", "target"), list(itertools.product(UP_AXES, repeat=2)))
def test_every_turn_is_an_exact_rotation_that_carries_up_to_up(source, target):
    rotation = turn(np.eye(3), source, target)
    assert np.linalg.det(rotation) == pytest.approx(1)
    np.testing.assert_array_equal(DIRECTIONS[source] @ rotation, DIRECTIONS[target])
    points = np.random.default_rng(0).normal(size=(2, 5, 3))
    np.testing.assert_array_equal(turn(points, source, target), points @ rotation)
    np.testing.assert_array_equal(turn(turn(points, source, target), target, source), points)


def test_y_up_to_z_up_is_a_quarter_turn_about_x_of_the_named_vectors_only():
    points = np.float32([[1, 2, 3, 9, 4, 5, 6]])
    turned = turn(points, "y", "z", vector_starts=(0, 4))
    assert turned.dtype == np.float32
    assert turned.tolist() == [[1, -3, 2, 9, 4, -6, 5]]
    assert points.tolist() == [[1, 2, 3, 9, 4, 5, 6]]


def test_axis_index():
    assert [axis_index(axis) for axis in UP_AXES] == [0, 1, 2, 0, 1, 2]
    with pytest.raises(InputError, match="up_axis='w'"):
        axis_index("w")
