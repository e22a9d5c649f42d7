from collections.abc import Sequence
from typing import Any

from pointnet2_tf.errors import InputError
from pointnet2_tf.layers.abstraction import LocalAbstraction
from pointnet2_tf.layers.point_layer import register


@register
class SetAbstractionMSG(LocalAbstraction):
    """Multi-scale grouping: `SetAbstraction` at several radii around the same centroids, joined.

    `radii`, `nsamples` and `mlps` have an entry for each scale. The call and the other options are those of
    `SetAbstraction`.

    >>> import keras
    >>> layer = SetAbstractionMSG(512, [0.1, 0.2], [16, 32], [[32, 64], [64, 128]])
    >>> layer(keras.Input((1024, 3)))[1].shape
    (None, 512, 192)
    """

    def __init__(
        self,
        npoint: int,
        radii: Sequence[float | None],
        nsamples: Sequence[int],
        mlps: Sequence[Sequence[int]],
        **kwargs: Any,
    ) -> None:
        if not all(isinstance(scales, Sequence) and 0 < len(scales) == len(mlps) for scales in (mlps, radii, nsamples)):
            raise InputError(
                "`radii`, `nsamples` and `mlps` must be lists with an entry for each scale. "
                f"Received: radii={radii}, nsamples={nsamples}, mlps={mlps}"
            )
        super().__init__(npoint, radii, nsamples, mlps, **kwargs)

    def get_config(self) -> dict[str, Any]:
        mlps = [list(branch.widths) for branch in self.branches]
        return super().get_config() | {
            "radii": list(self.radii),
            "nsamples": list(self.nsamples),
            "mlps": mlps,
        }
