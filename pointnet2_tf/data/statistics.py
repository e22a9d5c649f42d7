"""Measures a training set, to choose its normalisation and class weights."""

from collections.abc import Iterator

import numpy as np

from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.io.names import VECTORS, canonical

_SURVEYED_CLOUDS, _SURVEYED_POINTS = 2000, 2**20


def normal_column(features: tuple[str, ...]) -> int | None:
    if "normal" not in features:
        return None
    return 3 + sum(3 if canonical(name) in VECTORS else 1 for name in features[: features.index("normal")])


def feature_scaling(clouds: Clouds, normal_start: int | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation of each column after xyz. Normals stay as they are, so that they can turn."""
    if clouds.width == 3:
        return (), ()
    rows = np.concatenate(list(_survey(clouds)), dtype=np.float64)
    mean, scale = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
    if normal_start is not None:
        mean[normal_start : normal_start + 3], scale[normal_start : normal_start + 3] = 0, 1
    return tuple(mean[3:].tolist()), tuple(scale[3:].tolist())


def typical_radius(clouds: Clouds) -> float:
    """The median distance from a cloud's mean to its farthest point."""
    radii = [np.linalg.norm(rows[:, :3] - rows[:, :3].mean(axis=0), axis=1).max() for rows in _survey(clouds)]
    return float(np.median(radii)) or 1.0


def class_weights(clouds: Clouds, classes: int, rule: str) -> np.ndarray:
    """By the `rule` "none", "balanced" (inverse frequency) or "log" (the authors' `1 / ln(1.2 + frequency)`)."""
    if rule == "none":
        return np.ones(classes, np.float32)
    counts = np.zeros(classes)
    for index, label in enumerate(clouds.labels):
        labels = clouds.point_labels(index)
        counts += np.bincount([label] if labels is None else labels[labels >= 0], minlength=classes)
    frequency = np.maximum(counts, 1) / counts.sum()
    return (1 / np.log(1.2 + frequency) if rule == "log" else 1 / frequency).astype(np.float32)


def _survey(clouds: Clouds) -> Iterator[np.ndarray]:
    """Evenly spaced points of evenly spaced clouds: a bounded part of any data set."""
    chosen = np.arange(len(clouds))[:: -(-len(clouds) // _SURVEYED_CLOUDS)]
    step = -(-int(clouds.sizes[chosen].sum()) // _SURVEYED_POINTS)
    return (clouds[index][::step] for index in chosen)
