"""Figure 5: a scene model on whole scenes, and on scans whose density falls with distance."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.errors import InputError
from pointnet2_tf.evaluation import score
from pointnet2_tf.experiments.output import Row, write_figure
from pointnet2_tf.experiments.subject import Subject
from pointnet2_tf.geometry.axes import turn
from pointnet2_tf.geometry.virtual_scan import CAMERA_HEIGHT, virtual_scans
from pointnet2_tf.inference import Predictor
from pointnet2_tf.ops import arguments

_SAMPLINGS = ("whole scenes", "virtual scans")


def measure(subjects: Sequence[Subject], camera_height: float = CAMERA_HEIGHT) -> list[Row]:
    """Two rows for each model."""
    arguments.positive("camera_height", camera_height)
    rows = []
    for subject in subjects:
        scans = scans_of(subject.clouds, subject.model.metadata.up_axis, camera_height)
        predictor = Predictor(subject.model)
        for sampling, clouds in zip(_SAMPLINGS, (subject.clouds, scans), strict=True):
            scores = score(predictor, clouds)
            rows.append(
                {"model": subject.name, "sampling": sampling, "clouds": len(clouds)}
                | {"points": int(clouds.sizes.sum())}
                | {name: scores[name] for name in ("voxel_accuracy", "accuracy", "mean_iou")}
            )
    return rows


def scans_of(scenes: Clouds, up_axis: str, camera_height: float) -> Clouds:
    """Up to eight scans of each scene. Their points keep their features and labels."""
    assert scenes.row_labels is not None
    scans = {
        f"{scenes.names[index]}:scan{number}": scenes.starts[index] + seen
        for index, scene in enumerate(scenes)
        for number, seen in enumerate(virtual_scans(turn(scene[:, :3], up_axis, "z"), 2, camera_height))
    }
    if not scans:
        raise InputError(f"A camera at a height of {camera_height:g} sees nothing: change --camera_height")
    rows, sizes = np.concatenate(list(scans.values())), np.array([len(seen) for seen in scans.values()])
    labels = np.zeros(len(scans), np.int32)
    return Clouds(scenes.rows[rows], sizes.cumsum() - sizes, sizes, labels, (*scans,), scenes.row_labels[rows])


def draw(rows: Sequence[Row], path: Path) -> None:
    names = list(dict.fromkeys(row["model"] for row in rows))
    figure = Figure((8, 1.4 + 0.8 * len(names)), 110, layout="constrained")
    axes, places = figure.subplots(), np.arange(len(names))
    for sampling, shift in zip(_SAMPLINGS, (-0.2, 0.2), strict=True):
        scores = [row["voxel_accuracy"] for row in rows if row["sampling"] == sampling]
        axes.bar_label(axes.barh(places + shift, scores, 0.38, label=sampling), fmt="{:.1%}", padding=3)
    axes.set(xlabel="voxel accuracy", xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(places, names, parse_math=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    write_figure(figure, path)
