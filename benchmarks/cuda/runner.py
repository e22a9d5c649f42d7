"""The Python end of tf_ops/testing/runner.cc: describes calls of the kernels and runs them."""

import io
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray


@dataclass(frozen=True)
class Call:
    name: str
    op: str
    sizes: tuple[int, int, int, int, int]  # batch, points, dimensions or channels, rows, k
    inputs: tuple[Any, ...]  # xyz, lengths, queries, None; or idx, weight, points, rows_grad
    outputs: tuple[tuple[int, type], ...]  # the size and type of each
    radius: float = 0
    mode: str = "default"  # or deterministic, starved (of scratch memory), textbook
    repeats: int = 0
    offset: int = 0  # bytes by which to misalign every array
    tail: int = 2**60  # how many values to fetch, from the end of each output


class Answer(NamedTuple):
    milliseconds: float
    outputs: list[Array]  # flat


class RunnerError(RuntimeError):
    pass


def sample(name: str, samples: int, xyz: Array, lengths: Array | None = None) -> Call:
    batch, points, dims = xyz.shape
    sizes, outputs = (batch, points, dims, samples, 0), ((batch * samples, np.int32),)
    return Call(f"sample/{name}", "sample", sizes, (xyz, lengths, None, None), outputs)


def search(name: str, k: int, xyz: Array, queries: Array, lengths: Array | None = None, radius: float = 0) -> Call:
    """A ball query, or with no radius the nearest neighbours."""
    (batch, points, dims), rows, op = xyz.shape, queries.shape[1], "ball" if radius else "nearest"
    second = (batch * rows, np.int32) if radius else (batch * rows * k, np.float32)
    sizes, outputs = (batch, points, dims, rows, k), ((batch * rows * k, np.int32), second)
    return Call(f"{op}/{name}", op, sizes, (xyz, lengths, queries, None), outputs, radius)


def stencil(name: str, op: str, idx: Array, weight: Array | None, points: Array, rows_grad: Any) -> Call:
    """`op` is gather, or one of its gradients: scatter for the points and dot for the weights."""
    (batch, rows, k), (_, size, channels) = idx.shape, points.shape
    count = {"gather": batch * rows * channels, "scatter": points.size, "dot": idx.size}[op]
    inputs = (idx, weight, points, None if op == "gather" else rows_grad)
    return Call(f"{op}/{name}", op, (batch, size, channels, rows, k), inputs, ((count, np.float32),))


def encode(call: Call) -> bytes:
    arrays = [b"" if array is None else array.tobytes() for array in call.inputs]
    output_bytes = [*(4 * size for size, _ in call.outputs), 0][:2]
    settings = [call.name, call.op, call.mode, call.repeats, call.offset, 4 * call.tail, call.radius]
    line = " ".join(map(str, [*settings, *call.sizes, *map(len, arrays), *output_bytes]))
    return b"".join([line.encode(), b"\n", *arrays])


def run(command: Sequence[str | Path], calls: Sequence[Call], timeout: float = 100) -> tuple[list[Answer], str]:
    """Runs all the calls in one process. Returns their answers and the process's standard error."""
    requests = b"".join(map(encode, calls))
    try:
        process = subprocess.run(command, input=requests, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise RunnerError(f"no answer in {timeout} s: {last_case(error.stderr or b'')}") from None
    if process.returncode:
        raise RunnerError(f"exit code {process.returncode}: {last_case(process.stderr)}")
    stream = io.BytesIO(process.stdout)

    def read(size: int, dtype: type) -> Array:
        return np.frombuffer(stream.read(4 * size), dtype, size)

    answers = [
        Answer(read(1, np.float32).item(), [read(min(size, call.tail), dtype) for size, dtype in call.outputs])
        for call in calls
    ]
    return answers, process.stderr.decode()


def last_case(log: bytes) -> str:
    return (b"\n" + log).decode().rpartition("\ncase ")[2].strip()
