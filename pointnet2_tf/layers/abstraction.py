"""The options and steps that the set abstraction layers share."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.layers.point_layer import PointLayer, Shape, channels, checked_widths, inherited
from pointnet2_tf.layers.shared_mlp import SharedMLP
from pointnet2_tf.ops import arguments
from pointnet2_tf.ops.mlp import POOLINGS
from pointnet2_tf.ops.mlp_types import Groups
from pointnet2_tf.ops.padding import clipped_lengths, size, valid_slots, zero_padding


class Abstraction(PointLayer):
    """Pools groups through one MLP for each branch, joins the results, and applies `mlp2`."""

    def __init__(
        self,
        branches: Sequence[Sequence[int]],
        *,
        use_xyz: bool = True,
        pooling: str = "max",
        mlp2: Sequence[int] | None = None,
        batch_norm: bool = True,
        bn_momentum: float = 0.9,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_xyz = use_xyz
        self.pooling = arguments.choice("pooling", pooling, POOLINGS)
        options = {"batch_norm": batch_norm, "bn_momentum": bn_momentum, **inherited(self)}
        self.branches = [
            SharedMLP(checked_widths("mlp", widths), name=f"branch_{i}", **options) for i, widths in enumerate(branches)
        ]
        self.mlp2 = None if mlp2 is None else SharedMLP(checked_widths("mlp2", mlp2), name="mlp2", **options)
        self._pooled_width = sum(branch.widths[-1] for branch in self.branches) * (2 if pooling == "max_and_avg" else 1)
        #: Of the output features.
        self.width = self.mlp2.widths[-1] if self.mlp2 else self._pooled_width

    def build(self, xyz_shape: Shape, features_shape: Shape | None = None) -> None:
        self._build_branches([(xyz_shape, features_shape)] * len(self.branches))

    def _build_branches(self, shapes: Sequence[tuple[Shape, Shape | None]]) -> None:
        for branch, (xyz, features) in zip(self.branches, shapes, strict=True):
            dims = channels("xyz", xyz) if self.use_xyz or features is None else 0
            branch.build((None, dims + channels("features", features)))
        if self.mlp2:
            self.mlp2.build((None, self._pooled_width))

    def _pool(
        self,
        groups: Sequence[tuple[Groups, tf.Tensor | None]],
        lengths: tf.Tensor | None,
        training: bool | None,
    ) -> tf.Tensor:
        pooled = [
            branch.pool(*group, self.use_xyz, self.pooling, training)
            for branch, group in zip(self.branches, groups, strict=True)
        ]
        joined = tf.concat(pooled, axis=-1) if len(pooled) > 1 else pooled[0]
        return self.mlp2(joined, lengths=lengths, training=training) if self.mlp2 else joined

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "use_xyz": self.use_xyz,
            "pooling": self.pooling,
            "mlp2": list(self.mlp2.widths) if self.mlp2 else None,
            "batch_norm": self.branches[0].batch_norm,
            "bn_momentum": self.branches[0].bn_momentum,
        }


class LocalAbstraction(Abstraction):
    """Samples centroids and groups their neighbours, with a radius and a group size for each branch."""

    def __init__(
        self,
        npoint: int,
        radii: Sequence[float | None],
        nsamples: Sequence[int],
        branches: Sequence[Sequence[int]],
        *,
        knn: bool = False,
        presampled: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(branches, **kwargs)
        self.npoint = arguments.count("npoint", npoint)
        self.radii = [None if knn and radius is None else arguments.positive("radius", radius) for radius in radii]
        self.nsamples = [arguments.count("nsample", nsample) for nsample in nsamples]
        self.knn = knn
        self.presampled = presampled

    def call(
        self, xyz: Any, features: Any = None, lengths: Any = None, training: bool | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        xyz, features, lengths = cloud_arguments(xyz, features, lengths)
        return self._abstract([(xyz, features)] * len(self.branches), lengths, training)

    def _abstract(
        self,
        sources: Sequence[tuple[tf.Tensor, tf.Tensor | None]],
        lengths: tf.Tensor | None,
        training: bool | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`sources` holds the cloud that each branch groups. The centroids come from the first."""
        centers = zero_padding(self._sample(sources[0][0], lengths), lengths)
        groups = [
            (self._group(xyz, centers, lengths, radius, nsample), features)
            for (xyz, features), radius, nsample in zip(sources, self.radii, self.nsamples, strict=True)
        ]
        return centers, self._pool(groups, lengths, training)

    def _sample(self, xyz: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
        if self.presampled:
            return xyz[:, : self.npoint]
        # With no more centroids than points, the caller's `lengths` hold at the next level too.
        return ops.gather_point(xyz, ops.farthest_point_sample(self.npoint, xyz, lengths)[:, : size(xyz, 1)])

    def _group(
        self, xyz: tf.Tensor, centers: tf.Tensor, lengths: tf.Tensor | None, radius: Any, nsample: int
    ) -> Groups:
        if self.knn:
            idx = ops.knn_point(nsample, xyz, centers, lengths)[1]
            count = tf.broadcast_to(tf.minimum(clipped_lengths(xyz, lengths), nsample)[:, None], tf.shape(idx)[:2])
        else:
            idx, count = ops.query_ball_point(radius, nsample, xyz, centers, lengths)
        if lengths is not None:
            count = tf.where(valid_slots(centers, lengths), count, 0)
        return Groups(xyz, lengths, centers, idx, count)

    def compute_output_spec(self, xyz: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        batch, points, dims = xyz.shape
        centroids = min(self.npoint, points or self.npoint)
        return keras.KerasTensor((batch, centroids, dims), "float32"), self._features_spec(batch, centroids, self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"npoint": self.npoint, "knn": self.knn, "presampled": self.presampled}


def cloud_arguments(xyz: Any, features: Any, lengths: Any) -> tuple[tf.Tensor, tf.Tensor | None, tf.Tensor | None]:
    shapes = arguments.Shapes()
    xyz = shapes.coordinates("xyz", xyz)
    return (
        xyz,
        None if features is None else shapes.floats("features", features, "BNC", None),
        shapes.lengths(lengths),
    )
