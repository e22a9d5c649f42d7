"""Clouds as columns of text: XYZ, PTS, CSV and the like."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.dialect import MISSING, is_blank, sniff
from pointnet2_tf.io.fields import check_complete, to_cloud, to_columns
from pointnet2_tf.io.lines import open_text
from pointnet2_tf.io.names import COLUMNS_HINT, XYZ, has_xyz, is_known, label_column
from pointnet2_tf.io.unnamed import given_names, name_columns

CHUNK_LINES = 50_000
_SAMPLE_LINES = 200
_DEGREES = {"lat", "latitude", "lon", "long", "lng", "longitude"}


class _Table:
    """A text file whose dialect is known."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_text(path) as file:
            head: list[str] = []
            wanted = _SAMPLE_LINES
            while wanted and (line := file.readline()):
                head.append(line)
                wanted -= not is_blank(line)
        self.dialect = sniff(head)
        self.preamble = head[: self.dialect.start]
        # Joined files repeat their header, and a PTS file of several scans has a count before each.
        self._repeats = {line.strip() for line in self.preamble if any(map(str.isalpha, line))}

    def is_row(self, line: str) -> bool:
        content = line.strip()
        return not (is_blank(line) or content in self._repeats or (self.dialect.count and content.isdecimal()))

    def numbers(self) -> np.ndarray:
        """The numeric columns as float64 `(N,C)`."""
        parts = []
        with open_text(self.path) as file:
            lines = itertools.islice(file, self.dialect.start, None)
            for first in itertools.count(self.dialect.start + 1, CHUNK_LINES):
                if not (chunk := list(itertools.islice(lines, CHUNK_LINES))):
                    break
                try:
                    parts.append(self._parse_clean(chunk))
                except ValueError:
                    parts.append(self._parse_each(chunk, first))
        table = np.concatenate(parts)
        check_complete(len(table), self.dialect.count)
        return table

    def _parse_clean(self, lines: list[str]) -> np.ndarray:
        """All lines in one call, which fails on any that is not a full row."""
        dialect = self.dialect
        if dialect.decimal != "." or dialect.grouping:
            lines = list(map(dialect.plain, lines))
        if is_blank(lines[0]) or len(dialect.numeric) < dialect.width:
            lines = list(filter(self.is_row, lines))
        if not lines:
            return np.empty((0, len(dialect.numeric)))
        layout = [(str(place), "f8" if place in dialect.numeric else "U1") for place in range(dialect.width)]
        records = np.loadtxt(lines, layout, comments=None, delimiter=dialect.delimiter, quotechar='"', ndmin=1)
        if len(records) != len(lines) and len(records) != sum(map(self.is_row, lines)):
            raise ValueError("an unclosed quote joined lines")
        return np.stack([records[str(place)] for place in dialect.numeric], axis=1)

    def _parse_each(self, lines: Iterable[str], first: int) -> np.ndarray:
        rows = []
        for number, line in enumerate(lines, first):
            if self.is_row(line):
                cells = self.cells(line)
                if len(cells) != self.dialect.width:
                    cause = "is damaged" if line.endswith(("\n", "\r")) else "is damaged or truncated"
                    raise InputError(
                        f"{cause}: line {number} has {len(cells)} columns, not {self.dialect.width}: "
                        f"{line.strip()[:60]!r}"
                    )
                rows.append([self._number(cells[place], number) for place in self.dialect.numeric])
        return np.array(rows).reshape(-1, len(self.dialect.numeric))

    def cells(self, line: str) -> list[str]:
        cells = self.dialect.cells(line)
        while len(cells) > self.dialect.width and not cells[-1]:
            cells.pop()
        if len(cells) > self.dialect.numeric[-1]:
            cells += [""] * (self.dialect.width - len(cells))
        return cells

    def _number(self, cell: str, line: int) -> float:
        try:
            return np.nan if cell.lower() in MISSING else float(self.dialect.plain(cell))
        except ValueError:
            raise InputError(f"line {line} has {cell[:40]!r} where a number should be") from None

    def names(self, table: np.ndarray, columns: Sequence[str] | None) -> list[str]:
        header = list(self.dialect.names or ())
        if has_xyz(header):
            # One --columns serves a whole folder, so it may rename a file's columns but not move its axes.
            given = [] if columns is None else given_names(columns)
            agrees = len(given) == len(header) and all(given.index(axis) == header.index(axis) for axis in XYZ)
            return given if agrees else header
        if columns is None and _DEGREES.intersection(header):
            raise InputError("holds latitudes and longitudes; project them to metres, like the heights")
        if columns is None and any(is_known(name) for name in header if name not in ("red", "green", "blue")):
            raise InputError(f"its columns are ambiguous: which of {', '.join(header)} are x, y and z? {COLUMNS_HINT}")
        first, second, third = (*self.dialect.numeric, 0, 0, 0)[:3]
        if columns is None and table.shape[1] >= 3 and second - first != third - second:
            raise InputError(
                f"its columns are ambiguous: one among the first {third + 1} is text or empty; {COLUMNS_HINT}"
            )
        return name_columns(table, columns, intensity_fourth=self.path.suffix.lower() == ".pts")


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    try:
        text = _Table(path)
        table = text.numbers()
    except csv.Error as error:
        raise InputError(f"is damaged: {error}") from error
    return to_cloud(zip(text.names(table, columns), table.T, strict=True))


def _join(cells: Iterable[str], delimiter: str | None) -> str:
    separator = delimiter or " "
    quoted = ('"' + cell.replace('"', '""') + '"' if separator in cell or '"' in cell else cell for cell in cells)
    return separator.join(quoted)


def _header(names: Iterable[str], delimiter: str | None) -> str:
    """Spreadsheets want a plain row of names. Programs that read XYZ files skip a comment."""
    # A leading =, +, - or @ would make a spreadsheet run a name as a formula.
    line = _join((re.sub(r"^[=+\-@]|\s", "_", name) for name in names), delimiter)
    return line if delimiter else f"# {line}"


def write(path: Path, cloud: Cloud) -> None:
    delimiter = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower())
    columns = to_columns(cloud)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(_header(columns, delimiter) + "\n")
        for start in range(0, len(cloud), CHUNK_LINES):
            cells = [map(repr, values[start : start + CHUNK_LINES].tolist()) for values in columns.values()]
            file.writelines((delimiter or " ").join(row) + "\n" for row in zip(*cells, strict=True))


def copy_with_labels(source: Path, destination: Path, labels: np.ndarray, columns: Sequence[str] | None) -> None:
    text = _Table(source)
    dialect = text.dialect
    names = text.names(text.numbers(), columns)
    found = label_column(names)
    place = None if found is None else dialect.numeric[found]
    preamble = _labelled_preamble(text, names, add_label=place is None)

    with (
        open_text(source) as lines,
        destination.open("w", encoding=lines.encoding, errors="surrogateescape", newline="") as file,
    ):
        file.writelines(preamble)
        remaining: Iterator[int] = iter(labels.tolist())
        renamed = dict(zip(map(str.strip, text.preamble), preamble, strict=False))
        for line in itertools.islice(lines, dialect.start, None):
            if not text.is_row(line):
                file.write(renamed.get(line.strip(), line))
                continue
            cells = text.cells(line)
            if place is None:
                cells.append(str(next(remaining)))
            else:
                cells[place] = str(next(remaining))
            file.write(_join(cells, dialect.delimiter) + _ending(line))


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _labelled_preamble(text: _Table, names: list[str], add_label: bool) -> list[str]:
    """The lines above the rows, with a header from which `read` knows every column of the copy."""
    dialect, preamble = text.dialect, list(text.preamble)
    extra = ["label"] if add_label else []
    cells = [] if dialect.header is None else dialect.cells(preamble[dialect.header].lstrip(" #/%"))
    if dialect.header is not None and len(cells) == dialect.width and names == list(dialect.names or ()):
        old = preamble[dialect.header]
        preamble[dialect.header] = (dialect.delimiter or " ").join([old.rstrip("\r\n"), *extra]) + _ending(old)
        return preamble
    by_place = dict(enumerate(cells if len(cells) == dialect.width else ["_"] * dialect.width))
    by_place.update(zip(dialect.numeric, names, strict=True))
    header = _header([*by_place.values(), *extra], dialect.delimiter)
    # A line that names no axis may be a title, so it stays.
    if dialect.header is not None and (dialect.names is None or has_xyz(dialect.names)):
        preamble[dialect.header] = header + _ending(preamble[dialect.header])
        return preamble
    with open_text(text.path) as file:
        return [*preamble, header + (_ending(file.readline()) or "\n")]
