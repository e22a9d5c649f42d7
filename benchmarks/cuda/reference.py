"""Judges the kernels' answers by the NumPy oracle."""

import runpy
from collections.abc import Sequence

import numpy as np

from .build import ROOT
from .runner import Array, Call

# By path, because another installed package may be called `tests`.
ORACLE = runpy.run_path(str(ROOT / "tests/oracle.py"))
TOLERANCE = 1e-5  # of a sum, relative to the output's largest value


def expected(call: Call) -> list[Array]:
    if call.op in ("gather", "scatter", "dot"):
        # A tail is never longer than the last cloud's output.
        clouds = slice(-1 if call.tail < call.outputs[0][0] else 0, None)
        return [stencil_output(call, *(None if array is None else array[clouds] for array in call.inputs))]
    (xyz, lengths, queries, _), (*_, rows, k) = call.inputs, call.sizes
    with np.errstate(invalid="ignore"):
        if call.op == "sample":
            return [ORACLE["farthest_point_sample"](rows, xyz, lengths)]
        if call.op == "ball":
            return list(ORACLE["query_ball_point"](call.radius, k, xyz, queries, lengths))
        return list(ORACLE["knn_point"](k, xyz, queries, lengths))[::-1]


def stencil_output(call: Call, *arrays: Array | None) -> Array:
    idx, weight, points, rows_grad = (np.asarray(1 if array is None else array) for array in arrays)
    batch, size, _ = points.shape
    if batch == 0:
        return np.zeros(0)
    # Bad indices go to an extra point of zeros.
    idx = np.where((idx >= 0) & (idx < size), idx, size)
    points = np.pad(points, [(0, 0), (0, 1), (0, 0)])
    weight = np.broadcast_to(weight, idx.shape)
    if call.op == "gather":
        return ORACLE["three_interpolate"](points, idx, weight)
    if call.op == "dot":
        return np.einsum("brkc,brc->brk", ORACLE["group_point"](points, idx), rows_grad, dtype=np.float64)
    dtype = np.float32 if is_exact(call) else np.float64
    total = np.zeros(points.shape, dtype)
    terms = weight[..., None].astype(dtype) * rows_grad[:, :, None]
    np.add.at(total, (np.arange(batch)[:, None, None], idx), terms)  # one by one, in order
    return total[:, :size]


def is_exact(call: Call) -> bool:
    """Whether the output is fixed to the last bit. For a scatter, that shows the order of the sums."""
    if call.op in ("gather", "scatter"):
        return call.inputs[1] is None and (call.op == "gather" or call.mode == "deterministic")
    return call.op != "dot"


def difference(call: Call, outputs: Sequence[Array], wanted: Sequence[Array]) -> str | None:
    """Says how the outputs differ from those wanted, if they do."""
    for number, (actual, whole) in enumerate(zip(outputs, wanted, strict=True)):
        right = whole.ravel()[-call.tail :]
        if is_exact(call):
            agrees = actual == right
        else:
            agrees = np.abs(actual - right) <= TOLERANCE * np.abs(right).max(initial=0)
        if call.op == "sample" and not is_finite(call):
            # Such a cloud may give any of its own indices. It is the batch's first.
            _, points, _, samples, _ = call.sizes
            agrees[:samples] = (actual[:samples] >= 0) & (actual[:samples] < points)
        if not agrees.all():
            at = agrees.argmin()
            count = f"{np.sum(~agrees)} of {agrees.size} values of output {number} are wrong"
            return f"{call.name}: {count}; number {at} is {actual[at]}, not {right[at]}"
    return None


def is_finite(call: Call) -> bool:
    xyz, lengths = call.inputs[:2]
    return all(np.isfinite(cloud).all() for cloud in ORACLE["valid_clouds"](xyz, lengths)[:1])
