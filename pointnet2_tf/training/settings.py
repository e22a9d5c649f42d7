"""What the user asks of a training run."""

import dataclasses
import re
from collections.abc import Sequence

from pointnet2_tf.errors import InputError
from pointnet2_tf.inference.predictor import MAX_VOTES
from pointnet2_tf.models import architectures
from pointnet2_tf.models.network import policy
from pointnet2_tf.ops import arguments
from pointnet2_tf.training.recipes import RECIPES

ARCHITECTURES = {
    "cls": architectures.CLASSIFIERS,
    "part_seg": architectures.PART_SEGMENTERS,
    "sem_seg": architectures.SCENE_SEGMENTERS,
}
_LIMITS = {"num_point": 2**20, "batch_size": 2**16, "max_epoch": 10**6, "decay_step": 2**62, "num_gpus": 1024}
_ONLY_FOR = {
    "nonrigid": ["cls"],
    "fold": ["cls"],
    "cut_mix": ["cls"],
    "no_category": ["part_seg"],
    "block_size": ["sem_seg"],
    "ignore_label": ["sem_seg"],
    "keep_scale": ["cls", "part_seg"],
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The flags of `pointnet2 train`, under the same names. None leaves the choice to the recipe and the data."""

    task: str = "cls"
    data: str | None = None
    log_dir: str | None = None
    model: str | None = None
    model_path: str | None = None
    recipe: str = "modern"
    seed: int = 0

    num_point: int | None = None
    features: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    up_axis: str | None = None
    keep_scale: bool = False
    nonrigid: str | None = None
    fold: int | None = None
    ignore_label: Sequence[int] | None = None
    block_size: float | None = None
    validation: float = 0.0

    radii: Sequence[float] | None = None
    knn: int | None = None
    no_category: bool = False

    max_epoch: int | None = None
    batch_size: int | None = None
    optimizer: str = "adam"
    learning_rate: float | None = None
    weight_decay: float | None = None
    momentum: float | None = None
    decay_step: int | None = None
    decay_rate: float | None = None
    class_weights: str | None = None
    rotate: str | None = None
    mirror: bool = False
    cut_mix: bool = False
    input_dropout: float | None = None
    coarse: float = 0.0
    precision: str = "float32"

    num_votes: int = 1
    num_gpus: int = 1
    checkpoint_seconds: float = 30.0

    def __post_init__(self) -> None:
        arguments.choice("task", self.task, ARCHITECTURES)
        arguments.choice("recipe", self.recipe, RECIPES)
        arguments.choice("optimizer", self.optimizer, ("adam", "momentum", "muon"))
        policy(self.precision)
        arguments.choice("class_weights", self.class_weights or "none", ("none", "log", "balanced"))
        if self.model is not None:
            object.__setattr__(self, "model", _model_name(self.model))
            if self.model_path is None:
                arguments.choice("model", self.model, ARCHITECTURES[self.task])
        for name in ("data", "log_dir", "model_path"):
            if getattr(self, name) == "":  # As from an unset shell variable. It would mean the current folder.
                raise InputError(f"--{name} is empty")
        self._check_ranges()
        self._refuse_ignored()

    def _check_ranges(self) -> None:
        for name, limit in (_LIMITS | {"num_votes": MAX_VOTES, "knn": 2**16}).items():
            if getattr(self, name) is not None:
                arguments.count(name, getattr(self, name), limit)
        for name in ("learning_rate", "decay_rate", "block_size"):
            if getattr(self, name) is not None:
                arguments.positive(name, getattr(self, name))
        for radius in self.radii or ():
            arguments.positive("radius", radius)
        shares = ("momentum", "weight_decay", "input_dropout", "validation", "coarse")
        for name, end in (dict.fromkeys(shares, 1) | {"seed": 2**31}).items():
            if not 0 <= (value := getattr(self, name) or 0) < end:
                raise InputError(f"`{name}` must be at least 0 and below {end:,}. Received: {name}={value}")
        if not self.checkpoint_seconds >= 0:
            raise InputError(f"`checkpoint_seconds` must be at least 0. Received: {self.checkpoint_seconds}")
        if self.batch_size == 1 and self.task != "sem_seg":
            raise InputError("`batch_size` must be at least 2: batch norm learns nothing from one shape")

    def _refuse_ignored(self) -> None:
        def given(name: str) -> bool:
            return getattr(self, name) is not None and getattr(self, name) is not False

        rules = [
            (["decay_step", "decay_rate"], self.recipe == "paper", "with --recipe paper"),
            (["momentum"], self.optimizer == "momentum", "with --optimizer momentum"),
            (["fold"], self.nonrigid, "with --nonrigid"),
            (["features", "columns", "up_axis", "keep_scale"], not self.nonrigid, "without --nonrigid"),
            (["radii"], not self.knn, "without --knn"),
            (
                ["radii", "knn", "nonrigid", "no_category", "keep_scale"],
                not self.model_path,
                "without --model_path",
            ),
            *(([name], self.task in tasks, f"by {' and '.join(tasks)}") for name, tasks in _ONLY_FOR.items()),
        ]
        for names, used, condition in rules:
            for name in filter(given, names):
                if not used:
                    raise InputError(f"--{name} is used only {condition}")


def _model_name(name: str) -> str:
    """Also takes the authors' names, such as pointnet2_cls_msg."""
    if authors := re.fullmatch(r"pointnet2_(?:cls|part_seg|sem_seg)(?:_(ssg|msg))?(?:_one_hot)?", name):
        return authors[1] or "ssg"
    return "pointnet" if name == "pointnet_cls_basic" else name
