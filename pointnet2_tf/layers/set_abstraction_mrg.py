from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pointnet2_tf.layers.abstraction import LocalAbstraction, cloud_arguments
from pointnet2_tf.layers.point_layer import Shape, register


@register
class SetAbstractionMRG(LocalAbstraction):
    """Multi-resolution grouping: each region is described from the level below and from the raw points.

    Called as `(xyz, features, raw_xyz, raw_features=None, lengths=None)`. The centroids are sampled from
    `xyz`. Up to `nsample` of its points go through `mlp`, up to `raw_nsample` raw points within the same
    `radius` go through `raw_mlp`, and the results are joined. The other options are those of `SetAbstraction`.
    The authors released no code for this layer: it is a reconstruction from section 3.3 of the paper.

    >>> import keras
    >>> from pointnet2_tf.layers import SetAbstraction
    >>> points = keras.Input((1024, 3))
    >>> xyz, features = SetAbstraction(512, 0.2, 32, [64, 128])(points)
    >>> SetAbstractionMRG(64, 0.4, 64, [128, 256], 128, [64, 128])(xyz, features, points)[1].shape
    (None, 64, 384)
    """

    def __init__(
        self,
        npoint: int,
        radius: float | None,
        nsample: int,
        mlp: Sequence[int],
        raw_nsample: int,
        raw_mlp: Sequence[int],
        **kwargs: Any,
    ) -> None:
        super().__init__(npoint, [radius, radius], [nsample, raw_nsample], [mlp, raw_mlp], **kwargs)

    def build(  # type: ignore[override]
        self,
        xyz_shape: Shape,
        raw_xyz_shape: Shape,
        features_shape: Shape | None = None,
        raw_features_shape: Shape | None = None,
    ) -> None:
        self._build_branches([(xyz_shape, features_shape), (raw_xyz_shape, raw_features_shape)])

    def call(  # type: ignore[override]
        self,
        xyz: Any,
        features: Any,
        raw_xyz: Any,
        raw_features: Any = None,
        lengths: Any = None,
        training: bool | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        xyz, features, lengths = cloud_arguments(xyz, features, lengths)
        return self._abstract([(xyz, features), cloud_arguments(raw_xyz, raw_features, lengths)[:2]], lengths, training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "radius": self.radii[0],
            "nsample": self.nsamples[0],
            "mlp": list(self.branches[0].widths),
            "raw_nsample": self.nsamples[1],
            "raw_mlp": list(self.branches[1].widths),
        }
