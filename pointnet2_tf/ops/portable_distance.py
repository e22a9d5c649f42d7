"""The squared distance that all backends agree on, in built-in ops."""

import functools
from collections.abc import Sequence

import tensorflow as tf


def squared_distances(points: Sequence[tf.Tensor], queries: Sequence[tf.Tensor]) -> tf.Tensor:
    """From a tensor for each axis of the points and of the queries, which broadcast."""
    return sum_in_order([tf.math.squared_difference(p, q) for p, q in zip(points, queries, strict=True)])


def sum_in_order(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    """`reduce_sum` would add in another order, and round differently."""
    return functools.reduce(tf.add, terms)
