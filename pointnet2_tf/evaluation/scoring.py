"""Scores a trained model on labelled data."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.labels import relabel
from pointnet2_tf.data.source import Source
from pointnet2_tf.errors import InputError
from pointnet2_tf.evaluation import metrics
from pointnet2_tf.geometry.blocks import PAPER_BLOCK_SIZE
from pointnet2_tf.inference import Predictor, label_scene
from pointnet2_tf.models import Metadata
from pointnet2_tf.progress import bar

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class MadeSplit:
    """The test split that a run made of data that had none."""

    fingerprint: str
    names: Sequence[str]
    seed: int
    fold: int | None


def load_test_split(
    metadata: Metadata,
    data: str | Path | None,
    *,
    up_axis: str | None = None,
    columns: Sequence[str] | None = None,
    made_split: MadeSplit | None = None,
) -> Clouds:
    """The test split of `data` as a model reads and numbers it, or all of it if it has no split.

    If it is the data of `made_split`, that split holds.
    """
    source = Source(
        metadata.task,
        data,
        metadata.num_point,
        metadata.features,
        up_axis,
        metadata.up_axis,
        columns,
        metadata.ignored_values,
        metadata.nonrigid,
        metadata.projection,
        padded_digits=metadata.padded_digits,
    )
    if metadata.digits != source.is_digits:
        raise InputError(f"The model is {'' if metadata.digits else 'not '}for digits, unlike {data or 'the data'}")
    dataset = source.load(["test"], make_split=False)[0]
    if made_split:
        dataset = _with_split(dataset, source, made_split)
    log.info("%s", dataset.description)
    if not len(dataset.test):
        raise InputError(f"{data} has nothing to test on")
    names = {name: getattr(metadata, name) for name in ("label_values", "category_names", "category_parts")}
    return relabel(dataset, metadata.class_names, **names).test


def _with_split(dataset: Dataset, source: Source, split: MadeSplit) -> Dataset:
    if dataset.fingerprint != split.fingerprint:
        return dataset
    held_out = np.isin(dataset.test.names, split.names)
    if held_out.sum() < len(split.names):  # A sole scene was cut in two.
        return dataclasses.replace(source, seed=split.seed, fold=split.fold).load(["test"])[0]
    description = f"{dataset.description}; scoring the {held_out.sum():,} that training held out"
    return dataclasses.replace(dataset, test=dataset.test.select(held_out), description=description)


def score(predictor: Predictor, clouds: Clouds) -> dict[str, Any]:
    """`accuracy`, `mean_class_accuracy`, for segmentation `mean_iou`, and the details behind them."""
    metadata = predictor.model.metadata
    scorer = {"cls": _score_shapes, "part_seg": _score_parts, "sem_seg": _score_scenes}[metadata.task]
    matrix, more = scorer(predictor, clouds)
    scores = metrics.accuracies(matrix, metadata.class_names) | more
    return scores | {
        "clouds": len(clouds),
        "num_votes": predictor.num_votes,
        "confusion_matrix": matrix.tolist(),
    }


def _score_shapes(predictor: Predictor, clouds: Clouds) -> tuple[np.ndarray, dict[str, Any]]:
    answers = bar(predictor.probabilities(clouds), total=len(clouds), desc="Scoring", unit="shape")
    predicted = np.array([probabilities.argmax() for probabilities in answers])
    return metrics.confusion_matrix(clouds.labels, predicted, len(predictor.model.class_names)), {}


def _score_parts(predictor: Predictor, clouds: Clouds) -> tuple[np.ndarray, dict[str, Any]]:
    metadata, classes = predictor.model.metadata, len(predictor.model.class_names)
    total, ious = np.zeros((classes, classes), np.int64), collections.defaultdict(list)
    answers = bar(predictor.probabilities(clouds, clouds.labels), total=len(clouds), desc="Scoring", unit="shape")
    for index, probabilities in enumerate(answers):
        matrix = metrics.confusion_matrix(_truth(clouds, index), probabilities.argmax(axis=1), classes)
        category = clouds.labels[index]
        ious[category].append(metrics.shape_iou(matrix, metadata.category_parts[category]))
        total += matrix
    per_category = {metadata.category_names[category]: metrics.mean(ious[category]) for category in sorted(ious)}
    return total, {
        "mean_iou": metrics.mean([iou for shapes in ious.values() for iou in shapes]),
        "mean_category_iou": metrics.mean(list(per_category.values())),
        "category_iou": per_category,
    }


def _score_scenes(predictor: Predictor, clouds: Clouds) -> tuple[np.ndarray, dict[str, Any]]:
    metadata, classes = predictor.model.metadata, len(predictor.model.class_names)
    voxel_size = metrics.PAPER_VOXEL_SIZE * (metadata.block_size or 0) / PAPER_BLOCK_SIZE
    by_point, by_voxel = np.zeros((2, classes, classes), np.int64)
    for index, scene in enumerate(bar(clouds, desc="Scoring", unit="scene")):
        truth, predicted = _truth(clouds, index), label_scene(predictor, scene)
        by_point += metrics.confusion_matrix(truth, predicted, classes)
        if (scored := truth >= 0).any():
            truth, predicted = metrics.voxel_majorities(scene[scored, :3], voxel_size, truth[scored], predicted[scored])
            by_voxel += metrics.confusion_matrix(truth, predicted, classes)
    ious = metrics.class_ious(by_point, metadata.class_names)
    return by_point, {
        "mean_iou": metrics.mean(list(ious.values())),
        "class_iou": ious,
        "voxel_accuracy": metrics.accuracies(by_voxel, metadata.class_names)["accuracy"],
        "voxel_size": voxel_size,
    }


def _truth(clouds: Clouds, index: int) -> np.ndarray:
    labels = clouds.point_labels(index)
    if labels is None:
        raise InputError("Scoring a segmenter needs a label for each point")
    return labels
