"""What a depth camera in the middle of a scene would see: appendix B.2 of the paper."""

import numpy as np

from pointnet2_tf.geometry.blocks import plan_axes

CAMERA_HEIGHT = 1.5
DIRECTIONS = 8
IMAGE_WIDTH, IMAGE_HEIGHT = 100, 75
FOCAL_LENGTH = IMAGE_WIDTH / 1.2  # In pixels. The paper gives none; this sees 62 by 48 degrees.
_FLOOR_CELLS = 32


def virtual_scans(xyz: np.ndarray, up: int, camera_height: float = CAMERA_HEIGHT) -> list[np.ndarray]:
    """The sorted indices of the points that a level camera sees in each of eight directions.

    Each pixel sees the nearest point that falls in it, so a scan is densest near the camera and has at most
    7,500 points. A direction in which there is nothing to see gives no scan.

    Args:
        xyz: `(N, 3 or more)`.
        up: the column that holds the height.
        camera_height: above the centroid of the floor, in the units of `xyz`.

    Example:
        >>> scans = [(room[seen], labels[seen]) for seen in virtual_scans(room, up=2)]
    """
    first, second, heights = (xyz[:, axis].astype(np.float64) for axis in (*plan_axes(up), up))
    centre = _footprint_centroid(first, second)
    first, second = first - centre[0], second - centre[1]
    squared_range = first**2 + second**2
    # The floor of the nearest tenth, since ground may slope and a table may stand in the very middle.
    heights -= np.quantile(heights[squared_range <= np.quantile(squared_range, 0.1)], 0.02) + camera_height
    nearest_first = np.argsort(squared_range + heights**2, kind="stable")
    first, second, heights = first[nearest_first], second[nearest_first], heights[nearest_first]

    scans = []
    for angle in np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS:
        depths = np.cos(angle) * first + np.sin(angle) * second
        sideways = np.cos(angle) * second - np.sin(angle) * first
        pixel_sizes = depths / FOCAL_LENGTH
        framed = np.flatnonzero(
            (abs(sideways) < pixel_sizes * IMAGE_WIDTH / 2) & (abs(heights) < pixel_sizes * IMAGE_HEIGHT / 2)
        )
        columns = (sideways[framed] / pixel_sizes[framed] + IMAGE_WIDTH / 2).astype(np.intp)
        rows = (heights[framed] / pixel_sizes[framed] + IMAGE_HEIGHT / 2).astype(np.intp)
        _, seen = np.unique(rows * IMAGE_WIDTH + columns, return_index=True)
        if seen.size:
            scans.append(np.sort(nearest_first[framed[seen]]))
    return scans


def _footprint_centroid(first: np.ndarray, second: np.ndarray) -> list[float]:
    """The centroid of the area that the scene covers in plan, whatever its density and its outliers."""
    extent = np.quantile([first, second], [0.001, 0.999], axis=1).T
    counts, *edges = np.histogram2d(first, second, _FLOOR_CELLS, extent)
    return [
        float(np.mean(edge[cells] + edge[cells + 1])) / 2 for edge, cells in zip(edges, np.nonzero(counts), strict=True)
    ]
