"""Checks that a trained model can be trained further on the data."""

from pointnet2_tf import models
from pointnet2_tf.data.clouds import Dataset
from pointnet2_tf.errors import InputError
from pointnet2_tf.models import TrainedModel
from pointnet2_tf.training.settings import Settings


def load_pretrained(settings: Settings) -> TrainedModel | None:
    if settings.model_path is None:
        return None
    model = models.load(settings.model_path)
    if model.metadata.task != settings.task:
        raise InputError(f"{settings.model_path} is a {model.metadata.task} model, not one for {settings.task}")
    if settings.model not in (None, model.network.architecture.get("name")):
        raise InputError(f"--model is {settings.model}, but {settings.model_path} is another network")
    return model


def check_fits(pretrained: TrainedModel, dataset: Dataset) -> None:
    before = pretrained.metadata
    if (before.features, pretrained.network.input_width) != (dataset.features, dataset.train.width):
        raise InputError(
            f"The model takes {pretrained.network.input_width} columns with the features {list(before.features)}, "
            f"and the data has {dataset.train.width} with {list(dataset.features)}"
        )
    if getattr(pretrained.network, "num_categories", 0) and before.category_names != dataset.category_names:
        raise InputError("The model has other categories as its input. Start from one trained with --no_category")
