"""Chooses the settings that the user left open, from the recipe and the data."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.source import Source
from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.geometry.blocks import PAPER_BLOCK_SIZE, suggest_block_size
from pointnet2_tf.models import TrainedModel
from pointnet2_tf.training import recipes
from pointnet2_tf.training.recipes import Recipe
from pointnet2_tf.training.settings import Settings

_FROM_RECIPE = ("learning_rate", "weight_decay", "decay_step", "decay_rate", "class_weights")
_MOST_SHRINKING = 8
# A batch grows only if an epoch still has many steps.
_EXAMPLES_PER_BATCH_STEP = 1000


def shrinking(recipe: Recipe, num_point: int, clouds: Clouds) -> int:
    """By how much to cut the centroids and grow the batch: clouds of a few dozen points need both."""
    # The tables are for the recipe's number of points. Asking for more than the clouds hold makes them no smaller.
    ratio = min(num_point, recipe.num_point) / np.median(clouds.sizes)
    return min(2 ** int(math.log2(ratio)), _MOST_SHRINKING) if recipe.fits_small_clouds and ratio >= 4 else 1


def epochs(recipe: Recipe, examples_per_epoch: int, steps_per_epoch: int) -> int:
    affordable = min(recipe.max_epoch, recipe.most_examples / examples_per_epoch)
    return math.ceil(max(affordable, recipe.least_steps / steps_per_epoch))


def with_defaults(
    settings: Settings,
    recipe: Recipe,
    source: Source,
    dataset: Dataset,
    pretrained: TrainedModel | None,
    shrinking: int,
) -> Settings:
    """Fills in all but `max_epoch`."""
    model = settings.model or (pretrained.network.architecture.get("name") if pretrained else None) or "ssg"
    rotate = "none" if source.is_digits else recipe.augmentation.rotate
    if source.nonrigid:
        rotate = "any" if source.nonrigid == "xyz" else "none"  # Intrinsic features do not turn.
    data_name = Path(settings.data).resolve().name.split(".")[0] if settings.data else "generated"
    name = [
        settings.task,
        model,
        data_name,
        settings.nonrigid,
        pretrained and "tuned",
        None if settings.fold is None else f"fold{settings.fold}",
    ]
    chosen = {
        "model": model,
        "log_dir": str(Path("runs", "_".join(filter(None, name)))),
        "num_point": source.num_point,
        "batch_size": recipe.batch_size * max(min(shrinking, len(dataset.train) // _EXAMPLES_PER_BATCH_STEP), 1),
        "rotate": rotate,
        "input_dropout": recipes.INPUT_DROPOUT if model in ("msg", "mrg") else 0.0,
        "momentum": 0.9 if settings.optimizer == "momentum" else None,
        **{name: getattr(recipe, name) for name in _FROM_RECIPE},
    }
    if settings.task == "sem_seg" and settings.block_size is None:
        chosen["block_size"] = PAPER_BLOCK_SIZE
        if settings.recipe != "paper":
            scenes = list(dataset.train)
            chosen["block_size"] = suggest_block_size(scenes, source.num_point, axis_index(dataset.up_axis))
    if settings.data and Path(settings.data).exists():  # So that `evaluate` finds it from any folder.
        settings = dataclasses.replace(settings, data=str(Path(settings.data).resolve()))
    return dataclasses.replace(settings, **{k: v for k, v in chosen.items() if getattr(settings, k) is None})
