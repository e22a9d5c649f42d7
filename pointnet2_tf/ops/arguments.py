"""Checks on the arguments of ops and layers, with errors that name the argument and the value."""

import math
import numbers
from typing import Any

import tensorflow as tf

from pointnet2_tf.errors import InputError

#: Of `npoint`, `nsample` and `k`.
MAX_COUNT = 2**24


def count(name: str, value: Any, limit: int = MAX_COUNT) -> int:
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= limit:
        raise InputError(f"`{name}` must be a whole number from 1 to {limit:,}. Received: {name}={value}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"`{name}` must be positive and finite. Received: {name}={value}")
    return float(value)


def choice(name: str, value: Any, choices: Any) -> Any:
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}. Received: {name}={value!r}")
    return value


class Shapes:
    """Converts the tensors of one call, and checks that dimensions with the same letter agree."""

    def __init__(self) -> None:
        self._sizes: dict[str, tuple[int, str]] = {}

    def floats(self, name: str, value: Any, layout: str, dtype: Any = tf.float32) -> tf.Tensor:
        """With `dtype=None`, a tensor keeps its own type."""
        tensor = tf.convert_to_tensor(value, dtype_hint=dtype or tf.float32)
        return self._check(name, tensor if dtype in (None, tensor.dtype) else tf.cast(tensor, dtype), layout)

    def coordinates(self, name: str, value: Any, layout: str = "BND") -> tf.Tensor:
        tensor = self.floats(name, value, layout)
        if not tensor.shape[-1]:
            raise InputError(f"`{name}` must have a known, positive D. Received: shape {tensor.shape}")
        return tensor

    def integers(self, name: str, value: Any, layout: str) -> tf.Tensor:
        tensor = tf.convert_to_tensor(value)
        if not tensor.dtype.is_integer:
            raise InputError(f"`{name}` must hold integers. Received: dtype {tensor.dtype.name}")
        return self._check(name, tensor if tensor.dtype == tf.int32 else tf.saturate_cast(tensor, tf.int32), layout)

    def lengths(self, value: Any) -> tf.Tensor | None:
        return None if value is None else self.integers("lengths", value, "B")

    def _check(self, name: str, tensor: tf.Tensor, layout: str) -> tf.Tensor:
        shape = tensor.shape
        if shape.rank is None:
            return tf.ensure_shape(tensor, [None] * len(layout))
        wanted = f"`{name}` must have shape ({','.join(layout)})"
        if shape.rank != len(layout):
            raise InputError(f"{wanted}. Received: shape {shape}")
        for letter, size in zip(layout, shape.as_list(), strict=True):
            if size is not None:
                known, source = self._sizes.setdefault(letter, (size, name))
                if size != known:
                    raise InputError(f"{wanted}, with {letter}={known} as in `{source}`. Received: shape {shape}")
        return tensor


def listed(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    """An optional input, as the native ops take it."""
    return [] if tensor is None else [tensor]
