"""Times each kernel beside two baselines: a textbook kernel, and PyTorch's own operations."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .cases import uniform
from .reference import difference
from .runner import Call, run, sample, search, stencil

# Batch, points, centres, and a radius that holds about 32 points of the cube.
SHAPES = [(32, 1024, 512, 0.4), (16, 8192, 2048, 0.2), (1, 100_000, 8192, 0.085)]
NEIGHBORS, CHANNELS = 32, 64


def workloads(runner: Path, batch: int, points: int, centres: int, radius: float) -> Iterator[Call]:
    """The ops of one level of the network. Each takes its indices from those before it."""

    def indices(call: Call) -> np.ndarray:
        return run([runner], [call])[0][0].outputs[0]

    xyz = uniform(batch, points, 3)
    sampling = sample("farthest", centres, xyz)
    new_xyz = np.take_along_axis(xyz, indices(sampling).reshape(batch, centres, 1), axis=1)
    ball = search(f"k{NEIGHBORS}", NEIGHBORS, xyz, new_xyz, radius=radius)
    three = search("k3", 3, new_xyz, xyz)
    yield from (sampling, ball, search(f"k{NEIGHBORS}", NEIGHBORS, xyz, new_xyz), three)

    features, idx = uniform(batch, points, CHANNELS), indices(ball).reshape(batch, -1, 1)
    yield stencil("group-xyz", "gather", idx, None, xyz, None)
    grad = uniform(batch, centres * NEIGHBORS, CHANNELS)
    for op in ("gather", "scatter"):
        yield stencil("group", op, idx, None, features, grad)
    idx, weight = indices(three).reshape(batch, points, 3), uniform(batch, points, 3, seed=1)
    for op in ("gather", "scatter", "dot"):
        yield stencil("interpolate", op, idx, weight, features[:, :centres], features)


def pytorch_version(call: Call, device: str) -> Callable[[], Any]:
    """The op as PyTorch users write it. Indices are made int64 beforehand, in its favour."""
    import torch

    batch, size, width, rows, k = call.sizes
    tensors: list[Any] = [None if array is None else torch.tensor(array, device=device) for array in call.inputs]
    clouds, positions = (
        torch.arange(batch, device=device),
        torch.arange(size, device=device, dtype=torch.int32),
    )
    xyz, _, queries, _ = tensors

    def farthest() -> Any:
        nearest, chosen = torch.full((batch, size), torch.inf, device=device), [torch.zeros_like(clouds)]
        for _ in range(rows - 1):
            nearest = torch.minimum(nearest, (xyz - xyz[clouds, chosen[-1]][:, None]).square().sum(-1))
            chosen.append(nearest.argmax(-1))
        return torch.stack(chosen, 1)

    def ball() -> Any:
        hits = torch.where(torch.cdist(queries, xyz) < call.radius, positions, size).topk(k, largest=False)[0]
        return torch.where(hits < size, hits, hits[..., :1])

    def nearest() -> Any:
        return torch.cdist(queries, xyz).topk(k, largest=False)[1]

    if call.op in ("sample", "ball", "nearest"):
        return {"sample": farthest, "ball": ball, "nearest": nearest}[call.op]

    idx, weight, points, grad = tensors
    idx, points = (idx + clouds[:, None, None] * size).view(-1, k), points.reshape(-1, width)

    def gather() -> Any:
        if weight is None:
            return points.index_select(0, idx.view(-1))
        weights = weight.view(-1, k)
        return torch.nn.functional.embedding_bag(idx, points, per_sample_weights=weights, mode="sum")

    def scatter() -> Any:
        terms = grad if weight is None else weight[..., None] * grad[:, :, None]
        return torch.zeros_like(points).index_add_(0, idx.view(-1), terms.view(-1, width))

    def dot() -> Any:
        return (points.index_select(0, idx.view(-1)).view(-1, k, width) * grad.view(-1, 1, width)).sum(-1)

    return {"gather": gather, "scatter": scatter, "dot": dot}[call.op]


def time_pytorch(call: Call, device: str) -> float:
    """In the runner's way: one run to warm up, then the median, with the cache emptied before each."""
    import torch

    work = pytorch_version(call, device)
    work()
    if device == "cpu":  # a rehearsal
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)
    eraser = torch.empty(4 * torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device=device)
    times = []
    for _ in range(call.repeats):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        eraser.fill_(1)
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def copy_bandwidth(runner: Path, values: int) -> float:
    """Bytes read and written in a millisecond by a copy within the device."""
    call = Call("copy", "copy", (0, 0, 0, 0, 0), (None,) * 4, ((values, np.float32),) * 2, repeats=9, tail=1)
    return 8 * values / run([runner], [call])[0][0].milliseconds


def least_bytes(call: Call) -> int:
    """Each array that a gather or its gradient needs, moved once."""
    idx, weight, points, grad = call.inputs
    needed = {"gather": (idx, weight, points), "scatter": (idx, weight, grad), "dot": (idx, points, grad)}
    return sum(array.nbytes for array in needed[call.op] if array is not None) + 4 * call.outputs[0][0]


def measure(runner: Path, call: Call, repeats: int, bandwidth: float, device: str) -> dict[str, Any]:
    """Times in milliseconds. `fault` says how the textbook kernel's answer differs from ours."""
    call = replace(call, repeats=min(repeats, 3) if call.op == "sample" else repeats)
    modes = ["default", "textbook", *(["deterministic"] if call.op == "scatter" else [])]
    (ours, textbook, *ordered), _ = run([runner], [replace(call, mode=mode) for mode in modes])
    row: dict[str, Any] = {"op": call.name, "ours": ours.milliseconds, "textbook": textbook.milliseconds}
    row["fault"] = difference(call, ours.outputs, textbook.outputs)
    if ordered:
        row["deterministic"] = ordered[0].milliseconds
    if call.op in ("gather", "scatter", "dot"):
        row["bandwidth"] = least_bytes(call) / ours.milliseconds / bandwidth
    try:
        row["pytorch"] = time_pytorch(call, device)
    except Exception as error:  # such as too little memory for its distance matrix
        row["pytorch_error"] = repr(error)[:200]
    else:
        row["speedup"] = min(row["textbook"], row["pytorch"]) / row["ours"]
    return row
