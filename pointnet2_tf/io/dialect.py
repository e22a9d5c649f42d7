"""Works out how a text file of columns is written, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.names import COLUMNS_HINT, UNIT, XYZ, canonical_names, has_xyz

COMMENT_MARKS = ("#", "//", "%")
MISSING = ("", "na", "n/a", "#n/a", "null", "none", "-nan(ind)")
# In order of preference, where several give as many numbers. None is any run of white space.
_DELIMITERS = (";", "\t", ",", "|", None)
_NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d[\d.,\xa0\u202f]*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)"
    # We do not read accountants' negatives, but their column must not pass for text and be skipped.
    r"|\([\d.,]+\)|[\d.,]+-",
    re.IGNORECASE,
)
_CONTROL_BYTE = re.compile(r"[\x00-\x08\x0e-\x1b\ufeff]")
_GROUPED = re.compile(r"\d([.,])\d{3}(?!\1)[.,]\d")


@dataclass(frozen=True)
class Dialect:
    """The form of a file's rows.

    Attributes:
        width: cells in a row.
        numeric: the places of the cells that hold numbers; the others hold text or nothing.
        start: the index of the first row's line.
        header: the index of the line that names the columns, if one does.
        names: those names, for the numeric columns.
        count: the number of points that a line above the rows promises, else 0.
    """

    delimiter: str | None
    decimal: str = "."
    grouping: str = ""
    width: int = 0
    numeric: tuple[int, ...] = ()
    start: int = 0
    header: int | None = None
    names: tuple[str, ...] | None = None
    count: int = 0

    def cells(self, line: str) -> list[str]:
        # A stray control byte, as in S3DIS, stands either within a number or in place of a space.
        cells = self._split(_CONTROL_BYTE.sub("", line))
        return cells if len(cells) >= self.width else self._split(_CONTROL_BYTE.sub(" ", line))

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.delimiter)]
        line = line.strip("\r\n") if self.delimiter else " ".join(line.split())
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True))
        ]

    def plain(self, text: str) -> str:
        """`text` with its numbers spelled as Python reads them."""
        if self.grouping:
            text = text.replace(self.grouping, "")
        return text.replace(self.decimal, ".").replace("\u2212", "-")


def is_blank(line: str) -> bool:
    """Whether the line is a comment, or empty as a text editor or a spreadsheet leaves one."""
    content = line.lstrip(' \t\r\n\xa0,;|"\x1a\ufeff')
    return not content or (content.startswith(COMMENT_MARKS) and not content.startswith("#N/A"))


def sniff(lines: Sequence[str]) -> Dialect:
    """Finds the dialect of a file that starts with `lines`."""
    if any("\0" in line for line in lines):
        raise InputError("holds binary data, not text")
    candidates = [line for line in lines if not is_blank(line)]
    dialect = _shape(candidates)
    is_row = [not is_blank(line) and _looks_like_row(dialect, line) for line in lines]
    start = is_row.index(True)
    rows = [dialect.cells(line) for line, wanted in zip(lines, is_row, strict=True) if wanted]
    numeric = tuple(place for place, cells in enumerate(zip(*rows, strict=True)) if _holds_numbers(cells))
    dialect = _with_decimal_mark(replace(dialect, numeric=numeric), [row[at] for row in rows for at in numeric])

    # pandas heads unnamed columns 0, 1, 2, which is no point.
    first = [cell for cell in rows[0] if cell]
    if first == [str(place) for place in range(len(first))] and len(rows) > 1 and "." in "".join(rows[1]):
        return replace(dialect, start=start + 1, header=start)
    return _with_preamble(replace(dialect, start=start), lines[:start])


def _holds_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * _count_numbers(present) > len(present)


def _count_numbers(cells: Sequence[str]) -> int:
    # Two marks of one kind and none of the other make a date, or several numbers under another delimiter.
    return sum(
        bool(_NUMBER.fullmatch(cell)) and (cell.count(".") + cell.count(",") < 2 or bool(_GROUPED.search(cell)))
        for cell in cells
    )


def _looks_like_row(dialect: Dialect, line: str) -> bool:
    cells = dialect.cells(line)
    numbers, missing = _count_numbers(cells), sum(cell.lower() in MISSING for cell in cells)
    return len(cells) == dialect.width and (numbers >= 3 or (numbers == 2 and missing == len(cells) - 2))


def _shape(lines: Sequence[str]) -> Dialect:
    """The delimiter and width that turn the most lines into rows of numbers."""
    probe = lines[-40:]
    best, best_score = None, (0, 0.0)
    for delimiter in _DELIMITERS:
        rows = [(len(cells), _count_numbers(cells)) for cells in map(Dialect(delimiter).cells, probe)]
        widths = Counter(width for width, numbers in rows if numbers >= 3)
        for width, votes in widths.most_common(1):
            # "1,5 2,5 3,5" has numbers between its commas too, but not only numbers.
            share = max(numbers for cells, numbers in rows if cells == width) / width
            score = (votes, 1.0 if delimiter in (";", "\t") else share)
            if score > best_score:
                best, best_score = Dialect(delimiter, width=width), score
    if best is None:
        example = f", as in {lines[-1].strip()[:60]!r}" if lines else ""
        raise InputError(f"has no points: its lines do not hold numbers for x, y and z{example}")
    return best


def _with_decimal_mark(dialect: Dialect, numbers: Sequence[str]) -> Dialect:
    grouped = next(filter(None, map(_GROUPED.search, numbers)), None)
    if grouped:
        return replace(dialect, grouping=grouped[1], decimal="," if grouped[1] == "." else ".")
    if space := re.search("[\xa0\u202f]", "".join(numbers)):
        dialect = replace(dialect, grouping=space[0])
    commas, points = (next((number for number in numbers if mark in number), None) for mark in ",.")
    if commas and points:
        raise InputError(f"its decimal mark is ambiguous: it has both {commas} and {points}; use one")
    if dialect.delimiter == "," and not commas and not points and dialect.width >= 6:
        padded = next((number for number in numbers[1::2] if re.match(r"0\d", number)), None)
        if padded:
            raise InputError(
                f"its columns are ambiguous: ,{padded} suggests that commas also mark decimals; "
                "save it with semicolons or decimal points"
            )
    return replace(dialect, decimal="," if commas or (not points and dialect.delimiter != ",") else ".")


def _header_cells(dialect: Dialect, line: str) -> list[str]:
    line = line.lstrip(" \ufeff#/%")
    cells = dialect.cells(line)
    if len(cells) != dialect.width:
        cells = re.findall(r"""[^\s,;|"']+""", UNIT.sub("", line))
    return [cell.strip("'") for cell in cells]


