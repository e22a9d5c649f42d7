"""Draws points as small shaded spheres, in time that is linear in their number."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

_CHUNK_POINTS = 2**18
_SURVEYED_POINTS = 50_000
_MOST_RADIUS = 7.0  # In pixels.
# A pixel holds its point's depth above its index, so that one minimum settles both.
_INDEX_BITS, _DEPTH_STEPS_PER_PIXEL = 36, 16
_EMPTY = 2**62


class Raster(NamedTuple):
    """For each pixel `(H,W)`, the index of the point that it shows or -1, and its light from 0 to 1.

    `extent` is the left, right, bottom and top edge along the view's axes, in the points' units.
    """

    points: np.ndarray
    light: np.ndarray
    extent: tuple[float, float, float, float]


def view_matrix(elevation: float, azimuth: float) -> np.ndarray:
    """Rows that point right, up and at a viewer who stands at these angles, in degrees, with Z up."""
    up, around = math.radians(elevation), math.radians(azimuth)
    viewer = np.array([math.cos(up) * math.cos(around), math.cos(up) * math.sin(around), math.sin(up)])
    right = np.array([-math.sin(around), math.cos(around), 0])
    return np.stack([right, np.cross(viewer, right), viewer])


def point_spacing(xyz: np.ndarray) -> float:
    """The side of the patch of surface that a typical point stands for."""
    sample = xyz[np.random.default_rng(0).choice(len(xyz), min(len(xyz), _SURVEYED_POINTS), replace=False)]
    neighbours = min(8, len(sample) - 1)
    reach = np.median(KDTree(sample).query(sample[:2000], [neighbours + 1])[0])
    return float(reach * math.sqrt(math.pi / max(neighbours, 1) * len(sample) / len(xyz)))


def rasterize(xyz: np.ndarray, view: np.ndarray, pixel: float, radius: float) -> Raster:
    """A parallel projection of `xyz` `(N,3)` by `view` `(3,3)`. `pixel` and `radius` are in its units."""
    chunks = [slice(start, start + _CHUNK_POINTS) for start in range(0, len(xyz), _CHUNK_POINTS)]
    bounds = np.array([extreme(view @ xyz[chunk].T, axis=1) for chunk in chunks for extreme in (np.min, np.max)])
    radius = min(radius / pixel, _MOST_RADIUS)
    reach = int(radius)
    margin = (reach + 8.5) * pixel
    low, high = bounds.min(axis=0) - margin, bounds.max(axis=0) + margin
    width, height = np.ceil((high - low)[:2] / pixel).astype(int)

    centers = np.full(height * width, _EMPTY)
    for chunk in chunks:
        across, up, nearness = view @ xyz[chunk].T
        places = ((high[1] - up) / pixel).astype(int) * width + ((across - low[0]) / pixel).astype(int)
        depths = ((high[2] - nearness) * (_DEPTH_STEPS_PER_PIXEL / pixel)).astype(np.int64)
        np.minimum.at(centers, places, depths << _INDEX_BITS | np.arange(len(depths)) + chunk.start)

    nearest = centers.copy()
    for down, right in itertools.product(range(-reach, reach + 1), repeat=2):
        if 0 < (squared := down**2 + right**2) <= radius**2:
            behind = round((radius - math.sqrt(radius**2 - squared)) * _DEPTH_STEPS_PER_PIXEL)
            np.minimum(nearest, np.roll(centers, down * width + right) + (behind << _INDEX_BITS), out=nearest)
    nearest = nearest.reshape(height, width)
    return Raster(
        np.where(nearest < _EMPTY, nearest % 2**_INDEX_BITS, -1),
        _light((nearest >> _INDEX_BITS) / _DEPTH_STEPS_PER_PIXEL),
        (low[0], low[0] + width * pixel, high[1] - height * pixel, high[1]),
    )


def _light(depths: np.ndarray) -> np.ndarray:
    """Eye-dome lighting: a pixel is darker the farther it lies behind its neighbours."""
    shadow = sum(np.clip(depths - np.roll(depths, shift, axis), 0, 30) for shift in (-2, 2) for axis in (0, 1))
    return 0.4 + 0.6 * np.exp(-0.05 * shadow)
