"""Loads a data set of labelled scenes, whatever its layout."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import laspy
import numpy as np

from pointnet2_tf.data import cache, folders, indoor, labelled, loading, shards
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.labels import relabel
from pointnet2_tf.data.layout import Entry, Layout
from pointnet2_tf.data.loading import SPLITS, TEST_FRACTION, Division, Loader
from pointnet2_tf.data.reading import feature_names
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.geometry.blocks import plan_axes
from pointnet2_tf.io.names import label_column

__all__ = ["load_scenes", "relabel"]

DEFAULT_FEATURES = ("intensity", "return_number", "number_of_returns", "color")

# From the ASPRS specification of LAS 1.4. 8 and 12 keep the meanings that they had before it.
ASPRS_NAMES = (
    *("never classified", "unclassified", "ground", "low vegetation", "medium vegetation"),
    *("high vegetation", "building", "low noise", "model key point", "water", "rail", "road surface"),
    *("overlap", "wire guard", "wire conductor", "transmission tower", "wire connector", "bridge deck"),
    *("high noise", "overhead structure", "ignored ground", "snow", "temporal exclusion"),
)


def load_scenes(
    source: str | Path,
    *,
    features: Sequence[str] | None = None,
    ignore_label: int | Sequence[int] | None = None,
    up_axis: str | None = None,
    default_up_axis: str = "z",
    target_up_axis: str | None = None,
    columns: Sequence[str] | None = None,
    seed: int = 0,
    splits: Sequence[str] = SPLITS,
    make_split: bool = True,
) -> Dataset:
    """Finds, checks and caches a data set of scenes with a label for every point.

    Each cloud is a whole scene in float64. Its `point_labels` index `class_names`, or are -1 if ignored.
    The arguments are those of `load_shapes`, except for these.

    Args:
        source: a folder, or one file.
        features: None takes each of `DEFAULT_FEATURES` that every training file has.
        ignore_label: one or more values in the files that are no class, besides a release's own.
        make_split: with no test split, hold out a fifth of the scenes, or one end of a sole scene.

    Example:
        >>> dataset = load_scenes("ahn")
        >>> dataset.label_values, dataset.class_names
        ((1, 2, 6), ('unclassified', 'ground', 'building'))
    """
    axes = up_axis, default_up_axis, target_up_axis
    chosen = feature_names(features or ())
    loading.check_arguments(chosen, splits, axes)
    release = _find(Path(source).expanduser())
    root = release.layout.root
    own = () if ignore_label is None else np.ravel(ignore_label).tolist()
    ignored = tuple(sorted({*own, *release.ignored}))
    if release.read_cloud:
        loader = Loader(release.layout, functools.partial(labelled.read_files, root, release.read_cloud), axes, columns)
    else:
        loader = Loader(release.layout, functools.partial(indoor.read_pickled, root), axes, columns)
    loader.options["features"] = labelled.common_features(loader, release.features) if features is None else chosen
    divide = functools.partial(_divide, loader, ignored, seed) if make_split else None
    dataset = dataclasses.replace(loader.dataset(splits, divide, "scenes"), ignored_values=ignored)

    values = {split: labelled.values_by_cloud(getattr(dataset, split)) for split in SPLITS}
    trained, tested = (
        labelled.keys_of(getattr(dataset, split), values[split]) - {(0, value) for value in ignored} for split in SPLITS
    )
    for split, found in zip(SPLITS, (trained, tested), strict=True):
        if values[split] and not found:
            raise InputError(f"{root}: every {split} point has an ignored label, so there is nothing to {split} on")
    names = release.classes
    if names:
        keys = [(0, value) for value in sorted(names) if value not in ignored]
    else:
        keys = sorted(trained | tested)
        if _holds_asprs_classes(release.layout):
            names = dict(enumerate(ASPRS_NAMES))
            if 0 not in ignored:
                _refuse_unclassified(dataset, values, root)
    dataset = dataclasses.replace(
        labelled.with_classes(dataset, values, keys, root),
        class_names=tuple((names or {}).get(value, str(value)) for _, value in keys),
    )
    remarks = labelled.remarks_on(dataset, keys, trained, tested)
    return loader.described(dataset, loading.counted(len(keys), "class", "classes"), remarks)


def _find(source: Path) -> indoor.Release:
    if not source.exists():
        raise InputError(f"{source} does not exist. `--data` takes a folder of labelled scenes, or one scene")
    if source.is_dir():
        root, files = source, list(folders.walk(source, [indoor.PICKLE_SUFFIX]))
    else:
        root, files = source.parent, [(source.name,)]
    if release := indoor.find_release(root, files):
        return release
    if source.is_dir():
        clouds = [parts for parts in files if not parts[-1].lower().endswith((indoor.PICKLE_SUFFIX, *shards.SUFFIXES))]
        layout = folders.split_folders(root, clouds, "labelled scenes")
    else:
        layout = Layout(root, source.name, (), {"train": [Entry(source.name, 0)]})
    return indoor.Release(
        dataclasses.replace(layout, class_names=()), labelled.read_labelled, features=DEFAULT_FEATURES
    )


def _divide(loader: Loader, ignored: Sequence[int], seed: int, whole: Clouds) -> Division:
    if len(whole) > 1:
        places = [indoor.place_of(name) for name in whole.names]
        return loading.divide_by_group(whole, seed, places if len(set(places)) > 1 else whole.names, "scenes")

    # Neighbouring points are nearly the same example, so the test points must lie apart, in one piece.
    def pieces(positions: list[int]) -> list[np.ndarray]:
        scene = whole[0]
        scored = ~np.isin(scene[:, -1], ignored)
        if scored.any():
            axes = plan_axes(axis_index(loader.options["target_up_axis"]))
            marks = {axis: np.quantile(scene[scored, axis], [0.01, 1 - TEST_FRACTION, 0.99]) for axis in axes}
            longer = max(axes, key=lambda axis: np.ptp(marks[axis]))
            if (beyond := scene[:, longer] > marks[longer][1]).any():
                return [scene[beyond == position] for position in positions]
        raise InputError(f"{loader.layout.root / whole.names[0]} has too few labelled points to hold any out")

    keys = [cache.digest(loader.keys("train"), ignored, split) for split in SPLITS]
    stored = cache.cached_clouds(loader.layout.root, ["pieces", loader.options], keys, np.float64, pieces)
    both = Clouds.from_rows(stored.rows, stored.sizes, [0, 0], [f"{whole.names[0]}:{split}" for split in SPLITS])
    return Division(both.select([0]), both.select([1]), f"{TEST_FRACTION:.0%} of the scene, at one end, is held out")


def _holds_asprs_classes(layout: Layout) -> bool:
    files = [layout.root / entry.file for entries in layout.entries.values() for entry in entries]
    if not all(file.suffix.lower() in (".las", ".laz") for file in files):
        return False
    try:
        with laspy.open(files[0], read_evlrs=False) as reader:
            return label_column(["classification", *reader.header.point_format.extra_dimension_names]) == 0
    except laspy.LaspyException:  # Only if it is of a split that was not asked for.
        return True


def _refuse_unclassified(dataset: Dataset, values: Mapping[str, list[list[int]]], root: Path) -> None:
    """Every LAS file has the field, so one without labels reads as all 0. That must not pass for a class."""
    held = dict(zip(dataset.train.names + dataset.test.names, values["train"] + values["test"], strict=True))
    blank = [name for name, found in held.items() if found == [0]]
    if blank and not any(0 in found and len(found) > 1 for found in held.values()):
        raise InputError(
            f"{root / blank[0]} has no labels: its classification is 0 throughout. Remove it, or pass --ignore_label 0"
        )
