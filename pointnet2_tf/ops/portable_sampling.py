"""Farthest point sampling in built-in ops."""

import numpy as np
import tensorflow as tf

from pointnet2_tf.ops.padding import clipped_lengths, size, valid_slots
from pointnet2_tf.ops.portable_distance import sum_in_order

# A turn of a graph loop costs more than the arithmetic of a sample.
_SAMPLES_PER_TURN = 16


def farthest_point_sample(npoint: int, xyz: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    lengths = clipped_lengths(xyz, lengths)
    xyz = tf.pad(xyz, [[0, 0], [0, 1], [0, 0]])  # So that an empty cloud has an index 0.
    valid = valid_slots(xyz, lengths)
    xyz = tf.where(valid[..., None] & tf.math.is_finite(xyz), xyz, 0.0)
    axes = tf.transpose(xyz, [2, 0, 1])

    def sample(turn: tf.Tensor, nearest: tf.Tensor, found: tf.TensorArray) -> tuple:
        picks = []
        for _ in range(_SAMPLES_PER_TURN):
            picks.append(tf.argmax(nearest, axis=1, output_type=tf.int32))
            latest = tf.transpose(tf.gather(xyz, picks[-1], batch_dims=1))[..., None]
            nearest = tf.minimum(nearest, sum_in_order(tf.unstack(tf.math.squared_difference(axes, latest))))
        return turn + 1, nearest, found.write(turn, tf.stack(picks))

    turns = -(-npoint // _SAMPLES_PER_TURN)
    start = (0, tf.where(valid, np.inf, -1.0), tf.TensorArray(tf.int32, turns))
    found = tf.while_loop(lambda turn, *_: turn < turns, sample, start)[2]
    idx = _take_duplicates(tf.transpose(found.concat()[:npoint]), valid)
    return tf.ensure_shape(idx, [xyz.shape[0], npoint])


def _take_duplicates(idx: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    """Once every distance is zero, the loop repeats index 0. The unused points belong there, in order."""
    batch, points = size(valid, 0), size(valid, 1)
    repeats = tf.cumsum(tf.cast(tf.equal(idx, 0), tf.int32), axis=1) - 1
    flat = idx + tf.range(batch)[:, None] * points
    uses = tf.reshape(tf.math.unsorted_segment_sum(tf.ones_like(flat), flat, batch * points), [batch, points])
    unused_so_far = tf.cumsum(tf.cast(valid & tf.equal(uses, 0), tf.int32), axis=1)
    unused = tf.searchsorted(unused_so_far, repeats)
    return tf.where((repeats > 0) & (unused < points), unused, idx)
