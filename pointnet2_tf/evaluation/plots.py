"""The pictures in a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pointnet2_tf.files import replacing

_MOST_NAMED_CLASSES, _MOST_NUMBERED_CLASSES = 80, 16


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def learning_curves(history: Sequence[dict[str, float]], path: Path) -> None:
    figure = Figure((10, 3.8), layout="constrained")
    loss, scores = figure.subplots(1, 2)
    curves = [
        (loss, "loss", "training"),
        (scores, "accuracy", "training accuracy"),
        (scores, "validation_accuracy", "validation accuracy"),
        (scores, "validation_mean_iou", "validation mean IoU"),
    ]
    for axes, key, label in curves:
        if rows := [(row["epoch"], row[key]) for row in history if key in row]:
            axes.plot(*zip(*rows, strict=True), marker="." if len(rows) <= 50 else None, label=label)
    for axes, title in ((loss, "Loss"), (scores, "Score")):
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    scores.yaxis.set_major_formatter(PercentFormatter(1))
    save(figure, path)


def confusion_matrix(counts: Sequence[Sequence[int]], class_names: Sequence[str], path: Path) -> None:
    """Each row is shaded by its share of a true class."""
    matrix, classes = np.array(counts), len(class_names)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    side = min(4.5 + 0.17 * classes, 16)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, shrink=0.7, format=PercentFormatter(1), label="share of the true class")
    axes.set(xlabel="predicted", ylabel="true")
    if classes <= _MOST_NAMED_CLASSES:
        text: dict[str, Any] = {"fontsize": 9, "parse_math": False}  # A name with dollar signs stays a name.
        axes.set_xticks(range(classes), class_names, rotation=90, **text)
        axes.set_yticks(range(classes), class_names, **text)
        for lines in (axes.hlines, axes.vlines):  # They lead the eye from a cell to its names.
            lines(np.arange(classes - 1) + 0.5, -0.5, classes - 0.5, color="0.85", linewidth=0.5)
    if classes <= _MOST_NUMBERED_CLASSES:
        for row, column in np.argwhere(matrix):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{matrix[row, column]:,}", ha="center", va="center", color=color, fontsize=8)
    save(figure, path)
