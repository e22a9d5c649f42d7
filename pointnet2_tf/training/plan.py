"""Turns settings and data into everything that a run needs."""

import dataclasses
import hashlib
import logging
import math
from typing import Any

import keras
import numpy as np

from pointnet2_tf import __version__, models
from pointnet2_tf.data import statistics
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.examples import Blocks, Examples, Shapes
from pointnet2_tf.data.labels import stratified_split
from pointnet2_tf.data.pipeline import BatchMaker
from pointnet2_tf.data.source import Source
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.models import Metadata, TrainedModel
from pointnet2_tf.models.architectures import Architecture
from pointnet2_tf.models.network import Network, policy
from pointnet2_tf.training import defaults, fine_tuning, preparation, recipes
from pointnet2_tf.training.recipes import RECIPES, Recipe
from pointnet2_tf.training.settings import Settings

log = logging.getLogger(__name__)

_PAPER_DIGIT_POINTS = 512
_FROM_DATASET = (
    "class_names",
    "features",
    "up_axis",
    "label_values",
    "ignored_values",
    "category_names",
    "category_parts",
)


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

    def is_coarse(self, step: int, start: int = 0) -> bool:
        return step - start < math.floor(self.settings.coarse * (self.steps - start))

    def build_network(self) -> Network:
        settings, metadata = self.settings, self.metadata
        keras.utils.set_random_seed(settings.seed)
        options = {"seed": settings.seed}
        if settings.precision != "float32":
            options["dtype"] = policy(settings.precision)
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
            categories = 0 if settings.no_category or len(metadata.category_names) < 2 else len(metadata.category_names)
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
            "label_smoothing": self.recipe.label_smoothing,
            "augmentation": dataclasses.asdict(self.batch_maker.augmentation),
            "architecture": self.architecture,
            "class_names": self.metadata.class_names,
            "split": {"test": self.dataset.made_split, "validation": self.validation.names},
        }


def make_plan(settings: Settings, replicas: int = 1) -> Plan:
    recipe = RECIPES[settings.recipe][settings.task]
    pretrained = fine_tuning.load_pretrained(settings)
    source = _source(settings, recipe, pretrained.metadata if pretrained else None)
    dataset, projection = source.load()
    log.info("%s", dataset.description)
    _check_trainable(dataset)
    if pretrained:
        fine_tuning.check_fits(pretrained, dataset)
    train, validation = _hold_out(dataset.train, settings)

    shrinking = defaults.shrinking(recipe, source.num_point, train)
    settings = defaults.with_defaults(settings, recipe, source, dataset, pretrained, shrinking)
    if settings.batch_size is None or settings.batch_size < replicas:
        raise InputError(f"--batch_size is {settings.batch_size}, too small to share among {replicas} devices")
    if settings.cut_mix and settings.batch_size < 2 * replicas:
        raise InputError(f"--cut_mix needs two shapes on each device: a --batch_size of at least {2 * replicas}")

    if settings.task == "sem_seg":
        up, paper = axis_index(dataset.up_axis), settings.recipe == "paper"
        examples: Examples = Blocks(train, source.num_point, settings.block_size or 0, up, paper)
        per_epoch = len(train) if paper else math.ceil(np.ceil(train.sizes / source.num_point).sum())
        log.info("Blocks are %g wide, with up to %d points", settings.block_size, source.num_point)
    else:
        examples, per_epoch = Shapes(train, source.num_point), len(train)
    steps_per_epoch = math.ceil(per_epoch / settings.batch_size)
    epochs = settings.max_epoch or defaults.epochs(recipe, per_epoch, steps_per_epoch)
    settings = dataclasses.replace(settings, max_epoch=epochs)

    metadata = Metadata(
        **{name: getattr(dataset, name) for name in _FROM_DATASET},
        **{name: getattr(settings, name) for name in ("task", "num_point", "rotate", "block_size")},
        normalization=preparation.normalization(settings, source, dataset, pretrained),
        majority_vote=settings.recipe == "paper",
        digits=source.is_digits,
        padded_digits=source.padded_digits,
        nonrigid=source.nonrigid,
        projection=projection,
    )
    architecture = pretrained.network.architecture if pretrained else preparation.architecture(settings, shrinking)
    if settings.coarse and not architecture["levels"]:
        raise InputError(f"--coarse is not used by {settings.model}, which has no neighbourhoods")
    return Plan(
        settings,
        recipe,
        dataset,
        validation,
        metadata,
        architecture,
        BatchMaker(
            examples,
            settings.batch_size or 0,
            metadata.normalization,
            preparation.augmentation(settings, recipe, metadata, len(train)),
            cut_mix=settings.cut_mix,
        ),
        statistics.class_weights(train, len(dataset.class_names), settings.class_weights or "none"),
        steps_per_epoch,
        pretrained,
    )


def _source(settings: Settings, recipe: Recipe, before: Metadata | None) -> Source:
    fields = ("features", "up_axis", "columns", "ignore_label", "nonrigid", "fold", "seed")
    source = Source(
        settings.task,
        settings.data,
        settings.num_point or (before.num_point if before else recipe.num_point),
        **{name: getattr(settings, name) for name in fields},
    )
    if source.is_digits or (before and before.nonrigid):
        for name in ("features", "up_axis", "columns", "keep_scale"):
            if getattr(settings, name):
                raise InputError(f"--{name} is not used for {'digits' if source.is_digits else 'non-rigid shapes'}")
    if before:
        return dataclasses.replace(
            source,
            features=before.features if settings.features is None else settings.features,
            model_up_axis=before.up_axis,
            nonrigid=before.nonrigid,
            projection=before.projection,
            padded_digits=before.padded_digits,
        )
    if source.is_digits and settings.recipe == "paper":
        return dataclasses.replace(source, num_point=settings.num_point or _PAPER_DIGIT_POINTS, padded_digits=True)
    return source


def _hold_out(clouds: Clouds, settings: Settings) -> tuple[Clouds, Clouds]:
    kept, held_out = stratified_split(clouds.labels, settings.validation, settings.seed)
    if settings.validation and not len(held_out):
        raise InputError(f"--validation needs more than the {len(clouds)} training files that the data has")
    return clouds.select(kept), clouds.select(held_out)


def _check_trainable(dataset: Dataset) -> None:
    if not len(dataset.train):
        raise InputError("The data has no training split")
    if len(dataset.class_names) < 2:
        raise InputError(f"Training needs at least two classes, and the data has only {dataset.class_names[0]!r}")
