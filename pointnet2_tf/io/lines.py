"""Lines of numbers, as the text forms of PLY, PCD, OFF and OBJ hold them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from pointnet2_tf.errors import InputError


def open_text(path: Path) -> TextIO:
    """Opens with line ends as they are. Bytes that are not UTF-8 survive being written back."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="surrogateescape", newline="")


def filled(lines: Iterable[str]) -> list[str]:
    """The lines that are neither blank nor comments, stripped."""
    return [line for line in map(str.strip, lines) if line and line[0] != "#"]


def parse_rows(lines: Sequence[str], width: int, what: str) -> np.ndarray:
    """The first `width` numbers of each line, as float64 `(N,width)`."""
    try:
        return np.loadtxt(lines, usecols=range(width), ndmin=2) if lines else np.empty((0, width))
    except ValueError as error:
        short = next((line for line in lines if len(line.split()) < width), None)
        if short is None:
            raise
        raise InputError(f"is damaged or truncated: the {what} {short[:60]!r} needs {width} numbers") from error


def with_cell(line: str, place: int | None, value: object) -> str:
    """A line of space-separated cells with one replaced, or with one more if `place` is None."""
    cells = line.split()
    if place is None:
        return " ".join([*cells, str(value)])
    cells[place] = str(value)
    return " ".join(cells)


def triangulate(polygons: np.ndarray | Sequence[Sequence[int]]) -> np.ndarray:
    """Cuts each polygon into a fan of triangles, giving `(F,3)`. An array holds polygons of one size."""
    if isinstance(polygons, np.ndarray):
        fan = np.array([(0, corner, corner + 1) for corner in range(1, polygons.shape[1] - 1)], np.intp)
        return polygons[:, fan].reshape(-1, 3)
    triangles = [(each[0], each[at], each[at + 1]) for each in polygons for at in range(1, len(each) - 1)]
    return np.array(triangles, np.int64).reshape(-1, 3)


def parse_faces(lines: Sequence[str], skip: int = 0) -> np.ndarray:
    """Triangles from lines that hold `skip` other values, a corner count, and that many vertex numbers."""
    if not lines:
        return np.empty((0, 3), np.int64)
    if skip:
        lines = [line.split(None, skip)[skip] for line in lines]
    try:
        table = np.loadtxt(lines, np.int64, usecols=range(4), ndmin=2)
        if np.all(table[:, 0] == 3):
            return table[:, 1:]
    except ValueError:
        pass  # A short line is either an edge, which is harmless, or cut off, which the loop names.
    polygons = []
    for line in lines:
        count, *cells = line.split()
        if len(cells) < int(count):
            raise InputError(f"is damaged or truncated: the face {line[:60]!r} needs {count} corners")
        polygons.append([int(cell) for cell in cells[: int(count)]])
    return triangulate(polygons)
