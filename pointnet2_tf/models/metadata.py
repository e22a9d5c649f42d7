"""What a trained model knows about its data."""

import dataclasses
from typing import Any, Self

from pointnet2_tf.ops.normalization import Normalization


@dataclasses.dataclass(frozen=True)
class Metadata:
    """Everything that prediction needs besides the weights, so that no flag has to be repeated.

    Attributes:
        task: "cls", "part_seg" or "sem_seg".
        num_point: How many points the network encodes.
        features: The names of the columns after the coordinates.
        rotate: How training turned the clouds, and so how votes do: "none", "up" or "any".
        label_values: For segmentation, the integer that the user's files have for each class.
        ignored_values: Labels in the user's files that are not scored.
        category_names, category_parts: For parts, the kinds of shape and the classes of each.
        block_size: For scenes, the side of a block, in the user's units.
        majority_vote: Whether overlapping blocks vote with their answers, as in the paper, not their probabilities.
        digits: Whether the clouds are the bright pixels of images.
        padded_digits: Whether those are filled up to `num_point` with jittered copies, as in the paper.
        nonrigid: The mode of `data.intrinsic`, if the clouds come from there, with its `projection`.
    """

    class_names: tuple[str, ...]
    task: str = "cls"
    num_point: int = 1024
    normalization: Normalization = dataclasses.field(default_factory=Normalization)
    features: tuple[str, ...] = ()
    up_axis: str = "z"
    rotate: str = "none"
    label_values: tuple[int, ...] = ()
    ignored_values: tuple[int, ...] = ()
    category_names: tuple[str, ...] = ()
    category_parts: tuple[tuple[int, ...], ...] = ()
    block_size: float | None = None
    majority_vote: bool = False
    digits: bool = False
    padded_digits: bool = False
    nonrigid: str | None = None
    projection: dict[str, Any] | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        fields = _with_tuples(config)
        fields["normalization"] = Normalization(**_with_tuples(config["normalization"]))
        return cls(**fields)


def _with_tuples(config: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in config.items()}
