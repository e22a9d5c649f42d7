"""What is installed, and what it runs on."""

import platform
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pointnet2_tf import __version__, ops
from pointnet2_tf.data.cache import cache_folder
from pointnet2_tf.ops import library


def describe_installation() -> dict[str, Any]:
    """Plain values, under the same keys whether or not the native library loads."""
    loaded, problem = None, None
    try:
        loaded = library.load()
    except library.LibraryError as error:
        problem = str(error)
    return {
        "version": __version__,
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
        "numpy": np.__version__,
        "platform": platform.platform(),
        "backend": ops.backend(),
        "library": loaded and loaded.path,
        "library_error": problem,
        "simd_target": loaded and loaded.simd_target,
        "simd_targets": loaded and loaded.simd_targets,
        "cuda_kernels": bool(loaded and loaded.has_gpu_kernels),
        "gpus": gpu_names(),
        "cache_folder": str(cache_folder()),
    }


def gpu_names() -> list[str]:
    return [
        tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        for gpu in tf.config.get_visible_devices("GPU")
    ]
