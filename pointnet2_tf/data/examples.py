"""Draws one training example at a time: a random subset of a shape, or a block of a scene."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.geometry.blocks import BlockIndex


class Example(NamedTuple):
    points: np.ndarray  # (n,D+C), in random order
    label: int  # the class of a shape, or the category of a shape with parts
    point_labels: np.ndarray | None


class Examples(Protocol):
    clouds: Clouds

    def draw(self, rng: np.random.Generator, seed: int, position: int) -> Example:
        """The example at a position in the endless stream that `seed` shuffles."""


class Shapes:
    """Every cloud once in each pass, cut to at most `num_point` points."""

    def __init__(self, clouds: Clouds, num_point: int, shuffle: bool = True) -> None:
        self.clouds = clouds
        self._num_point = num_point
        self._shuffle = shuffle

    def draw(self, rng: np.random.Generator, seed: int, position: int) -> Example:
        turn, index = divmod(position, len(self.clouds))
        if self._shuffle:
            index = _permutation(len(self.clouds), seed, turn)[index]
        size = self.clouds.sizes[index]
        return _example(self.clouds, index, rng.choice(size, min(size, self._num_point), replace=False))


class Blocks:
    """Blocks at random places and angles. Each point of the data is as likely a centre as any other.

    `paper` follows appendix B.4: each scene in turn, and upright cubes that are well filled and annotated.
    """

    def __init__(self, scenes: Clouds, num_point: int, block_size: float, up: int, paper: bool = False) -> None:
        self.clouds = scenes
        self._num_point = num_point
        self._paper = paper
        self._ends = np.cumsum(scenes.sizes)
        self._index = functools.cache(lambda i: BlockIndex(scenes[i], block_size, up, scenes.point_labels(i)))

    def draw(self, rng: np.random.Generator, seed: int, position: int) -> Example:
        if self._paper:
            turn, place = divmod(position, len(self.clouds))
            index, angle = int(_permutation(len(self.clouds), seed, turn)[place]), 0.0
        else:
            index = int(np.searchsorted(self._ends, rng.integers(self._ends[-1]), "right"))
            angle = rng.uniform(0, np.pi / 2)
        rows = self._index(index).sample(rng, self._num_point, angle, self._paper)
        return _example(self.clouds, index, rng.permutation(rows))


def _example(clouds: Clouds, index: int, rows: np.ndarray) -> Example:
    point_labels = clouds.point_labels(index)
    return Example(clouds[index][rows], clouds.labels[index], None if point_labels is None else point_labels[rows])


@functools.lru_cache(maxsize=4)
def _permutation(count: int, seed: int, turn: int) -> np.ndarray:
    return np.random.default_rng([seed, turn]).permutation(count)


def padded(arrays: Sequence[np.ndarray], dtype: type, fill: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Stacks arrays of differing lengths. Returns the batch and the lengths."""
    lengths = np.array([len(array) for array in arrays], np.int32)
    batch = np.full((len(arrays), lengths.max(), *arrays[0].shape[1:]), fill, dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)] = array
    return batch, lengths
