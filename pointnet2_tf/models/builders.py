"""The paper's networks by name."""

from typing import Any

from pointnet2_tf.models import architectures
from pointnet2_tf.models.architectures import Architecture
from pointnet2_tf.models.classification import Classifier
from pointnet2_tf.models.segmentation import Segmenter
from pointnet2_tf.ops import arguments


def classifier(name: str | Architecture, num_classes: int, **options: Any) -> Classifier:
    """A network from normalised points `(B,N,D+C)` to logits `(B,num_classes)`.

    Args:
        name: `"ssg"`, `"msg"`, `"mrg"`, `"pointnet"`, or a table like those in `architectures`.
        num_classes: The number of logits.
        options: `dimensions`, which is D and 3 by default; `seed`, for dropout; and those of `keras.Model`.

    >>> import numpy as np
    >>> classifier("ssg", 40)(np.random.rand(2, 1024, 3)).shape
    TensorShape([2, 40])
    """
    return Classifier(_table(name, architectures.CLASSIFIERS), num_classes, **options)


def part_segmenter(name: str | Architecture, num_classes: int, num_categories: int = 0, **options: Any) -> Segmenter:
    """A network from a shape's normalised points to logits `(B,N,num_classes)`: `ssg`, `msg` or `pointnet`.

    With `num_categories`, its input is `{"points": ..., "category": ...}`. The options are `classifier`'s.
    """
    return Segmenter(_table(name, architectures.PART_SEGMENTERS), num_classes, num_categories, **options)


def scene_segmenter(name: str | Architecture, num_classes: int, **options: Any) -> Segmenter:
    """A network from a block of a scene to logits `(B,N,num_classes)`. The arguments are `classifier`'s."""
    return Segmenter(_table(name, architectures.SCENE_SEGMENTERS), num_classes, **options)


def _table(name: str | Architecture, tables: dict[str, Architecture]) -> Architecture:
    return name if isinstance(name, dict) else tables[arguments.choice("name", name, tables)]
