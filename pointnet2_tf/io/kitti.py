"""Rows of float32 with no header: four columns in KITTI, five in nuScenes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import check_count, to_cloud
from pointnet2_tf.io.names import COLUMNS_HINT
from pointnet2_tf.io.unnamed import given_names, name_columns

_MAX_WIDTH = 12
_SAMPLE_VALUES = 30_000
_BINS = 8


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    size = path.stat().st_size
    check_count(size // (4 * _MAX_WIDTH))
    if size % 4:
        raise InputError(f"is truncated: {size:,} bytes are not a whole number of float32 values")
    values = np.fromfile(path, "<f4")
    width = _width(values) if columns is None else len(given_names(columns))
    if len(values) % width:
        raise InputError(f"is truncated, or not {width} columns wide: its last row is incomplete")
    table = values.reshape(-1, width)
    names = name_columns(table, columns, intensity_fourth=True)
    return to_cloud(zip(names, table.T, strict=True))


def _width(values: np.ndarray) -> int:
    """The size alone cannot tell four columns from five, so the values decide."""
    sample = values[:_SAMPLE_VALUES]
    if np.mean(np.isfinite(sample) & (np.abs(sample) > 1e12)) > 0.01:
        raise InputError("does not hold float32 coordinates; save other types as .npy")
    evidence = np.array([_evidence(sample, width) for width in range(1, _MAX_WIDTH + 1)])
    if evidence.max() > 0:
        # Multiples of the true width score as well as it does, or a little better if beams take turns.
        width = 1 + int(np.argmax(evidence >= 0.7 * evidence.max()))
        if width >= 3:
            return width
    if len(values) % 4 == 0 and len(values) % 5 and not np.any(values[3::4] < 0):
        return 4
    raise InputError(f"its columns are ambiguous: the values do not show how many there are; {COLUMNS_HINT}")


def _evidence(sample: np.ndarray, width: int) -> float:
    """How much a value's column says about its size, less what chance would give (a penalised G-test).

    At the true width each column has its own distribution. At any other, all hold the same mixture.
    """
    edges = np.sort(sample)[np.arange(1, _BINS) * len(sample) // _BINS]
    cells = np.arange(len(sample)) % width * _BINS + np.searchsorted(edges, sample)
    observed = np.bincount(cells, minlength=width * _BINS).reshape(width, _BINS)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(sample)
    seen = observed > 0
    statistic = 2 * np.sum(observed[seen] * np.log(observed[seen] / expected[seen]))
    return float(statistic - 3 * (width - 1) * (_BINS - 1) - 20)
