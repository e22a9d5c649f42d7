"""Data sets, and tf.data pipelines over them.

Names load on first use, because the processes that read files must not import TensorFlow.
"""

import importlib
from typing import Any

_MODULES = {
    "Augmentation": "augmentation",
    "Clouds": "clouds",
    "Dataset": "clouds",
    "batches": "pipeline",
    "load_digits": "digits",
    "load_nonrigid": "intrinsic",
    "load_parts": "parts",
    "load_scenes": "scenes",
    "load_shapes": "shapes",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
