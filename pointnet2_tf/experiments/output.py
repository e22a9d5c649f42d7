"""The files that analyses write."""

import csv
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pointnet2_tf.files import replacing

log = logging.getLogger(__name__)

Row = dict[str, Any]


def write_csv(rows: Sequence[Row], path: Path) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows([rows[0], *(map(_not_a_formula, row.values()) for row in rows)])
    log.info("Wrote %s", path)


def write_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=figure.dpi)
    log.info("Wrote %s", path)


def add_legend(owner: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """A legend in which a name stays a name, whatever dollar signs and underscores it has."""
    legend = owner.legend(handles, [" "] * len(names), **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _not_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
