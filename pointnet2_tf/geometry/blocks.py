"""Cuts a scene into blocks: vertical columns that are square in plan.

`up` is always the column of `xyz` that holds the height.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pointnet2_tf.errors import InputError

# Positions in plan are whole ticks from the scene's minimum corner, so that moving it changes nothing.
_BLOCK_TICKS = 4096
_BLOCK_CELLS = 8
_CELL_TICKS = _BLOCK_TICKS // _BLOCK_CELLS
# Files round coordinates to a lattice. No such lattice meets tick boundaries that are shifted by this.
_TICK_OFFSET = (3 - math.sqrt(5)) / 2
_MAX_CELLS = 2**30  # Along an axis. Points beyond join the outermost cell.
_CHUNK_POINTS = 2**18
_EDGE_WEIGHT = 0.05

# Appendix B.4 of the paper. Its cubes are twice as high as wide, and its voxels are those of ScanNet.
PAPER_BLOCK_SIZE = 1.5
_PAPER_VOXELS = (31, 31, 62)
_PAPER_OCCUPIED = 0.02
_PAPER_ANNOTATED = 0.7
_PAPER_TRIES = 10

_SURVEYED_SCENES = 32
_PROBES = 96
_SURVEYED_PER_BLOCK = 128


class Block(NamedTuple):
    """`indices` `(n,)` into the scene, and `weights` `(n,)` float32: up to 1 in the middle, never 0."""

    indices: np.ndarray
    weights: np.ndarray


class BlockIndex:
    """A scene's points, sorted into a grid of which only the occupied cells are stored.

    Args:
        xyz: `(N, 3 or more)`, finite. It is kept, not copied, and may be memory-mapped.
        block_size: the side of a block, in the units of `xyz`.
        labels: `(N,)`, negative where a point is not labelled. Only sampling uses them.

    Example:
        >>> index = BlockIndex(scene, block_size=1.5, up=2, labels=labels)
        >>> points = scene[index.sample(np.random.default_rng(0), 8192, angle=0.3)]
        >>> for indices, weights in index.cover():
        ...     votes[indices] += weights[:, None] * predict(scene[indices])
    """

    def __init__(self, xyz: np.ndarray, block_size: float, up: int, labels: np.ndarray | None = None) -> None:
        if not 0 < block_size < math.inf:
            raise InputError(f"`block_size` must be positive. Received: block_size={block_size}")
        if not len(xyz):
            raise InputError("`xyz` holds no points")
        self.block_size = float(block_size)
        self._plan, self._heights, self._labels = [xyz[:, axis] for axis in plan_axes(up)], xyz[:, up], labels
        self._origin = [self._lowest(values) for values in self._plan]
        self._width = int(self._ticks(1, self._plan[1].argmax())) // _CELL_TICKS + 1

        keys = np.empty(len(xyz), np.int64)
        for start in range(0, len(xyz), _CHUNK_POINTS):
            chunk = slice(start, start + _CHUNK_POINTS)
            rows, columns = (self._ticks(axis, chunk) // _CELL_TICKS for axis in (0, 1))
            keys[chunk] = rows * self._width + columns
        self._order = _radix_order(keys)
        keys = keys[self._order]
        # Cell `i` has the key `_keys[i]` and the points `_order[_starts[i] : _starts[i + 1]]`.
        self._starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        self._keys = keys[self._starts[:-1]]

    def sample(
        self, random: np.random.Generator, num_point: int, angle: float = 0.0, paper_filters: bool = False
    ) -> np.ndarray:
        """The indices of a random `num_point`, or all, of the points in a block around a labelled point.

        That point is always among them, unless the scene has no labelled one.

        Args:
            angle: turns the square, in radians, from the first of `plan_axes(up)` towards the second.
            paper_filters: cut the column to twice its width in height, and look for one in which 2% of
                the voxels are occupied and 70% of those are labelled. The tenth try is taken as it is.
        """
        for _ in range(_PAPER_TRIES):
            centre = self._labelled_point(random)
            indices, offsets = self._around(centre, angle, random, None if paper_filters else num_point)
            if not paper_filters:
                break
            indices, passes = self._paper_cube(centre, indices, offsets)
            if passes:
                break
        if len(indices) > num_point:
            indices = indices[random.choice(len(indices), num_point, replace=False, shuffle=False)]
        if centre not in indices:
            indices[random.integers(len(indices))] = centre
        return indices

    def cover(self, stride: float = 0.5) -> Iterator[Block]:
        """Blocks that together hold every point, at most `stride` of a block apart, with all their points.

        They are spread evenly from edge to edge of the data, so none is a sliver at the border.
        """
        for row_start, members, across, along, starts in self._strips(stride):
            across_weights = _TENT[across - row_start]
            for start, first, last in zip(
                starts, *np.searchsorted(along, [starts, starts + _BLOCK_TICKS]), strict=True
            ):
                if first < last:
                    yield Block(members[first:last], across_weights[first:last] * _TENT[along[first:last] - start])

    def count_blocks(self, stride: float = 0.5) -> int:
        """How many blocks `cover` yields, for a progress bar."""
        return sum(
            int(np.count_nonzero(np.searchsorted(along, starts) < np.searchsorted(along, starts + _BLOCK_TICKS)))
            for *_, along, starts in self._strips(stride)
        )

    def _lowest(self, values: np.ndarray) -> float:
        lowest, highest = float(values.min()), float(values.max())
        if not math.isfinite(lowest) or not math.isfinite(highest):
            raise InputError("`xyz` holds a NaN or infinite value")
        reach = _MAX_CELLS / 2 * self.block_size / _BLOCK_CELLS
        return lowest if highest - lowest < reach else max(lowest, float(np.median(values)) - reach)

    def _ticks(self, axis: int, points: np.ndarray | slice | np.integer | int) -> np.ndarray:
        offsets = np.subtract(self._plan[axis][points], self._origin[axis], dtype=np.float64)
        ticks = offsets * (_BLOCK_TICKS / self.block_size) + _TICK_OFFSET
        return ticks.clip(0, _MAX_CELLS * _CELL_TICKS).astype(np.int64)

    def _labelled_point(self, random: np.random.Generator) -> int:
        tries = random.integers(len(self._order), size=64)
        if self._labels is not None:
            if (labelled := tries[self._labels[tries] >= 0]).size:
                return int(labelled[0])
            if self._rare_labelled.size:
                return int(random.choice(self._rare_labelled))
        return int(tries[0])

    @functools.cached_property
    def _rare_labelled(self) -> np.ndarray:
        """Listed only once chance has failed to find one, which means that the list is short."""
        assert self._labels is not None
        return np.flatnonzero(self._labels >= 0)

    def _around(
        self, centre: int, angle: float, random: np.random.Generator, enough: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points in the turned square, or a random part of at least `enough`, and `(2,n)` offsets.

        Offsets run along the square's sides, from -0.5 to 0.5.
        """
        cosine, sine = math.cos(angle), math.sin(angle)
        into_square = np.array([[cosine, sine], [-sine, cosine]])
        firsts, counts = self._cells_near(centre, into_square, abs(cosine) + abs(sine))
        ends = np.cumsum(counts)
        total = int(ends[-1])
        drawn = total if enough is None else 2 * enough
        while True:
            if 2 * drawn >= total:
                drawn, places = total, np.arange(total) + np.repeat(firsts + counts - ends, counts)
            else:  # A dense block costs no more than the points that are wanted from it.
                places = np.sort(random.choice(total, drawn, replace=False, shuffle=False))
                taken = np.diff(np.searchsorted(places, ends), prepend=0)
                places += np.repeat(firsts + counts - ends, taken)
            indices = self._order[places].astype(np.intp)
            first, second = ((values[indices] - values[centre]) / self.block_size for values in self._plan)
            offsets = np.stack([cosine * first + sine * second, cosine * second - sine * first])
            inside = np.flatnonzero(np.maximum(*abs(offsets)) <= 0.5)
            if drawn == total or len(inside) >= (enough or 0):
                return indices[inside], offsets.take(inside, axis=1)
            drawn *= 4

    def _cells_near(self, centre: int, into_square: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Where in the order each cell that may touch the square starts, and how many points it has."""
        position = np.array([[self._ticks(axis, centre)] for axis in (0, 1)])
        cells = position // _CELL_TICKS + _NEAR_CELLS
        offsets = into_square @ ((cells + 0.5) * _CELL_TICKS - position)
        reach = (_BLOCK_TICKS + spread * _CELL_TICKS) / 2 + 2
        near = (abs(offsets).max(axis=0) <= reach) & (cells[1] >= 0) & (cells[1] < self._width)
        keys = cells[0, near] * self._width + cells[1, near]
        firsts, ends = self._starts[np.searchsorted(self._keys, [keys, keys + 1])]
        return firsts, ends - firsts

    def _paper_cube(self, centre: int, indices: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, bool]:
        """The points of a column's cube, and whether it passes. It stands as low as still holds `centre`."""
        heights = (self._heights[indices] - self._heights[centre]) / (2 * self.block_size)
        heights -= max(heights.min(), -1)
        inside = (heights >= 0) & (heights <= 1)
        places = np.vstack([offsets + 0.5, heights])[:, inside] * np.reshape(_PAPER_VOXELS, (3, 1))
        voxels, indices = np.ravel_multi_index(places.astype(np.intp), _PAPER_VOXELS, "clip"), indices[inside]
        occupied = annotated = np.count_nonzero(np.bincount(voxels))
        if self._labels is not None:
            annotated = np.count_nonzero(np.bincount(voxels[self._labels[indices] >= 0]))
        full = occupied >= _PAPER_OCCUPIED * math.prod(_PAPER_VOXELS)
        return indices, bool(full and annotated >= _PAPER_ANNOTATED * occupied)

    def _rows(self, first: int, last: int) -> np.ndarray:
        """The points in a range of the grid's rows, ends included."""
        cells = np.searchsorted(self._keys, [first * self._width, (last + 1) * self._width])
        return self._order[slice(*self._starts[cells])].astype(np.intp)

    def _strips(self, stride: float) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """For each row of blocks: its start, its points, their ticks across and along it, its blocks' starts.

        The points are sorted along it, so each block is a slice.
        """
        if not 0 < stride <= 1:
            raise InputError(f"`stride` must be above 0 and at most 1. Received: stride={stride}")
        step = max(int(stride * _BLOCK_TICKS), 1)
        for first, last in _runs(self._keys // self._width, _BLOCK_CELLS):
            low, high = self._ticks(0, self._rows(first, first)), self._ticks(0, self._rows(last, last))
            for start in _spread(int(low.min()), int(high.max()), step):
                members = self._rows(start // _CELL_TICKS, (start + _BLOCK_TICKS - 1) // _CELL_TICKS)
                across = self._ticks(0, members)
                inside = np.flatnonzero((across >= start) & (across < start + _BLOCK_TICKS))
                if inside.size:
                    along = self._ticks(1, members[inside])
                    order = _radix_order(along)
                    inside, along = inside[order], along[order]
                    starts = [each for run in _runs(along, _BLOCK_TICKS) for each in _spread(*run, step)]
                    yield start, members[inside], across[inside], along, np.array(starts)


_TENT = np.interp(np.arange(_BLOCK_TICKS), np.linspace(0, _BLOCK_TICKS - 1, 3), [_EDGE_WEIGHT, 1, _EDGE_WEIGHT]).astype(
    np.float32
)
_NEAR = math.ceil(_BLOCK_CELLS / math.sqrt(2))
_NEAR_CELLS = np.mgrid[-_NEAR : _NEAR + 1, -_NEAR : _NEAR + 1].reshape(2, -1)


def plan_axes(up: int) -> tuple[int, int]:
    """The two horizontal columns, in the order that makes a positive angle anticlockwise from above."""
    if up not in (0, 1, 2):
        raise InputError(f"`up` must be the column 0, 1 or 2. Received: up={up!r}")
    return (up + 1) % 3, (up + 2) % 3


def suggest_block_size(scenes_xyz: Sequence[np.ndarray], num_point: int, up: int) -> float:
    """The side at which a typical column holds `num_point` points, or half its height if that is more.

    Typical is the median over columns around random points, so holes and outliers have no say, and each
    scene has the same. The result has three significant digits.

    Args:
        scenes_xyz: `(N_i, 3 or more)` each.
    """
    if num_point < 1:
        raise InputError(f"`num_point` must be positive. Received: num_point={num_point}")
    random = np.random.RandomState(0)  # Its stream is the same in every NumPy release.
    chosen = random.permutation(len(scenes_xyz))[:_SURVEYED_SCENES]
    probes = max(_PROBES // max(len(chosen), 1), 8)
    sides = [side for index in chosen for side in _probed_sides(scenes_xyz[index], num_point, up, probes, random)]
    if not sides or not (side := np.median(sides)) > 0:
        raise InputError("The scenes have no extent to choose a block size from. Pass --block_size")
    return float(f"{side:.3g}")


def _probed_sides(
    xyz: np.ndarray, num_point: int, up: int, probes: int, random: np.random.RandomState
) -> Iterator[float]:
    # A thinned copy, in which a block has some 128 points, tells the density well enough.
    count = min(len(xyz), max(len(xyz) * _SURVEYED_PER_BLOCK // num_point, 20_000), 2_000_000)
    chosen = np.sort(random.randint(len(xyz), size=count)) if count < len(xyz) else np.arange(count)
    *plan, heights = (xyz[:, axis][chosen].astype(np.float64) for axis in (*plan_axes(up), up))
    low, high = np.quantile(plan, [0.005, 0.995], axis=1)
    neighbours = min(max(round(num_point * count / len(xyz)), 4), count) - 1
    for probe in random.randint(count, size=probes):
        side = 0.0
        for _ in range(2):  # The first answer says how far to move in from the border, and to look for height.
            margin = np.minimum(side, high - low) / 2
            centre = np.clip([values[probe] for values in plan], low + margin, high - margin)
            distances = np.maximum(abs(plan[0] - centre[0]), abs(plan[1] - centre[1]))
            filled = 2 * np.partition(distances, neighbours)[neighbours]
            bottom, top = np.quantile(heights[distances <= max(filled, side) / 2], [0.02, 0.98])
            side = max(min(filled, (high - low).max()), (top - bottom) / 2)
        yield side


def _radix_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort in linear time: NumPy sorts 16-bit integers by radix."""
    lowest = int(keys.min())
    order = np.arange(len(keys), dtype=np.int32 if len(keys) < 2**31 else np.int64)
    for shift in range(0, (int(keys.max()) - lowest).bit_length(), 16):
        digits = ((keys - lowest) >> shift).astype(np.uint16)
        order = order[np.argsort(digits[order], kind="stable")]
    return order


def _runs(values: np.ndarray, gap: int) -> Iterator[tuple[int, int]]:
    """The first and last of each stretch of sorted `values` that has no step over `gap`."""
    breaks = np.flatnonzero(np.diff(values) > gap)
    return zip(values[np.append(0, breaks + 1)].tolist(), values[np.append(breaks, -1)].tolist(), strict=True)


def _spread(first: int, last: int, step: int) -> list[int]:
    """The starts of the fewest blocks, at most `step` apart, that reach from tick `first` to `last`."""
    slack = last + 1 - first - _BLOCK_TICKS
    if slack <= 0:
        return [first + slack // 2]
    steps = -(-slack // step)
    return [first + slack * index // steps for index in range(steps + 1)]
