"""Loads a classification data set, whatever its layout."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf.data import download, generated, loading, shards
from pointnet2_tf.data.clouds import Dataset
from pointnet2_tf.data.folders import find_layout
from pointnet2_tf.data.labels import relabel, stratified_split
from pointnet2_tf.data.layout import Entry
from pointnet2_tf.data.loading import SPLITS, Loader, Options
from pointnet2_tf.data.reading import (
    MESH_SURPLUS,
    feature_names,
    read_shape,
    read_shapes,
    thinned,
    until_error,
)

__all__ = ["load_shapes", "read_shape", "read_shapes", "relabel", "stratified_split"]


def load_shapes(
    source: str | Path | None,
    *,
    num_point: int = 1024,
    features: Sequence[str] = (),
    up_axis: str | None = None,
    default_up_axis: str = "z",
    target_up_axis: str | None = None,
    columns: Sequence[str] | None = None,
    seed: int = 0,
    splits: Sequence[str] = SPLITS,
    make_split: bool = True,
) -> Dataset:
    """Finds, checks and caches a data set of labelled shapes.

    Args:
        source: a folder, an HDF5 file, "modelnet40" for the download, or None for generated shapes.
        num_point: how many points the model takes. Clouds keep up to four times as many.
        features: the columns to put after xyz, such as `("normal",)`.
        up_axis: the input's. If None it is a recognised release's own, or else `default_up_axis`.
        target_up_axis: if given, points and normals are turned to it.
        columns: names the columns of files that do not say what they are.
        seed: chooses the split, if one has to be made.
        splits: which of "train" and "test" to load.
        make_split: with no test split, hold out a fifth of each class. If False, all is test data.

    Example:
        >>> dataset = load_shapes("ModelNet10", features=["normal"])
        >>> dataset.train[0].shape, dataset.class_names[dataset.train.labels[0]]
        ((2048, 6), 'bathtub')
    """
    features = feature_names(features)
    axes = up_axis, default_up_axis, target_up_axis
    loading.check_arguments(features, splits, axes, num_point)
    if source is None:
        up_axis = up_axis or "z"
        return _load_generated(num_point, features, up_axis, target_up_axis or up_axis, splits)

    path = Path(source).expanduser()
    layout = find_layout(download.modelnet40() if str(source) == "modelnet40" and not path.is_dir() else path)
    loader = Loader(layout, functools.partial(_read, layout.root), axes, columns)
    loader.options.update(num_point=int(num_point), features=features, farthest_first=layout.farthest_first)
    divide = functools.partial(loading.divide_by_label, seed=seed)
    dataset = loader.dataset(splits, divide if make_split else None)
    return loader.described(dataset, loading.counted(len(layout.class_names), "class", "classes"))


def _load_generated(
    num_point: int, features: tuple[str, ...], up_axis: str, target_up_axis: str, splits: Sequence[str]
) -> Dataset:
    clouds = {}
    for split in splits:
        made = generated.generate(split, MESH_SURPLUS * num_point, features)
        clouds[split] = dataclasses.replace(made, rows=loading.turned(made.rows, up_axis, target_up_axis))
    counts = {split: count * len(generated.CLASS_NAMES) for split, count in generated.SHAPES_PER_CLASS.items()}
    summary = f"{len(generated.CLASS_NAMES)} classes, {loading.summary(counts, up_axis, target_up_axis)}"
    return Dataset(
        *loading.both_splits(clouds),
        class_names=generated.CLASS_NAMES,
        features=features,
        up_axis=target_up_axis,
        description=f"Using simple shapes that this project generated: {summary}; --data picks real data",
        made_split=None,
        fingerprint=generated.FINGERPRINT,
    )


def _read(root: Path, entries: list[Entry], options: Options) -> Iterator[np.ndarray]:
    if entries and entries[0].row is None:
        yield from until_error(read_shapes([root / entry.file for entry in entries], **options))
        return
    prefix = options["num_point"] if options["farthest_first"] else None
    for points in shards.read_rows(root, entries, options["features"], prefix):
        upright = loading.turned(points, options["up_axis"], options["target_up_axis"])
        yield thinned(upright, options["num_point"])
