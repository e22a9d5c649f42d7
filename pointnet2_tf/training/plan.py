"""Turns settings and data into everything that a run needs. Defaults follow from the recipe and the data."""

import copy
import dataclasses
import hashlib
import logging
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np

from pointnet2_tf import __version__, models
from pointnet2_tf.data import statistics
from pointnet2_tf.data.augmentation import Augmentation
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.examples import Blocks, Examples, Shapes
from pointnet2_tf.data.intrinsic import MODES
from pointnet2_tf.data.labels import stratified_split
from pointnet2_tf.data.pipeline import BatchMaker
from pointnet2_tf.data.source import Source
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.geometry.blocks import PAPER_BLOCK_SIZE, suggest_block_size
from pointnet2_tf.models import Metadata, Normalization, TrainedModel
from pointnet2_tf.models.architectures import Architecture
from pointnet2_tf.models.network import Network
from pointnet2_tf.training import recipes
from pointnet2_tf.training.recipes import RECIPES, Recipe
from pointnet2_tf.training.settings import ARCHITECTURES, Settings

log = logging.getLogger(__name__)

_PAPER_DIGIT_POINTS = 512
_MOST_SHRINKING = 8
# A batch grows only if an epoch still has many steps.
_EXAMPLES_PER_BATCH_STEP = 1000


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: Any  # `Settings` with every default filled in
    recipe: Recipe
    dataset: Dataset
    validation: Clouds
    metadata: Metadata
    architecture: Architecture
    batch_maker: BatchMaker
    class_weights: np.ndarray
    steps_per_epoch: int
    pretrained: TrainedModel | None

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.settings.max_epoch

    def schedule(self, step: int, start: int = 0) -> tuple[float, float]:
        """The learning rate and batch-norm momentum at `step`. A cosine runs from the step `start` to the end."""
        settings = self.settings
        if settings.decay_step is None:
            return recipes.cosine(step - start, self.steps - start, settings.learning_rate)
        examples = step * settings.batch_size
        return recipes.staircase(examples, settings.learning_rate, settings.decay_step, settings.decay_rate)

    def build_network(self) -> Network:
        settings, metadata = self.settings, self.metadata
        keras.utils.set_random_seed(settings.seed)
        options = {"seed": settings.seed}
        classes = len(metadata.class_names)
        if self.pretrained:
            before = self.pretrained.metadata
            if (before.class_names, before.label_values) != (metadata.class_names, metadata.label_values):
                options["num_classes"] = classes
            return self.pretrained.network.copy(**options)
        options["dimensions"] = metadata.normalization.dimensions
        if settings.task == "cls":
            network: Network = models.Classifier(self.architecture, classes, **options)
        else:
            categories = (
                0
                if settings.no_category or len(metadata.category_names) < 2
                else len(metadata.category_names)
            )
            network = models.Segmenter(self.architecture, classes, categories, **options)
        network.build((None, None, self.dataset.train.width))
        return network

    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        weights = hashlib.sha256()
        for weight in self.pretrained.get_weights() if self.pretrained else ():
            weights.update(weight.tobytes())
        return {
            "version": __version__,
            "settings": dataclasses.asdict(self.settings),
            "inputs": {
                "data": self.dataset.fingerprint,
                "starting weights": self.pretrained and weights.hexdigest(),
            },
            "steps": self.steps,
            "weight_decay": self.recipe.weight_decay,
            "label_smoothing": self.recipe.label_smoothing,
            "augmentation": dataclasses.asdict(self.batch_maker.augmentation),
            "architecture": self.architecture,
            "class_names": self.metadata.class_names,
            "split": {"test": self.dataset.made_split, "validation": self.validation.names},
        }


