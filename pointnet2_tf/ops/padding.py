"""Which slots of a padded batch hold points."""

import tensorflow as tf


def size(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    """A dimension, as a plain number if it is known."""
    known = tensor.shape[axis]
    return tf.shape(tensor)[axis] if known is None else known


def valid_slots(tensor: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """`(B,N)` booleans for a `tensor` `(B,N,...)`."""
    return tf.range(size(tensor, 1)) < lengths[:, None]


def clipped_lengths(tensor: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    """`(B,)` lengths from 0 to N for a `tensor` `(B,N,...)`."""
    if lengths is None:
        return tf.fill([size(tensor, 0)], size(tensor, 1))
    return tf.clip_by_value(lengths, 0, size(tensor, 1))


def zero_padding(tensor: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    """`tensor` `(B,N,C)` with zeros past each length, whatever was there."""
    if lengths is None:
        return tensor
    return tf.where(valid_slots(tensor, lengths)[..., None], tensor, tf.zeros([], tensor.dtype))
