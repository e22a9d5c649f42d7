from collections.abc import Sequence
from typing import Any

from pointnet2_tf.layers.abstraction import LocalAbstraction
from pointnet2_tf.layers.point_layer import register


@register
class SetAbstraction(LocalAbstraction):
    """Samples centroids, groups their neighbours, and pools each group through a shared MLP.

    Called as `(xyz, features=None, lengths=None)` with `xyz` `(B,N,D)` and `features` `(B,N,C)`. Returns the
    centroids `(B,M,D)` and their features `(B,M,mlp[-1])`, where M is `npoint`, or N if that is smaller.

    Args:
        npoint: The number of centroids.
        radius: Of each ball. With `knn` it is not used, and may be None.
        nsample: The most neighbours in a group: the first by index.
        mlp: The widths of the shared MLP.
        knn: Group the `nsample` nearest points rather than a ball.
        use_xyz: Give the MLP each neighbour's offset as well as its features.
        pooling: `"max"`, `"avg"`, `"weighted_avg"` or `"max_and_avg"`, which doubles the width.
        mlp2: The widths of a second MLP, after the pooling.
        batch_norm: Without it, each layer has a bias.
        bn_momentum: Of the moving statistics.
        presampled: `xyz` is already in farthest-point order, as another level's centroids are, so sampling
            can take its first `npoint`.

    >>> import keras
    >>> xyz, features = SetAbstraction(512, 0.2, 32, [64, 64, 128])(keras.Input((1024, 3)))
    >>> xyz.shape, features.shape
    ((None, 512, 3), (None, 512, 128))
    """

    def __init__(self, npoint: int, radius: float | None, nsample: int, mlp: Sequence[int], **kwargs: Any) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], **kwargs)

    def get_config(self) -> dict[str, Any]:
        own = {"radius": self.radii[0], "nsample": self.nsamples[0], "mlp": list(self.branches[0].widths)}
        return super().get_config() | own