def make_plan(settings: Settings, replicas: int = 1) -> Plan:
    recipe = RECIPES[settings.recipe][settings.task]
    pretrained = _pretrained(settings)
    source = _source(settings, recipe, pretrained.metadata if pretrained else None)
    dataset, projection = source.load()
    log.info("%s", dataset.description)
    _check_trainable(dataset, pretrained)
    train, validation = _hold_out(dataset.train, settings)

    # Clouds of a few dozen points need few centroids, and fill the machine only in large batches.
    shrinking = 1
    ratio = source.num_point / np.median(train.sizes)
    if recipe.fits_small_clouds and ratio >= 4:
        shrinking = min(2 ** int(math.log2(ratio)), _MOST_SHRINKING)
    settings = _with_defaults(settings, recipe, source, dataset, pretrained, shrinking)
    if settings.batch_size is None or settings.batch_size < replicas:
        raise InputError(
            f"--batch_size is {settings.batch_size}, too small to share among {replicas} devices"
        )

    if settings.task == "sem_seg":
        up, paper = axis_index(dataset.up_axis), settings.recipe == "paper"
        examples: Examples = Blocks(train, source.num_point, settings.block_size or 0, up, paper)
        per_epoch = len(train) if paper else math.ceil(np.ceil(train.sizes / source.num_point).sum())
        log.info("Blocks are %g wide, with up to %d points", settings.block_size, source.num_point)
    else:
        examples, per_epoch = Shapes(train, source.num_point), len(train)
    steps_per_epoch = math.ceil(per_epoch / settings.batch_size)
    epochs = max(
        min(recipe.max_epoch, recipe.most_examples / per_epoch), recipe.least_steps / steps_per_epoch
    )
    settings = dataclasses.replace(settings, max_epoch=settings.max_epoch or math.ceil(epochs))

    of_data = (
        "class_names",
        "features",
        "up_axis",
        "label_values",
        "ignored_values",
        "category_names",
        "category_parts",
    )
    metadata = Metadata(
        **{name: getattr(dataset, name) for name in of_data},
        **{name: getattr(settings, name) for name in ("task", "num_point", "rotate", "block_size")},
        normalization=_normalization(settings, source, dataset, pretrained),
        majority_vote=settings.recipe == "paper",
        digits=source.is_digits,
        padded_digits=source.padded_digits,
        nonrigid=source.nonrigid,
        projection=projection,
    )
    return Plan(
        settings,
        recipe,
        dataset,
        validation,
        metadata,
        pretrained.network.architecture if pretrained else _architecture(settings, shrinking),
        BatchMaker(
            examples,
            settings.batch_size or 0,
            metadata.normalization,
            _augmentation(settings, recipe, metadata),
        ),
        statistics.class_weights(train, len(dataset.class_names), settings.class_weights or "none"),
        steps_per_epoch,
        pretrained,
    )


def _pretrained(settings: Settings) -> TrainedModel | None:
    if settings.model_path is None:
        return None
    model = models.load(settings.model_path)
    if model.metadata.task != settings.task:
        raise InputError(
            f"{settings.model_path} is a {model.metadata.task} model, not one for {settings.task}"
        )
    if settings.model not in (None, model.network.architecture.get("name")):
        raise InputError(f"--model is {settings.model}, but {settings.model_path} is another network")
    return model


def _source(settings: Settings, recipe: Recipe, before: Metadata | None) -> Source:
    fields = ("features", "up_axis", "columns", "ignore_label", "nonrigid", "fold", "seed")
    source = Source(
        settings.task,
        settings.data,
        settings.num_point or (before.num_point if before else recipe.num_point),
        **{name: getattr(settings, name) for name in fields},
    )
    if before:
        return dataclasses.replace(
            source,
            features=before.features if settings.features is None else settings.features,
            model_up_axis=before.up_axis,
            nonrigid=before.nonrigid,
            projection=before.projection,
            padded_digits=before.padded_digits,
        )
    if source.is_digits and (settings.features or settings.up_axis or settings.columns):
        raise InputError(
            "Digits have two coordinates and no features: leave out the flags that describe columns"
        )
    if source.is_digits and settings.recipe == "paper":
        return dataclasses.replace(
            source, num_point=settings.num_point or _PAPER_DIGIT_POINTS, padded_digits=True
        )
    return source


