"""PointNet++ for TensorFlow 2 and Keras 3.

Submodules load on first use, so that `cli`, `io` and `geometry` work without importing TensorFlow.
"""

import importlib
from types import ModuleType

__version__ = "0.3.0"

_SUBMODULES = (
    "data",
    "evaluation",
    "experiments",
    "geometry",
    "inference",
    "io",
    "layers",
    "models",
    "ops",
    "training",
)


def __getattr__(name: str) -> ModuleType:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_SUBMODULES]
