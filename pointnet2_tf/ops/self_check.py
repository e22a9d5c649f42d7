"""Runs the ops in two ways on awkward clouds, and compares the answers."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.ops import library

_CENTERS, _NEIGHBOURS, _CHANNELS = 48, 20, 37
# Sums differ in their last bits with the order of their terms. All else must be equal.
_SUM_TOLERANCE = 1e-4


class Runner(NamedTuple):
    backend: str
    device: str

    def __str__(self) -> str:
        return f"the {self.backend} ops on {self.device}"


class Case(NamedTuple):
    xyz: np.ndarray
    lengths: np.ndarray | None
    radius: float


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How many arrays of answers were `compared`, and a line for each that differs."""

    subject: str
    reference: str
    compared: int
    mismatches: list[str]


def check() -> tuple[str | None, list[Comparison]]:
    """Compares each GPU with the CPU. If it cannot, it says why and compares the two backends on the CPU.

    >>> remark, comparisons = check()
    >>> any(comparison.mismatches for comparison in comparisons)
    False
    """
    backend = ops.backend()
    gpus = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices("GPU")]
    # Without its kernels TensorFlow would quietly use the CPU, and the check could not fail.
    if gpus and (backend == "portable" or library.load().has_gpu_kernels):
        return None, [compare(Runner(backend, gpu), Runner(backend, "CPU:0")) for gpu in gpus]
    cause = "The ops were built without CUDA" if gpus else "TensorFlow sees no GPU"
    return f"{cause}, so no GPU was checked.", [compare(Runner("native", "CPU:0"), Runner("portable", "CPU:0"))]


def compare(subject: Runner, reference: Runner) -> Comparison:
    compared, mismatches = 0, []
    for case_name, case in _cases().items():
        for op_name, call, tolerance in _calls(case):
            expected = _run(reference, call)
            compared += len(expected)
            try:
                found = _run(subject, call)
            except tf.errors.OpError as error:
                mismatches.append(f"{op_name} on {case_name} fails: {' '.join(error.message.split())}")
                continue
            for name, values in expected.items():
                if difference := _difference(found[name], values, tolerance):
                    mismatches.append(f"{op_name} on {case_name}, {name}: {difference}")
    return Comparison(str(subject), str(reference), compared, mismatches)


Call = Callable[[], dict[str, tf.Tensor]]


def _run(runner: Runner, call: Call) -> dict[str, np.ndarray]:
    with ops.use_backend(runner.backend), tf.device(runner.device):
        return {name: tf.convert_to_tensor(tensor).numpy() for name, tensor in call().items()}


def _difference(found: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if found.shape != expected.shape:
        return f"the shape is {found.shape}, not {expected.shape}"
    wrong = np.count_nonzero(~np.isclose(found, expected, tolerance, tolerance))
    return f"{wrong:,} of {expected.size:,} values differ" if wrong else None


def _cases() -> dict[str, Case]:
    random = np.random.default_rng(0)

    def uniform(*shape: int) -> np.ndarray:
        return random.random(shape, np.float32)

    lattice = np.indices((9, 9, 9), np.float32).reshape(3, -1).T / 8
    ragged, lengths = uniform(4, 700, 3), np.array([700, 333, 7, 1], np.int32)
    ragged[np.arange(700) >= lengths[:, None]] = np.nan
    return {
        # Many distances tie, and many equal the radius.
        "a lattice": Case(np.stack([lattice, random.permutation(lattice)]), None, 0.25),
        "duplicates": Case(uniform(2, 30, 3)[:, random.integers(30, size=600)], None, 0.2),
        "ragged clouds": Case(ragged, lengths, 0.2),
        "2-D clouds": Case(uniform(3, 257, 2), None, 0.1),
        "8-D clouds": Case(uniform(2, 300, 8), None, 0.8),
        # Large enough for the kernels that share a cloud among blocks, or that build a tree.
        "a large cloud": Case(uniform(1, 20_000, 3), None, 0.06),
    }


def _calls(case: Case) -> Iterator[tuple[str, Call, float]]:
    """No call takes another's answer, so a mismatch names the op that is at fault."""
    xyz, lengths, radius = case
    random = np.random.default_rng(1)
    batch, size, _ = xyz.shape
    centers = np.nan_to_num(xyz[:, :_CENTERS], nan=2.0)  # Those that were padding have empty balls.

    def named(answers: tuple[tf.Tensor, ...], *names: str) -> dict[str, tf.Tensor]:
        return dict(zip(names, answers, strict=True))

    yield "farthest_point_sample", lambda: {"indices": ops.farthest_point_sample(_CENTERS, xyz, lengths)}, 0
    yield (
        "query_ball_point",
        lambda: named(ops.query_ball_point(radius, _NEIGHBOURS, xyz, centers, lengths), "indices", "counts"),
        0,
    )
    yield (
        "knn_point",
        lambda: named(ops.knn_point(_NEIGHBOURS, xyz, centers, lengths), "distances", "indices"),
        0,
    )
    yield "three_nn", lambda: named(ops.three_nn(centers, xyz, lengths), "distances", "indices"), 0

    points = random.standard_normal((batch, size, _CHANNELS), np.float32)
    idx = random.integers(size, size=(batch, _CENTERS, _NEIGHBOURS), dtype=np.int32)
    weight = random.random((batch, _CENTERS, 3), np.float32)
    yield "gather_point", lambda: _with_gradients(ops.gather_point, points, idx[..., 0]), _SUM_TOLERANCE
    yield "group_point", lambda: _with_gradients(ops.group_point, points, idx), _SUM_TOLERANCE
    yield (
        "three_interpolate",
        lambda: _with_gradients(ops.three_interpolate, points, idx[..., :3], weight),
        _SUM_TOLERANCE,
    )


def _with_gradients(op: Any, points: np.ndarray, idx: np.ndarray, *weight: np.ndarray) -> dict[str, Any]:
    sources = [tf.constant(array) for array in (points, *weight)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        values = op(sources[0], idx, *sources[1:])
    upstream = np.random.default_rng(2).standard_normal(tuple(values.shape), np.float32)
    gradients = tape.gradient(values, sources, tf.constant(upstream))
    return {"values": values} | dict(zip(("points' gradient", "weights' gradient"), gradients, strict=False))
