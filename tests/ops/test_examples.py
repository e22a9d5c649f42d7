"""Answers worked out from the definitions, which check the oracle as well as the ops."""

import doctest

import numpy as np
import pytest

from pointnet2_tf import ops
from pointnet2_tf.ops import backends, grouping, interpolation, sampling
from tests import oracle


def on_x_axis(*values):
    return np.array([[[x, 0, 0] for x in values]], np.float32)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 0.01, 0.9], [0, 1]), ([0, 0, 1, 1], [0, 2, 1, 3]), ([0, 1, 3], [0, 2, 1, 0, 0])],
)
def test_sampling(run, values, expected):
    assert run(ops.farthest_point_sample, len(expected), on_x_axis(*values)).tolist() == [expected]
    assert oracle.farthest_point_sample(len(expected), on_x_axis(*values)).tolist() == [expected]


def test_close_points_far_from_the_origin_stay_apart(run):
    xyz = on_x_axis(1000, 1000.05)
    np.testing.assert_equal(run(ops.query_ball_point, 0.01, 2, xyz, xyz), ([[[0, 0], [1, 1]]], [[1, 1]]))


def test_a_ball_takes_the_first_by_index_and_excludes_its_surface(run):
    arguments = (1.0, 2, on_x_axis(1, 0.9, 0.8, 0), on_x_axis(0, 9))
    for found in (run(ops.query_ball_point, *arguments), oracle.query_ball_point(*arguments)):
        np.testing.assert_equal(found, ([[[1, 2], [0, 0]]], [[2, 0]]))


def test_inverse_distance_interpolation_from_two_sources(run):
    distances, idx = run(ops.three_nn, on_x_axis(0.25), on_x_axis(0, 1))
    np.testing.assert_equal((distances, idx), ([[[0.0625, 0.5625, np.inf]]], [[[0, 1, 0]]]))
    weight = 1 / distances / (1 / distances).sum()
    assert run(ops.three_interpolate, np.float32([[[0], [1]]]), idx, weight).item() == pytest.approx(0.1)


def test_the_lengths_of_three_nn_are_those_of_the_sources(run):
    _, idx = run(ops.three_nn, on_x_axis(5, 0, 5), on_x_axis(0, 1, 5), np.int32([2]))
    assert idx.tolist() == [[[1, 0, 1], [0, 1, 0], [1, 0, 1]]]


def test_float64_points_and_int64_lengths_are_converted(run):
    xyz = on_x_axis(0, 1, 3).astype(np.float64)
    assert run(ops.farthest_point_sample, 3, xyz, np.int64([2**40])).tolist() == [[0, 2, 1]]


@pytest.mark.parametrize("module", [backends, grouping, interpolation, sampling])
def test_docstrings(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed
