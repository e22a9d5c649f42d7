"""Figure 4: how accuracy falls as points are dropped at test time."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pointnet2_tf.errors import InputError
from pointnet2_tf.evaluation import score
from pointnet2_tf.experiments.output import Row, add_legend, write_figure
from pointnet2_tf.experiments.subject import Subject
from pointnet2_tf.inference import Predictor
from pointnet2_tf.models import TrainedModel
from pointnet2_tf.ops import arguments

_SHARES = (1, 3 / 4, 1 / 2, 1 / 4, 1 / 8)


def measure(subjects: Sequence[Subject], counts: Sequence[int] | None = None) -> list[Row]:
    """A row for each classifier and count. The points that are kept are a pseudo-random subset."""
    available = min(int(subject.clouds.sizes.max()) for subject in subjects)
    if not counts:
        most = min(available, *(subject.model.metadata.num_point for subject in subjects))
        counts = [max(round(most * share), 1) for share in _SHARES]
    counts = sorted({arguments.count("counts", count) for count in counts}, reverse=True)
    if counts[0] > available:
        raise InputError(f"--counts asks for {counts[0]:,} points, but no test cloud has over {available:,}")
    rows = []
    for subject, count in itertools.product(subjects, counts):
        metadata = dataclasses.replace(subject.model.metadata, num_point=count)
        scores = score(Predictor(TrainedModel(subject.model.network, metadata)), subject.clouds)
        kept = {name: scores[name] for name in ("clouds", "accuracy", "mean_class_accuracy")}
        rows.append({"model": subject.name, "points": count} | kept)
    return rows


def draw(rows: Sequence[Row], path: Path) -> None:
    figure = Figure((7, 4.5), 110, layout="constrained")
    axes = figure.subplots()
    names = list(dict.fromkeys(row["model"] for row in rows))
    for name, marker in zip(names, itertools.cycle("os^Dv")):
        curve = [(row["points"], row["accuracy"]) for row in rows if row["model"] == name]
        axes.plot(*zip(*curve, strict=True), marker=marker, clip_on=False)
    axes.set(xlabel="points at test time", ylabel="accuracy", xticks=sorted({row["points"] for row in rows}))
    axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1))
    axes.invert_xaxis()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    add_legend(axes, axes.lines, names)
    write_figure(figure, path)
