"""Gathers and weighted sums of gathered points, with their gradients."""

from typing import Any

import tensorflow as tf

from pointnet2_tf.ops import arguments
from pointnet2_tf.ops.backends import native_ops
from pointnet2_tf.ops.library import load


def gather_point(xyz: Any, idx: Any) -> tf.Tensor:
    """The rows `(B,M,C)` of `xyz` `(B,N,C)` at `idx` `(B,M)`. Differentiable."""
    shapes = arguments.Shapes()
    xyz, idx = shapes.floats("xyz", xyz, "BNC", None), shapes.integers("idx", idx, "BM")
    return tf.squeeze(_interpolate(xyz, tf.expand_dims(idx, 2), None), 2)


def group_point(points: Any, idx: Any) -> tf.Tensor:
    """The rows `(B,M,K,C)` of `points` `(B,N,C)` at `idx` `(B,M,K)`. Differentiable."""
    shapes = arguments.Shapes()
    return _interpolate(shapes.floats("points", points, "BNC", None), shapes.integers("idx", idx, "BMK"), None)


def three_interpolate(points: Any, idx: Any, weight: Any) -> tf.Tensor:
    """Sums `(B,N,C)` of the rows of `points` `(B,M,C)` at `idx` `(B,N,K)`, times `weight` `(B,N,K)`.

    K is usually 3. Differentiable in `points` and `weight`.

    >>> three_interpolate([[[0.0], [4.0]]], [[[0, 1]]], [[[0.75, 0.25]]]).numpy().tolist()
    [[[1.0]]]
    """
    shapes = arguments.Shapes()
    points = shapes.floats("points", points, "BMC", None)
    idx, weight = shapes.integers("idx", idx, "BNK"), shapes.floats("weight", weight, "BNK", points.dtype)
    return _interpolate(points, idx, weight)


def _interpolate(points: tf.Tensor, idx: tf.Tensor, weight: tf.Tensor | None) -> tf.Tensor:
    if points.dtype == tf.float32 and (native := native_ops()):
        return native.point_net2_interpolate(points, idx, arguments.listed(weight))
    rows = tf.gather(points, idx, batch_dims=1, name="idx")
    return rows if weight is None else tf.reduce_sum(rows * weight[..., None], axis=2)


@tf.RegisterGradient("PointNet2Interpolate")
def _interpolate_grad(op: tf.Operation, rows_grad: tf.Tensor) -> list[tf.Tensor | None]:
    points, idx, *weight = op.inputs
    native = load().ops
    grads = [native.point_net2_interpolate_points_grad(points, idx, weight, rows_grad), None]
    if weight:
        grads.append(native.point_net2_interpolate_weight_grad(points, idx, weight, rows_grad))
    return grads
