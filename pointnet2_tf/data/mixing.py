"""CutMix for shapes: a cloud swaps what lies beyond a random plane for that end of the cloud before it in the batch."""

import numpy as np
import tensorflow as tf

_MIXED_CLOUDS = 0.5
# So a cloud's own class remains the best single answer.
_LARGEST_SHARE = 0.5


def cut_mix(
    rng: np.random.Generator, points: np.ndarray, lengths: np.ndarray, dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mixed points `(B,N,D+C)`, still in random order, and the share `(B,)` that each cloud was given."""
    mixed, shares = points.copy(), np.zeros(len(points), np.float32)
    for i in np.flatnonzero(rng.random(len(points)) < _MIXED_CLOUDS):
        count = int(rng.uniform(0, _LARGEST_SHARE) * min(lengths[i], lengths[i - 1]))
        direction = rng.normal(size=dimensions)
        own, given = (np.argsort(points[j, : lengths[j], :dimensions] @ direction)[:count] for j in (i, i - 1))
        mixed[i, own] = points[i - 1, given]
        shares[i] = count / lengths[i]
    return mixed, shares


def blend(values: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """Mixes each cloud's `values`, `(B,)` or `(B,C)`, as `cut_mix` mixed its points."""
    shares = shares if values.shape.rank == 1 else shares[:, None]
    return values + shares * (tf.roll(values, 1, axis=0) - values)
