from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pointnet2_tf.layers.abstraction import Abstraction, cloud_arguments
from pointnet2_tf.layers.point_layer import register
from pointnet2_tf.ops.mlp_types import Groups


@register
class GlobalSetAbstraction(Abstraction):
    """Pools a whole cloud into one vector: a plain PointNet.

    Called as `(xyz, features=None, lengths=None)`, and returns `(B,mlp[-1])`. It takes the `use_xyz`,
    `pooling`, `mlp2`, `batch_norm` and `bn_momentum` of `SetAbstraction`.

    >>> import keras
    >>> GlobalSetAbstraction([64, 1024])(keras.Input((None, 3))).shape
    (None, 1024)
    """

    def __init__(self, mlp: Sequence[int], **kwargs: Any) -> None:
        super().__init__([mlp], **kwargs)

    def call(self, xyz: Any, features: Any = None, lengths: Any = None, training: bool | None = None) -> tf.Tensor:
        xyz, features, lengths = cloud_arguments(xyz, features, lengths)
        return tf.squeeze(self._pool([(Groups(xyz, lengths), features)], lengths, training), 1)

    def compute_output_spec(self, xyz: Any, *_: Any, **__: Any) -> Any:
        return self._features_spec(xyz.shape[0], self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mlp": list(self.branches[0].widths)}
