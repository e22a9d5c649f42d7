"""Rotation matrices that multiply row vectors on the right."""

import numpy as np
from scipy.spatial.transform import Rotation

from pointnet2_tf.geometry.axes import axis_index


def about_up(angles: np.ndarray, up_axis: str, dimensions: int = 3) -> np.ndarray:
    """`(n,D,D)` turns by `angles` `(n,)`. Flat clouds turn in their plane."""
    if dimensions == 2:
        return about_up(angles, "z")[:, :2, :2]
    return Rotation.from_rotvec(np.outer(angles, np.eye(3)[axis_index(up_axis)])).as_matrix()


def uniform(rng: np.random.Generator, count: int) -> np.ndarray:
    """`(count,3,3)` rotations, all equally likely."""
    return Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()


def tilts(angles: np.ndarray) -> np.ndarray:
    """`(n,3,3)` turns by `angles` `(n,3)` about X, then Y, then Z."""
    return Rotation.from_euler("xyz", angles).as_matrix()
