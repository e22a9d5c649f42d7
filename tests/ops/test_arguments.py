"""Mistakes give errors that name the argument and the value."""

import re

import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.errors import InputError

XYZ = np.zeros((2, 5, 3), np.float32)
IDX = np.zeros((2, 4, 3), np.int32)


@pytest.mark.parametrize(
    ("op", "arguments", "name", "value"),
    [
        (ops.farthest_point_sample, (0, XYZ), "npoint", "npoint=0"),
        (ops.farthest_point_sample, (2.5, XYZ), "npoint", "npoint=2.5"),
        (ops.farthest_point_sample, (2**31, XYZ), "npoint", "npoint=2147483648"),
        (ops.farthest_point_sample, (2, XYZ[0]), "xyz", "(5, 3)"),
        (ops.farthest_point_sample, (2, XYZ[..., :0]), "xyz", "(2, 5, 0)"),
        (ops.farthest_point_sample, (2, XYZ, [1, 2, 3]), "lengths", "(3,)"),
        (ops.farthest_point_sample, (2, XYZ, [1.0, 2.0]), "lengths", "float32"),
        (ops.query_ball_point, (-1, 4, XYZ, XYZ), "radius", "radius=-1"),
        (ops.query_ball_point, (np.nan, 4, XYZ, XYZ), "radius", "radius=nan"),
        (ops.query_ball_point, (1, -4, XYZ, XYZ), "nsample", "nsample=-4"),
        (ops.query_ball_point, (1, 4, XYZ, XYZ[:1]), "new_xyz", "(1, 5, 3)"),
        (ops.knn_point, (0, XYZ, XYZ), "k", "k=0"),
        (ops.knn_point, (1, XYZ, XYZ[..., :2]), "new_xyz", "(2, 5, 2)"),
        (ops.three_nn, (XYZ[0], XYZ), "xyz1", "(5, 3)"),
        (ops.gather_point, (XYZ, IDX), "idx", "(2, 4, 3)"),
        (ops.group_point, (XYZ, XYZ), "idx", "float32"),
        (ops.three_interpolate, (XYZ, IDX, XYZ), "weight", "(2, 5, 3)"),
    ],
)
def test_mistakes_that_show_before_the_op_runs(op, arguments, name, value):
    with pytest.raises(InputError, match=f"^`{name}` .* Received: .*{re.escape(value)}$"):
        op(*arguments)


@pytest.mark.parametrize(
    ("op", "arguments", "name", "value"),
    [
        (ops.farthest_point_sample, (2, XYZ, np.int32([1, 2, 3])), "lengths", "(3"),
        (ops.knn_point, (2, XYZ, XYZ[:1]), "new_xyz", "(1,"),
        (ops.group_point, (XYZ, IDX[:1]), "idx", "(1,"),
        (ops.three_interpolate, (XYZ, IDX, XYZ), "weight", "(2,"),
    ],
)
def test_shapes_that_a_graph_learns_only_when_it_runs(run_native, op, arguments, name, value):
    with pytest.raises((InputError, tf.errors.InvalidArgumentError), match=f"`{name}` .*shape {re.escape(value)}"):
        run_native(op, *arguments)


def test_shapes_are_known_while_tracing(run):
    def shapes(xyz):
        xyz = tf.ensure_shape(xyz, XYZ.shape)
        results = [
            ops.farthest_point_sample(4, xyz),
            *ops.query_ball_point(1, 6, xyz, xyz),
            *ops.three_nn(xyz, xyz),
        ]
        assert [result.shape for result in results] == [(2, 4), (2, 5, 6), (2, 5), (2, 5, 3), (2, 5, 3)]
        return results

    run(shapes, XYZ)


def test_a_radius_too_small_for_float32_finds_nothing(run):
    assert not run(ops.query_ball_point, 1e-60, 2, XYZ, XYZ)[1].any()
