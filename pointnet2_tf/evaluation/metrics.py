"""Scores from true and predicted classes. All are fractions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

#: Of the paper's ScanNet score, in metres, and so for its blocks of 1.5 m.
PAPER_VOXEL_SIZE = 0.02


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts with a row for each true class. A negative truth is not scored."""
    scored = truth >= 0
    pairs = truth[scored].astype(np.int64) * classes + predicted[scored]
    return np.bincount(pairs, minlength=classes * classes).reshape(classes, classes)


def accuracies(matrix: np.ndarray, class_names: Sequence[str]) -> dict[str, Any]:
    """Classes with no example have no accuracy, and no part in the mean."""
    per_class = _ratios(np.diag(matrix), matrix.sum(axis=1), class_names)
    return {
        "accuracy": float(np.trace(matrix) / max(matrix.sum(), 1)),
        "mean_class_accuracy": mean(list(per_class.values())),
        "class_accuracy": per_class,
    }


def class_ious(matrix: np.ndarray, class_names: Sequence[str]) -> dict[str, float]:
    """Of each class that is present or predicted."""
    return _ratios(np.diag(matrix), _unions(matrix), class_names)


def shape_iou(matrix: np.ndarray, parts: Sequence[int]) -> float:
    """One shape's mean over its category's `parts`. A part that is absent and not predicted scores 1."""
    hits, unions = np.diag(matrix)[list(parts)], _unions(matrix)[list(parts)]
    return float(np.where(unions > 0, hits / np.maximum(unions, 1), 1).mean())


def voxel_majorities(xyz: np.ndarray, size: float, *labelings: np.ndarray) -> list[np.ndarray]:
    """For each of `labelings` `(N,)`, the commonest label in each occupied voxel. Ties go to the lowest."""
    cells = np.floor((xyz - xyz.min(axis=0)) / size)
    order = np.lexsort(cells.T)
    cells = cells[order]
    voxels = np.cumsum(np.append(False, (cells[1:] != cells[:-1]).any(axis=1)))
    majorities = []
    for labels in labelings:
        span = int(labels.max()) + 1
        pairs, counts = np.unique(voxels * span + labels[order], return_counts=True)
        ranked = pairs[np.lexsort((-counts, pairs // span))]
        majorities.append(ranked[np.append(True, np.diff(ranked // span) > 0)] % span)
    return majorities


def mean(values: Sequence[float]) -> float:
    return float(sum(values) / max(len(values), 1))


def _unions(matrix: np.ndarray) -> np.ndarray:
    return matrix.sum(axis=0) + matrix.sum(axis=1) - np.diag(matrix)


def _ratios(hits: np.ndarray, totals: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    return {name: float(hit / total) for name, hit, total in zip(names, hits, totals, strict=True) if total}
