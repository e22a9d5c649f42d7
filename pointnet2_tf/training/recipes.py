"""The two training recipes, as data."""

import dataclasses
import math
from typing import Any

from pointnet2_tf.data.augmentation import UNCHANGED, Augmentation


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Defaults for one task. A field that shares its name with a setting gives that setting's default.

    Attributes:
        decay_step: The examples between steps of the schedule. If None, the schedule is a cosine.
        least_steps, most_examples: Move the default `max_epoch` for very small and very large data sets.
        fits_small_clouds: Whether clouds under a quarter of `num_point` get fewer centroids and larger batches.
        scarce_scale: A wider range of scaling, for a training set of fewer than `SCARCE` shapes.
        digit_tilt: The deviation, in radians, of a digit's small turn in its plane.
    """

    augmentation: Augmentation
    num_point: int
    batch_size: int
    max_epoch: int
    learning_rate: float
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    class_weights: str = "none"
    decay_step: int | None = None
    decay_rate: float | None = None
    least_steps: int = 0
    most_examples: float = math.inf
    fits_small_clouds: bool = False
    digit_tilt: float = 0.0
    scarce_scale: tuple[float, float] | None = None


_AUTHORS: dict[str, Any] = {"learning_rate": 1e-3, "decay_step": 200_000, "decay_rate": 0.7}

RECIPES = {
    "paper": {
        "cls": Recipe(Augmentation(), num_point=1024, batch_size=16, max_epoch=251, **_AUTHORS),
        "part_seg": Recipe(
            dataclasses.replace(UNCHANGED, jitter=0.01),
            num_point=2048,
            batch_size=32,
            max_epoch=201,
            **_AUTHORS,
        ),
        "sem_seg": Recipe(
            dataclasses.replace(UNCHANGED, rotate="up"),
            num_point=8192,
            batch_size=32,
            max_epoch=201,
            class_weights="log",
            **_AUTHORS,
        ),
    },
    "modern": {
        "cls": Recipe(
            Augmentation(tilt=0, stretch=True, jitter=0),
            num_point=1024,
            batch_size=16,
            max_epoch=20,
            learning_rate=2e-3,
            weight_decay=0.05,
            label_smoothing=0.2,
            least_steps=500,
            scarce_scale=(0.6, 1.5),
            most_examples=400_000,
            fits_small_clouds=True,
            digit_tilt=0.12,
        ),
        "part_seg": Recipe(
            Augmentation("none", tilt=0, stretch=True, jitter=0.002),
            num_point=2048,
            batch_size=8,
            max_epoch=15,
            learning_rate=3e-3,
            weight_decay=0.01,
            least_steps=600,
        ),
        "sem_seg": Recipe(
            Augmentation(tilt=0, scale=(0.9, 1.1), shift=0, jitter=0),
            num_point=4096,
            batch_size=8,
            max_epoch=20,
            learning_rate=5e-3,
            weight_decay=0.01,
            class_weights="log",
            least_steps=1500,
        ),
    },
}

#: The paper drops up to this share of each cloud's points when it trains MSG and MRG.
INPUT_DROPOUT = 0.95
SCARCE = 300
_WARMUP_SHARE = 0.05
_LEAST_LEARNING_RATE = 1e-5


def staircase(examples: int, learning_rate: float, decay_step: int, decay_rate: float) -> tuple[float, float]:
    """The authors' learning rate and batch-norm momentum after so many examples."""
    stairs = examples // decay_step
    return max(learning_rate * decay_rate**stairs, _LEAST_LEARNING_RATE), min(0.99, 1 - 0.5 * 0.5**stairs)


def cosine(step: int, steps: int, learning_rate: float) -> tuple[float, float]:
    """A short warm-up, then a cosine that reaches zero at the last step; and the batch-norm momentum."""
    warmup = min((step + 1) / max(_WARMUP_SHARE * steps, 1), 1)
    # A longer run can afford to average its statistics over more batches.
    momentum = 1 - 1 / min(max(steps / 40, 2), 50)
    return learning_rate * warmup * (1 + math.cos(math.pi * step / steps)) / 2, momentum
