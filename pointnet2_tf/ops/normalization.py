"""From the user's units to the network's. Training and trained models share this."""

import dataclasses

import numpy as np
import tensorflow as tf

from pointnet2_tf.ops.padding import clipped_lengths, zero_padding


@dataclasses.dataclass(frozen=True)
class Normalization:
    """How to centre and scale points `(B,N,D+C)`. The default puts each cloud in the unit ball.

    Attributes:
        dimensions: D.
        center: Whether to subtract each cloud's mean.
        scale: What to divide coordinates by. If None, the distance of each cloud's farthest point.
        feature_mean, feature_scale: For each of the C features, or empty to leave them as they are.
        normal_column: The first of the three columns that turn with the cloud, if there are normals.
    """

    dimensions: int = 3
    center: bool = True
    scale: float | None = None
    feature_mean: tuple[float, ...] = ()
    feature_scale: tuple[float, ...] = ()
    normal_column: int | None = None

    def apply(self, points: tf.Tensor, lengths: tf.Tensor | None = None) -> tf.Tensor:
        """Works in float64 and returns float32, so that georeferenced points keep their millimetres."""
        points = zero_padding(tf.cast(points, tf.float64), lengths)
        xyz, features = points[..., : self.dimensions], points[..., self.dimensions :]
        if self.center:
            count = tf.cast(clipped_lengths(xyz, lengths), tf.float64)[:, None, None]
            xyz = zero_padding(xyz - tf.reduce_sum(xyz, axis=1, keepdims=True) / tf.maximum(count, 1), lengths)
        if self.scale is None:
            squared_radius = tf.reduce_max(tf.reduce_sum(tf.square(xyz), axis=2, keepdims=True), 1, keepdims=True)
            xyz *= tf.math.rsqrt(tf.maximum(squared_radius, np.finfo(np.float64).tiny))
        else:
            xyz /= self.scale
        if self.feature_mean:
            features = (features - np.array(self.feature_mean)) / np.array(self.feature_scale)
        return tf.cast(tf.concat([xyz, features], axis=2), tf.float32)

    def transform(self, points: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
        """Multiplies normalised coordinates by `matrices` `(B,D,D)` on the right, and turns normals with them."""
        parts = [points[..., : self.dimensions] @ matrices]
        start = self.normal_column
        if start is None:
            return tf.concat([*parts, points[..., self.dimensions :]], axis=2)
        normals = points[..., start : start + 3]
        turned = tf.math.l2_normalize(tf.matmul(normals, tf.linalg.inv(matrices), transpose_b=True), axis=2)
        turned *= tf.norm(normals, axis=2, keepdims=True)
        return tf.concat([*parts, points[..., self.dimensions : start], turned, points[..., start + 3 :]], axis=2)
