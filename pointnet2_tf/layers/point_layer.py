"""What all the layers share."""

from collections.abc import Sequence
from typing import Any

import keras

from pointnet2_tf.errors import InputError
from pointnet2_tf.ops import arguments

MAX_WIDTH = 2**14

Shape = Sequence[int | None]

register = keras.saving.register_keras_serializable("pointnet2_tf")


def inherited(parent: keras.layers.Layer) -> dict[str, Any]:
    """The arguments that a sublayer takes from its parent, which Keras does not pass on at construction."""
    return {"dtype": parent.dtype_policy, "trainable": parent.trainable}


class PointLayer(keras.layers.Layer):
    """A layer that keeps coordinates in float32 under any policy, and stays out of XLA."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False  # XLA cannot compile a custom op.

    def _features_spec(self, *shape: int | None) -> keras.KerasTensor:
        return keras.KerasTensor(shape, self.compute_dtype)


def checked_widths(name: str, widths: Any) -> list[int]:
    if not isinstance(widths, Sequence) or not widths:
        raise InputError(f"`{name}` must be a list of widths, such as [64, 128]. Received: {name}={widths}")
    return [arguments.count(name, width, MAX_WIDTH) for width in widths]


def channels(name: str, shape: Shape | None) -> int:
    """The last dimension of an optional input."""
    if shape is None:
        return 0
    if shape[-1] is None:
        raise InputError(f"The last dimension of `{name}` must be known. Received: shape {shape}")
    return shape[-1]