def _with_preamble(dialect: Dialect, lines: Sequence[str]) -> Dialect:
    """Finds the header and the count among the titles, units and comments above the rows."""
    for index, line in enumerate(lines):
        cells = _header_cells(dialect, line)
        names = canonical_names(cells)
        alone = line.strip(' \t\r\n,;"')
        if alone.isdecimal():
            dialect = replace(dialect, count=int(alone))
        elif not is_blank(line) and _is_broken_row(dialect, line):
            raise InputError(f"line {index + 1} is not a row of {dialect.width} columns: {line.strip()[:60]!r}")
        elif len(cells) == dialect.width and (has_xyz(names) or not has_xyz(dialect.names or ())):
            # With x, y and z unnamed, a comment is more likely a remark than a header.
            if has_xyz(names) or not is_blank(line):
                names = canonical_names(cells[place] for place in dialect.numeric)
                dialect = replace(dialect, header=index, names=tuple(names))
        elif len(cells) == len(dialect.numeric) and has_xyz(names):
            dialect = replace(dialect, header=index, names=tuple(names))  # Rows have names or end in a delimiter.
        elif has_xyz(names) and tuple(name for name in names if name in XYZ) != XYZ and dialect.header is None:
            raise InputError(
                f"its columns are ambiguous: line {index + 1} names {len(cells)} but the rows have "
                f"{dialect.width}; remove it and {COLUMNS_HINT}"
            )
    return dialect


def _is_broken_row(dialect: Dialect, line: str) -> bool:
    """A damaged first row must not pass for a title."""
    cells = [cell for cell in dialect.cells(line) if cell]
    numbers = _count_numbers(cells)
    return numbers >= 2 and 2 * numbers > len(cells)
