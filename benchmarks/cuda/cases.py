"""Inputs that the kernels must get right.

The small ones reach every kernel on the emulator's device of 4 multiprocessors. A real GPU needs the large
ones too for that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .runner import Array, Call, sample, search, stencil


def uniform(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def lattice(*shape: int, side: int = 8, seed: int = 0) -> Array:
    """Points at whole numbers: distances tie and land on the radius, and points repeat."""
    return np.floor((uniform(*shape, seed=seed) + 1) * side / 2)


def ragged(xyz: Array, *lengths: int) -> tuple[Array, Array]:
    """Puts NaN past each length in every other cloud. In the rest, the points left there would be found."""
    xyz = xyz.copy()
    for cloud, length in zip(xyz[::2], lengths[::2], strict=True):
        cloud[max(length, 0) :] = np.nan
    return xyz, np.array(lengths, np.int32)


def not_finite(xyz: Array) -> Array:
    xyz = xyz.copy()
    xyz[0, ::5, 0], xyz[0, 1::7, -1], xyz[0, 2::9], xyz[0, 3::11] = np.nan, np.inf, -np.inf, 3e38
    return xyz


def far_ends(xyz: Array) -> Array:
    """Makes the last point of each cloud a sample."""
    xyz[:, -1] = 100
    return xyz


def small_sampling() -> Iterator[Call]:
    yield sample("no-clouds", 3, uniform(0, 5, 3))
    for dims in (3, 2):
        yield sample(f"no-points-{dims}d", 3, uniform(2, 0, dims))
        yield sample(f"runs-out-{dims}d", 150, lattice(1, 131, dims, side=3))
        yield sample(f"ragged-{dims}d", 12, *ragged(lattice(6, 200, dims), 130, 7, 0, 1, -4, 999))
        yield sample(f"not-finite-{dims}d", 45, not_finite(uniform(2, 41, dims)))
    for dims in (1, 8, 13):
        yield sample(f"{dims}d", 10, uniform(1, 600, dims))
    for points in (2048, 2049, 8192, 8193):
        yield sample(f"block-of-{points}", 6, far_ends(lattice(1, points, 3)))
    yield sample("team", 8, far_ends(lattice(1, 12_289, 3)))
    yield sample("teams-in-turn", 7, *ragged(far_ends(uniform(3, 17_000, 3)), 5, 17_000, 12_289))
    yield sample("team-in-memory", 7, far_ends(lattice(2, 4097, 4)))
    yield sample("team-beyond-registers", 4, far_ends(uniform(1, 49_153, 3)))


def small_searches(radius: float) -> Iterator[Call]:
    """The radius suits lattices. With none, these find the nearest neighbours."""

    def case(name: str, k: int, queries: Array, xyz: Array, lengths: Array | None = None) -> Call:
        return search(f"{name}-k{k}", k, xyz, queries, lengths, radius)

    yield case("no-clouds", 3, uniform(0, 4, 3), uniform(0, 5, 3))
    yield case("no-queries", 3, uniform(2, 0, 3), uniform(2, 5, 3))
    for k in (3, 40):
        yield case("no-points", k, uniform(2, 130, 3), uniform(2, 0, 3))
        yield case("not-finite", k, not_finite(lattice(2, 6, 3)), not_finite(lattice(2, 90, 3)))
    for k in (1, 32, 33, 128, 129, 310):
        yield case("lattice", k, lattice(1, 3, 3, side=3), lattice(1, 300, 3, side=3))
    for dims, k in [(3, 5), (3, 140), (1, 5), (2, 140), (8, 16)]:
        clouds = ragged(lattice(5, 160, dims, side=3), 129, 128, 0, 2, 999)
        yield case(f"ragged-{dims}d", k, lattice(5, 2, dims, side=3), *clouds)
    yield case("uniform", 20, 6 * uniform(1, 23, 3), 6 * uniform(1, 257, 3))
    yield case("many-queries", 4, lattice(2, 129, 3), *ragged(lattice(2, 140, 3), 3, 133))
    if not radius:
        clouds = ragged(lattice(6, 2100, 3, side=20), 1, 2, 1024, 1025, 23, 2100)
        yield case("many-queries", 3, lattice(6, 45, 3, side=20), *clouds)
        yield case("many-queries", 2, uniform(1, 257, 3), uniform(1, 1100, 3))
        yield case("many-not-finite", 3, not_finite(lattice(1, 256, 3)), not_finite(lattice(1, 30, 3)))


def stencil_cases(name: str, shape: tuple[int, ...], bad: bool = False, offset: int = 0) -> Iterator[Call]:
    batch, points, channels, rows = shape
    random = np.random.default_rng(shape)
    for k in (1, 3):
        # Runs of one index, as a ball's padding gives.
        idx = random.integers(-2 * bad, points + 2 * bad, (batch, rows, k), np.int32)
        idx = idx[:, np.sort(random.integers(rows, size=rows))]
        if bad:
            idx[:, :2] = [[-(2**31)], [2**31 - 1]]
        weight = None if k == 1 else uniform(batch, rows, k)
        arrays = (idx, weight, uniform(batch, points, channels), uniform(batch, rows, channels, seed=1))
        for op in ("gather", "scatter", "dot"):
            call = replace(stencil(f"{name}-k{k}", op, *arrays), offset=offset)
            yield call
            if op == "scatter":
                yield replace(call, name=f"{call.name}-in-order", mode="deterministic")


def last_cloud_of_gather(batch: int, rows: int, channels: int) -> Call:
    idx = lattice(batch, rows, 1, side=3).astype(np.int32) % 3
    call = stencil(f"last-of-{batch}-clouds", "gather", idx, None, uniform(batch, 3, channels), None)
    return replace(call, tail=rows * channels)


def small_stencils() -> Iterator[Call]:
    for empty in [(0, 5, 4, 6), (2, 5, 4, 0), (2, 5, 0, 6)]:
        yield from stencil_cases("empty-" + "x".join(map(str, empty)), empty)
    yield from stencil_cases("no-points", (2, 0, 4, 6), bad=True)
    yield from stencil_cases("one-row", (1, 1, 1, 1))
    yield from stencil_cases("coordinates", (3, 90, 3, 350))
    yield from stencil_cases("features", (2, 16, 64, 131))
    yield from stencil_cases("misaligned", (1, 9, 8, 20), offset=4)
    for channels in (257, 1028):
        yield from stencil_cases(f"{channels}-channels", (1, 6, channels, 9))
    for channels in (5, 8):
        yield from stencil_cases(f"bad-indices-{channels}", (2, 8, channels, 40), bad=True)
    yield last_cloud_of_gather(3, 5, 4)


def small_cases() -> list[Call]:
    return [*small_sampling(), *small_searches(radius=2), *small_searches(radius=0), *small_stencils()]


def large_cases() -> Iterator[Call]:
    yield sample("32x1024", 512, uniform(32, 1024, 3))
    yield sample("16x8192", 256, lattice(16, 8192, 3, side=16))
    yield sample("1x100000", 512, lattice(1, 100_000, 3, side=40))
    yield sample("1x100000-8d", 128, uniform(1, 100_000, 8))
    yield sample("1x3000000", 8, far_ends(uniform(1, 3_000_000, 3)))
    for batch in (24, 80):
        lengths = np.linspace(0, 20_000, batch, dtype=int)
        yield sample(f"{batch}x20000", 24, *ragged(uniform(batch, 20_000, 3), *lengths))
    for radius, k in [(2, 32), (0, 3), (0, 16)]:
        clouds = ragged(lattice(4, 1500, 3, side=12), 1500, 1025, 2, 700)
        yield search(f"16000-queries-k{k}", k, clouds[0], lattice(4, 4001, 3, side=12), clouds[1], radius)
    for radius, k in [(2, 64), (0, 3), (0, 1000)]:
        xyz = lattice(1, 100_000, 3, side=40)
        yield search(f"1x100000-k{k}", k, xyz, xyz[:, :50], radius=radius)
    yield from stencil_cases("16x8192", (16, 1024, 32, 8192))
    # More clouds than a grid has rows, and more values than an int32 can count.
    yield last_cloud_of_gather(70_000, 256, 128)
