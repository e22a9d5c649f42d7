"""Fits the normalisation, the augmentation and the architecture table to the settings and the data."""

import copy
import dataclasses
from typing import Any

from pointnet2_tf.data import statistics
from pointnet2_tf.data.augmentation import Augmentation
from pointnet2_tf.data.clouds import Dataset
from pointnet2_tf.data.intrinsic import MODES
from pointnet2_tf.data.source import Source
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.blocks import PAPER_BLOCK_SIZE
from pointnet2_tf.models import Metadata, Normalization, TrainedModel
from pointnet2_tf.models.architectures import Architecture
from pointnet2_tf.training.recipes import SCARCE, Recipe
from pointnet2_tf.training.settings import ARCHITECTURES, Settings


def normalization(
    settings: Settings, source: Source, dataset: Dataset, pretrained: TrainedModel | None
) -> Normalization:
    scale: float | None
    if settings.block_size:
        # The table's radii are for the paper's blocks.
        scale = settings.block_size / PAPER_BLOCK_SIZE
    else:
        scale = statistics.typical_radius(dataset.train) if settings.keep_scale else None
    if pretrained:
        before = pretrained.metadata.normalization
        return dataclasses.replace(before, scale=scale or before.scale)
    if source.is_digits:
        return Normalization(2, center=False, scale=1.0)
    if source.nonrigid:
        return Normalization(MODES[source.nonrigid].dimensions)
    normals = statistics.normal_column(dataset.features)
    return Normalization(3, True, scale, *statistics.feature_scaling(dataset.train, normals), normals)


def augmentation(settings: Settings, recipe: Recipe, metadata: Metadata, clouds: int) -> Augmentation:
    changes: dict[str, Any] = {name: getattr(settings, name) for name in ("rotate", "mirror", "input_dropout")}
    if metadata.digits:
        changes["tilt"] = recipe.digit_tilt
    elif settings.task != "sem_seg" and metadata.normalization.scale:
        changes["scale"] = (1, 1)  # Size tells these classes apart.
    elif recipe.scarce_scale and clouds < SCARCE:
        changes["scale"] = recipe.scarce_scale
    if metadata.normalization.dimensions > 3 and settings.rotate != "none":
        raise InputError("--rotate does not apply to the geodesic embedding, which no pose changes")
    if settings.mirror and metadata.nonrigid and MODES[metadata.nonrigid].features:
        raise InputError("--mirror does not apply to intrinsic features, which no reflection changes")
    return dataclasses.replace(recipe.augmentation, up_axis=metadata.up_axis, **changes)


def architecture(settings: Settings, shrinking: int) -> Architecture:
    table: Architecture = copy.deepcopy(ARCHITECTURES[settings.task][settings.model or ""]) | {"name": settings.model}
    levels = table["levels"]
    if settings.nonrigid and MODES[settings.nonrigid].features:
        table["use_xyz"] = False
    if settings.radii and not levels:
        raise InputError(f"--radii is not used by {settings.model}, which has no neighbourhoods")
    if settings.radii and len(settings.radii) != len(levels):
        raise InputError(f"--radii needs one for each of the {len(levels)} levels. Received: {list(settings.radii)}")
    if settings.knn and (not levels or any("radii" in level for level in levels)):
        raise InputError(f"--knn needs a network with one scale at each level, which {settings.model} is not")
    unit = settings.block_size / PAPER_BLOCK_SIZE if settings.block_size else 1
    for i, level in enumerate(levels):
        level["npoint"] //= shrinking
        if settings.knn:
            level |= {"knn": True, "nsample": settings.knn}
        elif settings.radii and "radii" in level:
            # The given radius is the middle scale's, and the others keep their ratios to it.
            factor = settings.radii[i] / unit / level["radii"][len(level["radii"]) // 2]
            level["radii"] = [radius * factor for radius in level["radii"]]
        elif settings.radii:
            level["radius"] = settings.radii[i] / unit
    return table
