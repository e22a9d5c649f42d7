"""Picks the loader for a task and its data."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pointnet2_tf.data import digits
from pointnet2_tf.data.clouds import Dataset
from pointnet2_tf.data.intrinsic import load_nonrigid
from pointnet2_tf.data.loading import SPLITS
from pointnet2_tf.data.parts import load_parts
from pointnet2_tf.data.projection import Projection
from pointnet2_tf.data.scenes import load_scenes
from pointnet2_tf.data.shapes import load_shapes
from pointnet2_tf.errors import InputError


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set, and how to read it. The fields are the loaders' arguments of the same names."""

    task: str
    path: str | Path | None
    num_point: int
    features: Sequence[str] | None = None
    up_axis: str | None = None
    #: The axis of the model that the data is for, if there is one yet.
    model_up_axis: str | None = None
    columns: Sequence[str] | None = None
    ignore_label: Any = None
    nonrigid: str | None = None
    projection: dict[str, Any] | None = None
    fold: int | None = None
    padded_digits: bool = False
    seed: int = 0

    @property
    def is_digits(self) -> bool:
        return self.task == "cls" and not self.nonrigid and digits.is_digits(self.path)

    def load(self, splits: Sequence[str] = SPLITS, make_split: bool = True) -> tuple[Dataset, dict[str, Any] | None]:
        """The data set, and the projection of its intrinsic features if it has any."""
        splitting: dict[str, Any] = {"seed": self.seed, "splits": splits, "make_split": make_split}
        reading: dict[str, Any] = {
            "up_axis": self.up_axis,
            "default_up_axis": self.model_up_axis or "z",
            "target_up_axis": self.model_up_axis,
            "columns": self.columns,
            **splitting,
        }
        if self.task == "cls" and not self.nonrigid and not self.is_digits:
            return load_shapes(self.path, num_point=self.num_point, features=self.features or (), **reading), None
        if self.path is None:
            raise InputError("This task has no generated data: name a data set with --data")
        if self.is_digits:
            return self._digits(self.path, splits), None
        if self.task == "part_seg":
            return load_parts(self.path, num_point=self.num_point, features=self.features, **reading), None
        if self.nonrigid is None:
            return load_scenes(self.path, features=self.features, ignore_label=self.ignore_label, **reading), None
        given = Projection.from_config(self.projection) if self.projection else None
        dataset, projection = load_nonrigid(
            self.path,
            mode=self.nonrigid,
            num_point=self.num_point,
            projection=given,
            fold=self.fold,
            **splitting,
        )
        return dataset, projection.to_config() if projection else None

    def _digits(self, path: str | Path, splits: Sequence[str]) -> Dataset:
        dataset = digits.load_digits(path, splits=splits)
        if not self.padded_digits:
            return dataset
        padded = {split: digits.pad_with_jitter(getattr(dataset, split), self.num_point) for split in splits}
        return dataclasses.replace(dataset, **padded)  # type: ignore[arg-type]
