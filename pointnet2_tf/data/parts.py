"""Loads a part segmentation data set, whatever its layout."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf.data import labelled, loading, shapenet, shards
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.folders import find_layout
from pointnet2_tf.data.labels import relabel
from pointnet2_tf.data.layout import SOLE_CLASS, Entry, Layout
from pointnet2_tf.data.loading import SPLITS, Division, Loader, Options
from pointnet2_tf.data.reading import feature_names

__all__ = ["load_parts", "relabel"]

#: A mesh's vertices may be a few corners, so training and prediction both see so many points of its surface.
MESH_POINTS = 8192
_read_surface = functools.partial(labelled.read_labelled, mesh_points=MESH_POINTS)


def load_parts(
    source: str | Path,
    *,
    num_point: int = 2048,
    features: Sequence[str] | None = None,
    up_axis: str | None = None,
    default_up_axis: str = "z",
    target_up_axis: str | None = None,
    columns: Sequence[str] | None = None,
    seed: int = 0,
    splits: Sequence[str] = SPLITS,
    make_split: bool = True,
) -> Dataset:
    """Finds, checks and caches a data set of shapes whose points are labelled with parts.

    A cloud's label is its category, and its `point_labels` index `class_names`. Every point is kept.
    The arguments are those of `load_shapes`, except for these.

    Args:
        source: a folder or an HDF5 file.
        num_point: how many points the model takes. The description counts the shapes that have fewer.
        features: None takes normals if every training file has them.

    Example:
        >>> dataset = load_parts("coseg")
        >>> dataset.train[0].shape, dataset.train.point_labels(0).shape
        ((2048, 6), (2048,))
        >>> dataset.category_names[1], dataset.category_parts[1]
        ('chair', (4, 5, 6))
    """
    axes = up_axis, default_up_axis, target_up_axis
    chosen = feature_names(features or ())
    loading.check_arguments(chosen, splits, axes, num_point)
    path = Path(source).expanduser()
    layout = shapenet.text_layout(path) or shapenet.recognised_shards(find_layout(path, classes_optional=True))
    loader = Loader(layout, functools.partial(_read, layout), axes, columns)
    if features is None and layout.kind != shapenet.PLAIN:
        always = layout.kind == shapenet.WITH_NORMALS
        chosen = ("normal",) if always else labelled.common_features(loader, ("normal",))
    loader.options["features"] = chosen
    dataset = loader.dataset(splits, functools.partial(_divide, seed=seed) if make_split else None)

    values = {split: labelled.values_by_cloud(getattr(dataset, split)) for split in SPLITS}
    trained, tested = (labelled.keys_of(getattr(dataset, split), values[split]) for split in SPLITS)
    standard = shapenet.part_keys(layout.kind)
    keys, categories = standard or sorted(trained | tested), layout.class_names
    dataset = dataclasses.replace(
        labelled.with_classes(dataset, values, keys, layout.root),
        class_names=shapenet.PART_NAMES if standard else _part_names(keys, categories),
        category_names=categories,
        category_parts=tuple(
            tuple(part for part, key in enumerate(keys) if key[0] == category) for category in range(len(categories))
        ),
    )

    remarks = labelled.remarks_on(dataset, keys, trained, tested)
    if small := sum(int((clouds.sizes < num_point).sum()) for clouds in (dataset.train, dataset.test)):
        remarks.append(f"{loading.counted(small, 'shape has', 'shapes have')} under {num_point:,} points")
    parts = loading.counted(len(keys), "part", "parts")
    return loader.described(
        dataset, f"{parts} of {loading.counted(len(categories), 'category', 'categories')}", remarks
    )


def _read(layout: Layout, entries: list[Entry], options: Options) -> Iterator[np.ndarray]:
    if entries and entries[0].row is None:
        read = shapenet.read_points_and_labels if layout.kind == shapenet.PLAIN else _read_surface
        yield from labelled.read_files(layout.root, read, entries, options)
        return
    for rows in shards.read_rows(layout.root, entries, options["features"], None, parts=True):
        points = loading.turned(rows[:, :-1], options["up_axis"], options["target_up_axis"])
        yield np.column_stack([points, rows[:, -1]])


def _divide(whole: Clouds, seed: int) -> Division:
    division = loading.divide_by_label(whole, seed, "category")
    # With one shape in each category, there is nothing to score unless whole categories are held out.
    return division if len(division.test) else loading.divide_by_group(whole, seed, whole.names, "shapes")


def _part_names(keys: Sequence[labelled.Key], categories: Sequence[str]) -> tuple[str, ...]:
    if tuple(categories) == (SOLE_CLASS,):
        return tuple(str(value) for _, value in keys)
    return tuple(f"{categories[category]} {value}" for category, value in keys)
