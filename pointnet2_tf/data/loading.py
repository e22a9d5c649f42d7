"""From a recognised layout to cached training and test clouds: what every kind of data set shares."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pointnet2_tf.data import cache
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.labels import stratified_split
from pointnet2_tf.data.layout import Entry, Layout
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index, turn

SPLITS = ("train", "test")
TEST_FRACTION = 0.2

Options = dict[str, Any]
Reader = Callable[[list[Entry], Options], Iterable[np.ndarray]]


class Division(NamedTuple):
    """A split that was made here, and how."""

    train: Clouds
    test: Clouds
    remark: str


class Loader:
    """The files of a layout, read through the cache.

    Args:
        read: yields the rows of the given entries.
        axes: the user's up axis, the default one and the one to turn to, as `load_shapes` takes them.
        columns: the user's names for columns.

    Attributes:
        entries: by "train" and "test".
        options: all that `read` is told. With a file's content, it decides the rows.
    """

    def __init__(
        self,
        layout: Layout,
        read: Reader,
        axes: tuple[str | None, str, str | None],
        columns: Sequence[str] | None,
    ) -> None:
        self.layout, self.read = layout, read
        up_axis = axes[0] or layout.up_axis or axes[1]
        self.options: Options = {
            "up_axis": up_axis,
            "target_up_axis": axes[2] or up_axis,
            "columns": columns or layout.columns,
        }
        self.entries, self.remarks = _train_and_test(layout)
        files = dict.fromkeys(file for split in SPLITS for entry in self.entries[split] for file in entry.files)
        if not files:
            raise InputError(f"{layout.root} holds no clouds")
        self._contents = cache.file_digests(layout.root, list(files))

    def keys(self, split: str) -> list[str]:
        """A digest of each cloud's name and content."""
        return [
            cache.digest(entry.name, *(self._contents[file] for file in entry.files)) for entry in self.entries[split]
        ]

    def clouds(self, split: str) -> Clouds:
        entries = self.entries[split]
        stored = cache.cached_clouds(
            self.layout.root,
            [split, self.options],
            self.keys(split),
            self.layout.dtype,
            lambda positions: self.read([entries[position] for position in positions], self.options),
        )
        return Clouds.from_rows(
            stored.rows, stored.sizes, [entry.label for entry in entries], [entry.name for entry in entries]
        )

    def dataset(
        self, splits: Sequence[str], divide: Callable[[Clouds], Division] | None, noun: str = "shapes"
    ) -> Dataset:
        """Loads `splits`. Data with no test split goes through `divide`, or without it is all for testing.

        The result goes through `described`, which completes its description.
        """
        made_split, remarks = None, self.remarks
        if self.entries["test"]:
            clouds = {split: self.clouds(split) for split in splits if self.entries[split]}
            counts = {split: len(self.entries[split]) for split in SPLITS}
        else:
            whole = self.clouds("train")
            train, test = whole.select([]), whole
            if divide:
                train, test, remark = divide(whole)
                made_split, remarks = test.names, [*remarks, f"it has no test split, so {remark}"]
            clouds = {split: train if split == "train" else test for split in splits}
            counts = {"train": len(train), "test": len(test)}
        found = summary(counts, self.options["up_axis"], self.options["target_up_axis"], noun)
        return Dataset(
            *both_splits(clouds),
            class_names=self.layout.class_names,
            features=self.options["features"],
            up_axis=self.options["target_up_axis"],
            description="; ".join([found, *remarks]),
            made_split=made_split,
            fingerprint=_fingerprint(self.layout.class_names, self.entries, self._contents),
        )

    def described(self, dataset: Dataset, classes: str, remarks: Sequence[str] = ()) -> Dataset:
        """Completes the description of `dataset`, now that its classes are known."""
        found = f"Found {self.layout.kind} in {self.layout.root}: {classes}, {dataset.description}"
        return dataclasses.replace(dataset, description="; ".join([found, *remarks]))


def _train_and_test(layout: Layout) -> tuple[dict[str, list[Entry]], list[str]]:
    """Folds a validation split into the other two. Training holds out its own, if asked to."""
    train, validation, test = (layout.entries.get(split, []) for split in ("train", "val", "test"))
    remarks = list(layout.remarks)
    if validation:
        remarks.append(f"its validation split {'joins the training' if test else 'serves as the test'} data")
    return {"train": train + validation if test else train, "test": test or validation}, remarks


def _fingerprint(class_names: Sequence[str], entries: dict[str, list[Entry]], contents: dict[str, str]) -> str:
    files = [sorted({(file, contents[file]) for entry in entries[split] for file in entry.files}) for split in SPLITS]
    return cache.digest(class_names, files)[:16]


def divide_by_label(whole: Clouds, seed: int, noun: str = "class") -> Division:
    kept, held_out = stratified_split(whole.labels, TEST_FRACTION, seed)
    remark = f"{TEST_FRACTION:.0%} of each {noun} is held out (seed {seed})"
    return Division(whole.select(kept), whole.select(held_out), remark)


def divide_by_group(whole: Clouds, seed: int, groups: Sequence[str], noun: str) -> Division:
    """Holds out whole groups. `groups` names the one that each cloud is in."""
    distinct, members = np.unique(groups, return_inverse=True)
    held_out = np.isin(members, stratified_split(np.zeros(len(distinct)), TEST_FRACTION, seed)[1])
    remark = f"{TEST_FRACTION:.0%} of the {noun} are held out (seed {seed})"
    return Division(whole.select(~held_out), whole.select(held_out), remark)


def check_arguments(
    features: Sequence[str], splits: Sequence[str], axes: Iterable[str | None], num_point: int = 1
) -> None:
    if num_point < 1:
        raise InputError(f"`num_point` must be positive. Received: num_point={num_point}")
    if len(set(features)) < len(features):
        raise InputError(f"`features` must name each feature once. Received: features={features}")
    if not splits or not set(splits) <= set(SPLITS):
        raise InputError(f"`splits` must list 'train', 'test' or both. Received: splits={splits!r}")
    for axis in axes:
        if axis is not None:
            axis_index(axis)


def turned(points: np.ndarray, up_axis: str, target_up_axis: str) -> np.ndarray:
    """For points that are xyz alone, or xyz and normals."""
    return turn(points, up_axis, target_up_axis, range(0, points.shape[1], 3))


def both_splits(clouds: dict[str, Clouds]) -> tuple[Clouds, Clouds]:
    absent = Clouds.empty(max((loaded.width for loaded in clouds.values()), default=3))
    return clouds.get("train", absent), clouds.get("test", absent)


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def summary(counts: dict[str, int], up_axis: str, target_up_axis: str, noun: str = "shapes") -> str:
    turning = "" if target_up_axis == up_axis else f", turned to {target_up_axis.upper()} up"
    return f"{counts['train']:,} train and {counts['test']:,} test {noun}, {up_axis.upper()} up{turning}"
