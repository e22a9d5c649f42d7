"""Which way is up, and turning points from one convention to another."""

from collections.abc import Sequence

import numpy as np

from pointnet2_tf.errors import InputError

UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


def axis_index(axis: str) -> int:
    """The column of a signed axis: 1 for "y" and for "-y"."""
    if axis not in UP_AXES:
        raise InputError(f"`up_axis` must be one of {', '.join(UP_AXES)}. Received: up_axis={axis!r}")
    return UP_AXES.index(axis) % 3


def turn(points: np.ndarray, source: str, target: str, vector_starts: Sequence[int] = (0,)) -> np.ndarray:
    """Rotates points whose up axis is `source` so that it becomes `target`.

    The rotation is the shortest one and never a mirror. It only moves and negates columns, so no
    bit is lost, and turning back restores the input.

    Args:
        points: `(..., W)`.
        source, target: from `UP_AXES`.
        vector_starts: the first column of each 3-vector to turn, such as `(0, 3)` for xyz and normals.

    Returns:
        An array of the same shape and type: `points` itself if the axes are equal.

    Example:
        >>> turn(np.array([[1.0, 2.0, 3.0]]), "y", "z")
        array([[ 1., -3.,  2.]])
    """
    old, new = axis_index(source), axis_index(target)
    if source == target:
        return points
    columns, signs = np.arange(3), np.ones(3, np.int8)
    if old == new:  # Upside down: a half turn about X, or about Y if X is the vertical.
        signs[:] = -1
        signs[1 if old == 0 else 0] = 1
    else:
        columns[[old, new]] = new, old
        signs[old if source.startswith("-") == target.startswith("-") else new] = -1
    turned = points.copy()
    for start in vector_starts:
        turned[..., start : start + 3] = points[..., start + columns] * signs
    return turned
