"""Prints rows as aligned columns."""

from collections.abc import Mapping, Sequence
from typing import Any

# A column whose name ends like this holds fractions.
_SHARES = ("accuracy", "accuracy_std", "iou", "full", "nearly_empty")


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    columns = []
    for name, first in rows[0].items():
        cells = [name.replace("_", " "), *(_cell(name, row[name]) for row in rows)]
        align = str.ljust if isinstance(first, str) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _cell(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2%}" if name.endswith(_SHARES) else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else value
