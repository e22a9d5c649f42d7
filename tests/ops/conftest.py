"""Runs a test on every backend, instruction set and device, eagerly and in a graph."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.ops import backends, library


def native_places():
    try:
        loaded = library.load()
    except library.LibraryError as error:
        return [pytest.param("unbuilt", marks=pytest.mark.skip(reason=str(error)))]
    return [*loaded.simd_targets, "graph"] + ["GPU"] * (backends.sees_gpu() and loaded.has_gpu_kernels)


def call_in_graph(function, arguments):
    """Arrays become inputs of which only the last dimension is known; the rest are constants."""
    arrays = {i: value for i, value in enumerate(arguments) if isinstance(value, np.ndarray)}
    specs = [
        tf.TensorSpec([None] * (a.ndim - 1) + [a.shape[-1] if a.ndim > 2 else None], a.dtype) for a in arrays.values()
    ]

    @tf.function(input_signature=specs, autograph=False)
    def traced(*tensors):
        given = dict(zip(arrays, tensors, strict=True))
        return function(*(given.get(i, value) for i, value in enumerate(arguments)))

    return traced(*arrays.values())


def runner(backend, place):
    def run(function, *arguments):
        with contextlib.ExitStack() as stack:
            stack.enter_context(ops.use_backend(backend))
            stack.enter_context(tf.device("GPU" if place == "GPU" else "CPU"))
            if place not in ("eager", "graph", "GPU"):
                stack.enter_context(library.load().use_simd_target(place))
            result = call_in_graph(function, arguments) if place == "graph" else function(*arguments)
            return tf.nest.map_structure(np.asarray, result)

    run.on_gpu = place == "GPU"
    return run


@pytest.fixture(params=native_places())
def run_native(request):
    """`run_native(op, *arguments)` returns the op's results as arrays."""
    return runner("native", request.param)


@pytest.fixture(params=[*native_places(), "portable-eager", "portable-graph"])
def run(request):
    """`run_native`, and the portable backend too."""
    backend, _, place = request.param.rpartition("-")
    return runner(backend or "native", place)


def _cloud(kind, shape, seed=0):
    random = np.random.default_rng(seed)
    xyz = random.random(shape)
    if kind == "lattice":  # ties, and distances that equal a radius
        xyz = random.integers(0, 9, shape) / 8
    elif kind == "tenths":  # near ties, which the order of a sum decides
        xyz = random.integers(0, 5, shape) * 0.1
    elif kind == "duplicates":
        xyz = xyz[:, random.integers(0, min(5, shape[1]), shape[1])]
    elif kind == "outliers":
        xyz = np.where(random.random((*shape[:2], 1)) < 0.02, (xyz - 0.5) * 1e6, xyz * 0.01)
    elif kind == "sorted":
        xyz[..., 0].sort()
    elif kind == "far":  # float32 steps as wide as the gaps between points
        xyz = xyz + 1e6
    elif kind == "exponential":  # lopsided splits, and distances that overflow
        xyz = np.exp(xyz * 88) * random.choice([-1, 1], shape)
    else:
        assert kind == "random"
    return xyz.astype(np.float32)


@pytest.fixture(scope="session")
def cloud():
    """`cloud(kind, (B,N,D), seed)` makes a batch of clouds of about unit size."""
    return _cloud
