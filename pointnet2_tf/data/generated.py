"""A small set of Z-up shapes made from a fixed seed, for training without a download."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.errors import InputError

FINGERPRINT = "generated-1"  # Raise the number whenever the shapes change.
SHAPES_PER_CLASS = {"train": 40, "test": 10}


def _revolved(random: Generator, count: int, radii: ArrayLike, heights: ArrayLike) -> np.ndarray:
    """Points and normals, even by area, on a counter-clockwise profile spun about Z."""
    radii, heights = np.asarray(radii), np.asarray(heights)
    run, rise = np.diff(radii), np.diff(heights)
    length = np.hypot(run, rise)
    area = length * (radii[:-1] + radii[1:])
    band = random.choice(len(area), count, p=area / area.sum())
    first, last, share = radii[band], radii[band + 1], 1 - random.random(count)
    radius = np.sqrt(first**2 + share * (last**2 - first**2))
    height = heights[band] + rise[band] * share * (first + last) / (first + radius)
    angle = 2 * np.pi * random.random(count, np.float32)
    x, y, outward = np.cos(angle), np.sin(angle), (rise / length)[band]
    return np.stack([radius * x, radius * y, height, outward * x, outward * y, (-run / length)[band]], 1)


def _boxes(random: Generator, count: int, centres: ArrayLike, half_sizes: ArrayLike) -> np.ndarray:
    """Points and normals, even by area, on the faces of axis-aligned boxes."""
    centres, half_sizes = np.asarray(centres), np.asarray(half_sizes)
    area = (half_sizes.prod(1, keepdims=True) / half_sizes).ravel()
    box, axis = np.divmod(random.choice(len(area), count, p=area / area.sum()), 3)
    offsets = random.uniform(-1, 1, (count, 3))
    normals = np.copysign(np.eye(3)[axis], offsets)
    return np.hstack([centres[box] + half_sizes[box] * np.where(normals, normals, offsets), normals])


def _on_legs(width: float, depth: float, height: float) -> tuple[list[list[float]], list[list[float]]]:
    """The centres and half sizes of a slab and its four legs."""
    feet = [[x * (width - 0.06), y * (depth - 0.06), height / 2] for x in (-1, 1) for y in (-1, 1)]
    return [[0, 0, height + 0.04], *feet], [[width, depth, 0.04], *[[0.05, 0.05, height / 2]] * 4]


def _bowl(random: Generator, count: int) -> np.ndarray:
    angle = np.linspace(0, random.uniform(0.42, 0.5) * np.pi, 12)
    return _revolved(random, count, np.sin(angle), -random.uniform(0.6, 1) * np.cos(angle))


def _box(random: Generator, count: int) -> np.ndarray:
    return _boxes(random, count, [[0, 0, 0]], random.uniform(0.5, 1, (1, 3)))


def _chair(random: Generator, count: int) -> np.ndarray:
    width, depth, height, back = random.uniform([0.4, 0.4, 0.7, 0.4], [0.55, 0.55, 1, 0.65])
    centres, half_sizes = _on_legs(width, depth, height)
    centres.append([0, depth - 0.04, height + 0.08 + back])
    half_sizes.append([width, 0.04, back])
    return _boxes(random, count, centres, half_sizes)


def _cone(random: Generator, count: int) -> np.ndarray:
    return _revolved(random, count, [0, random.uniform(0.5, 1), 0], [-1, -1, 1])


def _cylinder(random: Generator, count: int) -> np.ndarray:
    radius = random.uniform(0.25, 0.55)
    return _revolved(random, count, [0, radius, radius, 0], [-1, -1, 1, 1])


def _sphere(random: Generator, count: int) -> np.ndarray:
    angle = np.linspace(0, np.pi, 24)
    return _revolved(random, count, np.sin(angle), -random.uniform(0.85, 1.15) * np.cos(angle))


def _table(random: Generator, count: int) -> np.ndarray:
    return _boxes(random, count, *_on_legs(*random.uniform([0.7, 0.45, 0.7], [1.1, 0.8, 1.1])))


def _torus(random: Generator, count: int) -> np.ndarray:
    angle, tube = np.linspace(0, 2 * np.pi, 24), random.uniform(0.15, 0.4)
    return _revolved(random, count, 1 + tube * np.cos(angle), tube * np.sin(angle))


_MAKERS: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "bowl": _bowl,
    "box": _box,
    "chair": _chair,
    "cone": _cone,
    "cylinder": _cylinder,
    "sphere": _sphere,
    "table": _table,
    "torus": _torus,
}
CLASS_NAMES = tuple(_MAKERS)


def generate(split: str, count: int, features: Sequence[str] = ()) -> Clouds:
    """The "train" or "test" shapes, as `(count, 3)` float32 clouds, or `(count, 6)` with normals.

    Each shape has its own seed and draws its proportions first, so `count` changes only the sampling.
    """
    for feature in features:
        if feature != "normal":
            raise InputError(f"The generated shapes have no {feature!r}, only 'normal'. `--data` picks real data")
    shapes = [(label, number) for label in range(len(CLASS_NAMES)) for number in range(SHAPES_PER_CLASS[split])]
    width = 6 if features else 3
    points = np.empty((len(shapes), count, width), np.float32)
    for cloud, (label, number) in zip(points, shapes, strict=True):
        random = np.random.default_rng([split == "test", label, number])
        cloud[:] = _MAKERS[CLASS_NAMES[label]](random, count)[:, :width]
    return Clouds.from_rows(
        points.reshape(-1, width),
        [count] * len(shapes),
        [label for label, _ in shapes],
        [f"{CLASS_NAMES[label]}/{split}/{number}" for label, number in shapes],
    )
