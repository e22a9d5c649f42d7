"""Loads a classification data set, whatever its layout."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointnet2_tf.data import cache, download, generated, shards
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.folders import find_layout
from pointnet2_tf.data.labels import relabel, stratified_split
from pointnet2_tf.data.layout import Entry, Layout
from pointnet2_tf.data.reading import MESH_SURPLUS, feature_names, read_shape, read_shapes, thinned
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index, turn

__all__ = ["load_shapes", "read_shape", "read_shapes", "relabel", "stratified_split"]

SPLITS = ("train", "test")
TEST_FRACTION = 0.2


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
    _check_arguments(num_point, features, splits, up_axis, default_up_axis, target_up_axis)
    if source is None:
        up_axis = up_axis or "z"
        return _load_generated(num_point, features, up_axis, target_up_axis or up_axis, splits)

    path = Path(source).expanduser()
    layout = find_layout(download.modelnet40() if str(source) == "modelnet40" and not path.is_dir() else path)
    up_axis = up_axis or layout.up_axis or default_up_axis
    target_up_axis = target_up_axis or up_axis
    options = {
        "num_point": int(num_point),
        "features": features,
        "up_axis": up_axis,
        "target_up_axis": target_up_axis,
        "columns": columns or layout.columns,
        "farthest_first": layout.farthest_first,
    }
    entries, remarks = _train_and_test(layout)
    everything = entries["train"] + entries["test"]
    if not everything:
        raise InputError(f"{path} holds no clouds")
    contents = cache.file_digests(layout.root, list(dict.fromkeys(entry.file for entry in everything)))

    def load(split: str) -> Clouds:
        return _cached(layout, split, entries[split], contents, options)

    made_split = None
    if entries["test"]:
        clouds = {split: load(split) for split in splits if entries[split]}
        counts = {split: len(entries[split]) for split in SPLITS}
    else:
        whole = load("train")
        parts: Sequence[Any] = [], range(len(whole))
        if make_split:
            parts = stratified_split(whole.labels, TEST_FRACTION, seed)
            made_split = whole.select(parts[1]).names
            remarks.append(
                f"it has no test split, so {TEST_FRACTION:.0%} of each class is held out (seed {seed})"
            )
        clouds = {split: whole.select(parts[SPLITS.index(split)]) for split in splits}
        counts = {split: len(part) for split, part in zip(SPLITS, parts, strict=True)}

    summary = _summary(layout.class_names, counts, up_axis, target_up_axis)
    return Dataset(
        *_both_splits(clouds),
        class_names=layout.class_names,
        features=features,
        up_axis=target_up_axis,
        description="; ".join([f"Found {layout.kind} in {layout.root}: {summary}", *remarks]),
        made_split=made_split,
        fingerprint=_fingerprint(layout.class_names, entries, contents),
    )


def _check_arguments(
    num_point: int, features: tuple[str, ...], splits: Sequence[str], *axes: str | None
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


def _load_generated(
    num_point: int, features: tuple[str, ...], up_axis: str, target_up_axis: str, splits: Sequence[str]
) -> Dataset:
    clouds = {}
    for split in splits:
        made = generated.generate(split, MESH_SURPLUS * num_point, features)
        clouds[split] = dataclasses.replace(made, rows=_turned(made.rows, up_axis, target_up_axis))
    counts = {
        split: count * len(generated.CLASS_NAMES) for split, count in generated.SHAPES_PER_CLASS.items()
    }
    summary = _summary(generated.CLASS_NAMES, counts, up_axis, target_up_axis)
    return Dataset(
        *_both_splits(clouds),
        class_names=generated.CLASS_NAMES,
        features=features,
        up_axis=target_up_axis,
        description=f"Using simple shapes that this project generated: {summary}; --data picks real data",
        made_split=None,
        fingerprint=generated.FINGERPRINT,
    )


def _turned(points: np.ndarray, up_axis: str, target_up_axis: str) -> np.ndarray:
    """For points that are xyz alone, or xyz and normals."""
    return turn(points, up_axis, target_up_axis, range(0, points.shape[1], 3))


def _train_and_test(layout: Layout) -> tuple[dict[str, list[Entry]], list[str]]:
    """Folds a validation split into the other two. Training holds out its own, if asked to."""
    train, validation, test = (layout.entries.get(split, []) for split in ("train", "val", "test"))
    remarks = list(layout.remarks)
    if validation:
        remarks.append(f"its validation split {'joins the training' if test else 'serves as the test'} data")
    return {"train": train + validation if test else train, "test": test or validation}, remarks


def _cached(
    layout: Layout, split: str, entries: list[Entry], contents: dict[str, str], options: dict[str, Any]
) -> Clouds:
    def read(positions: list[int]) -> Iterator[np.ndarray]:
        wanted = [entries[position] for position in positions]
        reader = _read_files if entries[0].row is None else _read_shards
        return reader(layout.root, wanted, options)

    keys = [cache.digest(entry.name, contents[entry.file]) for entry in entries]
    stored = cache.cached_clouds(layout.root, [split, options], keys, layout.dtype, read)
    return Clouds.from_rows(
        stored.rows, stored.sizes, [entry.label for entry in entries], [entry.name for entry in entries]
    )


def _read_files(root: Path, entries: list[Entry], options: dict[str, Any]) -> Iterator[np.ndarray]:
    with contextlib.closing(read_shapes([root / entry.file for entry in entries], **options)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                raise outcome
            yield outcome


def _read_shards(root: Path, entries: list[Entry], options: dict[str, Any]) -> Iterator[np.ndarray]:
    prefix = options["num_point"] if options["farthest_first"] else None
    for points in shards.read_rows(root, entries, options["features"], prefix):
        yield thinned(_turned(points, options["up_axis"], options["target_up_axis"]), options["num_point"])


def _both_splits(clouds: dict[str, Clouds]) -> tuple[Clouds, Clouds]:
    absent = Clouds.empty(max((loaded.width for loaded in clouds.values()), default=3))
    return clouds.get("train", absent), clouds.get("test", absent)


def _summary(class_names: Sequence[str], counts: dict[str, int], up_axis: str, target_up_axis: str) -> str:
    classes = "1 class" if len(class_names) == 1 else f"{len(class_names)} classes"
    turned = "" if target_up_axis == up_axis else f", turned to {target_up_axis.upper()} up"
    shapes = f"{counts['train']:,} train and {counts['test']:,} test shapes"
    return f"{classes}, {shapes}, {up_axis.upper()} up{turned}"


def _fingerprint(
    class_names: Sequence[str], entries: dict[str, list[Entry]], contents: dict[str, str]
) -> str:
    files = [sorted({(entry.file, contents[entry.file]) for entry in entries[split]}) for split in SPLITS]
    return cache.digest(class_names, files)[:16]