def _check_trainable(dataset: Dataset, pretrained: TrainedModel | None) -> None:
    if not len(dataset.train):
        raise InputError("The data has no training split")
    if len(dataset.class_names) < 2:
        raise InputError(
            f"Training needs at least two classes, and the data has only {dataset.class_names[0]!r}"
        )
    if pretrained is None:
        return
    before = pretrained.metadata
    if (before.features, pretrained.network.input_width) != (dataset.features, dataset.train.width):
        raise InputError(
            f"The model takes {pretrained.network.input_width} columns with the features {list(before.features)}, "
            f"and the data has {dataset.train.width} with {list(dataset.features)}"
        )
    if getattr(pretrained.network, "num_categories", 0) and before.category_names != dataset.category_names:
        raise InputError(
            "The model has other categories as its input. Start from one trained with --no_category"
        )


def _hold_out(clouds: Clouds, settings: Settings) -> tuple[Clouds, Clouds]:
    kept, held_out = stratified_split(clouds.labels, settings.validation, settings.seed)
    if settings.validation and not len(held_out):
        raise InputError(f"--validation needs more than the {len(clouds)} training files that the data has")
    return clouds.select(kept), clouds.select(held_out)


def _with_defaults(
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
        None if settings.fold is None else f"fold{settings.fold}",
    ]
    defaults = {
        "model": model,
        "log_dir": str(Path("runs", "_".join(filter(None, name)))),
        "num_point": source.num_point,
        "batch_size": recipe.batch_size
        * max(min(shrinking, len(dataset.train) // _EXAMPLES_PER_BATCH_STEP), 1),
        "rotate": rotate,
        "input_dropout": recipes.INPUT_DROPOUT if model in ("msg", "mrg") else 0.0,
        "momentum": 0.9 if settings.optimizer == "momentum" else None,
        **{
            name: getattr(recipe, name)
            for name in ("learning_rate", "decay_step", "decay_rate", "class_weights")
        },
    }
    if settings.task == "sem_seg" and settings.block_size is None:
        defaults["block_size"] = PAPER_BLOCK_SIZE
        if settings.recipe != "paper":
            scenes = list(dataset.train)
            defaults["block_size"] = suggest_block_size(scenes, source.num_point, axis_index(dataset.up_axis))
    if settings.data and Path(settings.data).exists():  # So that `evaluate` finds it from any folder.
        settings = dataclasses.replace(settings, data=str(Path(settings.data).resolve()))
    return dataclasses.replace(
        settings, **{k: v for k, v in defaults.items() if getattr(settings, k) is None}
    )


def _normalization(
    settings: Settings, source: Source, dataset: Dataset, pretrained: TrainedModel | None
) -> Normalization:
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


def _augmentation(settings: Settings, recipe: Recipe, metadata: Metadata) -> Augmentation:
    changes: dict[str, Any] = {"rotate": settings.rotate, "input_dropout": settings.input_dropout}
    if metadata.digits:
        changes["tilt"] = recipe.digit_tilt
    elif settings.task != "sem_seg" and metadata.normalization.scale:
        changes["scale"] = (1, 1)  # Size tells these classes apart.
    if metadata.normalization.dimensions > 3 and settings.rotate != "none":
        raise InputError("--rotate does not apply to the geodesic embedding, which no pose changes")
    return dataclasses.replace(recipe.augmentation, up_axis=metadata.up_axis, **changes)


def _architecture(settings: Settings, shrinking: int) -> Architecture:
    table = copy.deepcopy(ARCHITECTURES[settings.task][settings.model or ""]) | {"name": settings.model}
    levels = table["levels"]
    if settings.nonrigid and MODES[settings.nonrigid].features:
        table["use_xyz"] = False
    if settings.radii and len(settings.radii) != len(levels):
        raise InputError(
            f"--radii needs one for each of the {len(levels)} levels. Received: {list(settings.radii)}"
        )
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
