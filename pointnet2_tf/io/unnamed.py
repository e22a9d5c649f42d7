"""Names for columns that have none, where their values leave no doubt."""

from collections.abc import Sequence

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import is_whole
from pointnet2_tf.io.fields import fits
from pointnet2_tf.io.names import COLOR, COLUMNS_HINT, NORMAL, XYZ, canonical_names, has_xyz, unnamed


def given_names(columns: Sequence[str]) -> list[str]:
    """Checks the user's `columns`."""
    names = canonical_names(columns.split(",") if isinstance(columns, str) else columns)
    if not has_xyz(names):
        raise InputError(f"--columns must include x, y and z. Received: {','.join(names)}")
    return names


def name_columns(table: np.ndarray, columns: Sequence[str] | None, intensity_fourth: bool = False) -> list[str]:
    """Names each column of `table` `(N,C)`: as `columns` says, else by its values, else by its place.

    `intensity_fourth` is for formats whose convention is x, y, z, intensity.
    """
    width = table.shape[1]
    if columns is not None:
        names = given_names(columns)
        if len(names) != width:
            raise InputError(f"has {width} columns of numbers, but --columns names {len(names)}")
        return names
    if width < 3:
        raise InputError(f"needs columns for x, y and z, but has only {width} of numbers")
    table = table[np.isfinite(table[:, :3]).all(axis=1)]
    names = list(XYZ)
    if len(table):
        if _starts_with_id(table):
            names.insert(0, "id")
        names += _extra_names(table[:, len(names) :], intensity_fourth)
    return [names[index] if index < len(names) and names[index] else unnamed(index) for index in range(width)]


def _starts_with_id(table: np.ndarray) -> bool:
    first = table[:, 0]
    if table.shape[1] == 3 or not is_whole(first) or _are_normals(table[:, 3:6]):
        return False
    steps = np.diff(first.astype(np.float64))
    counting = len(steps) >= 2 and np.all(steps == 1)
    if counting and not is_whole(table[:, 3]):  # A whole fourth column could be the label of a regular x.
        return True
    rising = counting or (len(steps) >= 8 and np.all(steps > 0))
    if rising or not (is_whole(table[:, 1]) or is_whole(table[:, 3])):
        raise InputError(f"its columns are ambiguous: the first could be x, an id or a label; {COLUMNS_HINT}")
    return False


def _extra_names(extra: np.ndarray, intensity_fourth: bool) -> list[str]:
    """Names the columns after z, with "" for each that stays unclear."""
    width = extra.shape[1]
    normals = [start for start in range(width - 2) if _are_normals(extra[:, start : start + 3])]
    if normals:
        # Components that are zero throughout make neighbouring triples look like normals too.
        start = next((start for start in normals if start % 3 == 0), normals[0])
        before, after = extra[:, :start], extra[:, start + 3 :]
        if width == 4 and start == 0 and is_whole(after) and not intensity_fourth:
            return [*NORMAL, "label"]  # ShapeNetPart
        return [*_other_names(before, intensity_fourth), *NORMAL, *_other_names(after, False)]
    return _other_names(extra, intensity_fourth)


def _other_names(extra: np.ndarray, intensity_first: bool) -> list[str]:
    width = extra.shape[1]
    if width == 3 and _are_colors(extra):
        return list(COLOR)
    if intensity_first and width in (1, 2, 4):
        return ["intensity", *_other_names(extra[:, 1:], False)]
    if width == 4 and _are_colors(extra[:, :3]) and np.all(extra[:, 3] == 255):
        return [*COLOR, "alpha"]
    if width == 4 and _are_colors(extra[:, :3]) != _are_colors(extra[:, 1:]):
        return [*COLOR, ""] if _are_colors(extra[:, :3]) else ["", *COLOR]
    return [""] * width


def _are_normals(triple: np.ndarray) -> bool:
    if triple.shape[1] != 3:
        return False
    lengths = np.linalg.norm(triple, axis=1)
    # Where estimating a normal failed, tools write zeros or NaN.
    lengths = lengths[lengths > 0]
    return 2 * len(lengths) > len(triple) and bool(np.mean(np.abs(lengths - 1) < 0.02) >= 0.95)


def _are_colors(triple: np.ndarray) -> bool:
    return is_whole(triple) and fits(triple, 0, 255)
