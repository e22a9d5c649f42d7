"""Chooses between the native and the portable ops."""

import contextlib
import contextvars
import functools
import os
import warnings
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.ops import library

_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("backend", default=None)


def backend() -> str:
    """`"native"` or `"portable"`: the backend that an op called or traced now would use."""
    name = _forced.get() or os.environ.get("POINTNET2_BACKEND")
    return _usable(name) if name else _default()


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Forces a backend within a block. A `tf.function` keeps the one that it was traced with.

    >>> with use_backend("portable"):
    ...     backend()
    'portable'
    """
    token = _forced.set(_usable(name))
    try:
        yield
    finally:
        _forced.reset(token)


def native_ops() -> Any:
    """The library's raw ops, or None under the portable backend."""
    return library.load().ops if backend() == "native" else None


def sees_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def _usable(name: str) -> str:
    if name not in ("native", "portable"):
        raise InputError(f"The backend (POINTNET2_BACKEND) must be native or portable. Received: {name!r}")
    if name == "native":
        library.load()
    return name


@functools.cache
def _default() -> str:
    try:
        loaded = library.load()
    except library.LibraryError as error:
        warnings.warn(f"{error} Until then, the slower portable ops run.", stacklevel=1)
        return "portable"
    if sees_gpu() and not loaded.has_gpu_kernels:
        warnings.warn(
            "TensorFlow sees a GPU, but the ops were built without CUDA, so sampling and grouping run on the "
            f"CPU. To build the GPU kernels, put nvcc on the PATH and {library.REBUILD}.",
            stacklevel=1,
        )
    return "native"
