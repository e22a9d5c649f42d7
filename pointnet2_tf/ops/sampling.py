"""Farthest point sampling."""

from typing import Any

import tensorflow as tf

from pointnet2_tf.ops import arguments, portable_sampling
from pointnet2_tf.ops.backends import native_ops

tf.no_gradient("PointNet2FarthestPointSample")


def farthest_point_sample(npoint: int, xyz: Any, lengths: Any = None) -> tf.Tensor:
    """The indices `(B,npoint)` of points of `xyz` `(B,N,D)`, each as far as can be from those before it.

    Starts at index 0, and ties go to the lowest unused index. Once the points run out, the rest are 0.

    >>> farthest_point_sample(5, [[[0.0], [1.0], [3.0]]]).numpy().tolist()
    [[0, 2, 1, 0, 0]]
    """
    npoint = arguments.count("npoint", npoint)
    shapes = arguments.Shapes()
    xyz, lengths = shapes.coordinates("xyz", xyz), shapes.lengths(lengths)
    if native := native_ops():
        return native.point_net2_farthest_point_sample(xyz, arguments.listed(lengths), npoint)
    return portable_sampling.farthest_point_sample(npoint, tf.stop_gradient(xyz), lengths)
