"""Neighbour search. Its results carry no gradient."""

from typing import Any

import tensorflow as tf

from pointnet2_tf.ops import arguments, portable_grouping
from pointnet2_tf.ops.backends import native_ops

tf.no_gradient("PointNet2QueryBallPoint")
tf.no_gradient("PointNet2KnnPoint")


def query_ball_point(
    radius: float, nsample: int, xyz: Any, new_xyz: Any, lengths: Any = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each of `new_xyz` `(B,M,D)`, the first `nsample` points of `xyz` `(B,N,D)` closer than `radius`.

    Returns `idx` `(B,M,nsample)`, padded with the first hit, and `count` `(B,M)`. An empty ball has count 0
    and index 0.

    >>> idx, count = query_ball_point(1.5, 3, [[[5.0], [0.0], [1.0]]], [[[0.0]]])
    >>> idx.numpy().tolist(), count.numpy().tolist()
    ([[[1, 2, 1]]], [[2]])
    """
    radius, nsample = arguments.positive("radius", radius), arguments.count("nsample", nsample)
    radius = min(max(radius, 1e-30), 1e30)  # Fits float32, and its square is 0 or infinite either way.
    xyz, new_xyz, lengths = _search_arguments("xyz", xyz, "new_xyz", new_xyz, lengths)
    if native := native_ops():
        idx, count = native.point_net2_query_ball_point(xyz, new_xyz, arguments.listed(lengths), radius, nsample)
        return idx, count
    return portable_grouping.query_ball_point(
        radius, nsample, tf.stop_gradient(xyz), tf.stop_gradient(new_xyz), lengths
    )


def knn_point(k: int, xyz: Any, new_xyz: Any, lengths: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
    """For each of `new_xyz` `(B,M,D)`, the `k` nearest points of `xyz` `(B,N,D)`.

    Returns squared distances and indices, both `(B,M,k)`, nearest first, with ties to the lowest index. A
    missing neighbour has an infinite distance and repeats the nearest index.

    >>> distances, idx = knn_point(3, [[[3.0], [1.0]]], [[[0.0]]])
    >>> distances.numpy().tolist(), idx.numpy().tolist()
    ([[[1.0, 9.0, inf]]], [[[1, 0, 1]]])
    """
    return _nearest(arguments.count("k", k), *_search_arguments("xyz", xyz, "new_xyz", new_xyz, lengths))


def three_nn(xyz1: Any, xyz2: Any, lengths: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
    """`knn_point` with k=3, for each point of `xyz1` among `xyz2`. `lengths` are those of `xyz2`."""
    return _nearest(3, *_search_arguments("xyz2", xyz2, "xyz1", xyz1, lengths))


def _nearest(k: int, xyz: tf.Tensor, queries: tf.Tensor, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    if native := native_ops():
        idx, distances = native.point_net2_knn_point(xyz, queries, arguments.listed(lengths), k)
        return distances, idx
    return portable_grouping.knn_point(k, tf.stop_gradient(xyz), tf.stop_gradient(queries), lengths)


def _search_arguments(
    xyz_name: str, xyz: Any, queries_name: str, queries: Any, lengths: Any
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    shapes = arguments.Shapes()
    return (
        shapes.coordinates(xyz_name, xyz),
        shapes.coordinates(queries_name, queries, "BMD"),
        shapes.lengths(lengths),
    )
