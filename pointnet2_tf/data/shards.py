"""HDF5 shards with `data` (n, N, 3) and `label` (n,): the authors' ModelNet40, ScanObjectNN and their kin."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

import h5py
import numpy as np

from pointnet2_tf.data.clouds import checked_labels
from pointnet2_tf.data.layout import (
    Entry,
    Layout,
    read_class_names,
    read_lines,
    refuse_mixed_splits,
    split_in_name,
)
from pointnet2_tf.data.reading import MissingFeatureError
from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import is_whole

SUFFIXES = (".h5", ".hdf5")
MAX_CLOUDS = 10_000_000
MAX_POINTS = 10_000_000
_POINTS_PER_READ = 2**19
_MAX_PART = 2**24  # The cache may hold it as float32.

_SCAN_OBJECT_NN = re.compile(r"(?:training|test)_(objectdataset\w*)\.h5")
_SCAN_OBJECT_NN_BENCHMARK = "objectdataset_augmentedrot_scale75"  # PB_T50_RS, which most papers report.
_SCAN_OBJECT_NN_CLASSES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
)


class _Header(NamedTuple):
    labels: np.ndarray
    points: int
    dtype: np.dtype
    keys: frozenset[str]


def file_layout(path: Path) -> Layout:
    """One shard. A ScanObjectNN file brings its other half, which is how a variant is chosen."""
    files = [path.name]
    if match := _SCAN_OBJECT_NN.fullmatch(path.name):
        pair = (f"{half}_{match[1]}.h5" for half in ("training", "test"))
        files = [file for file in pair if (path.parent / file).exists()]
    return _layout(path.parent, files)


def folder_layout(root: Path, files: Sequence[str]) -> Layout:
    """The shards `files`, given relative to `root`."""
    if variants := {match[1] for match in map(_SCAN_OBJECT_NN.fullmatch, files) if match}:
        variant = _SCAN_OBJECT_NN_BENCHMARK if _SCAN_OBJECT_NN_BENCHMARK in variants else min(variants)
        return _layout(root, [file for file in files if file.endswith(f"_{variant}.h5")])
    return _layout(root, files, _listed_splits(root))


def read_rows(
    root: Path, entries: Sequence[Entry], features: Sequence[str], prefix: int | None, parts: bool = False
) -> Iterator[np.ndarray]:
    """Yields each entry's first `prefix` points as `(N, 3)`, or `(N, 6)` with normals, a block at a time.

    With `parts`, each point's `pid` follows as one more column.
    """
    for file, group in itertools.groupby(entries, lambda entry: entry.file):
        path = root / file
        with _opened(path) as shard:
            step = max(_POINTS_PER_READ // shard["data"].shape[1], 1)
            rows = [entry.row for entry in group if entry.row is not None]
            start = None
            for row in rows:
                if start != row - row % step:
                    start = row - row % step
                    span = np.s_[start : start + step, :prefix]
                    block = _read_block(path, shard, span, features)
                    if parts:
                        block = np.concatenate([block, _read_parts(path, shard, span)], axis=-1)
                if not np.isfinite(points := block[row % step]).all():
                    raise InputError(f"{path}: cloud {row} holds a NaN or infinite value")
                yield points


def _listed_splits(root: Path) -> dict[str, str]:
    """The split of each shard that a `train_files.txt` or the like names. Their folder prefixes are stale."""
    listed = {}
    for split in ("train", "val", "test"):
        listing = root / f"{split}_files.txt"
        for line in read_lines(listing) if listing.exists() else ():
            file = PureWindowsPath(line).name
            if not (root / file).is_file():
                raise InputError(f"{root / file} is missing, though {listing.name} lists it")
            listed[file] = split
    return listed


def _layout(root: Path, files: Sequence[str], listed: dict[str, str] | None = None) -> Layout:
    # Where a split has a list, the list has the last word on its shards.
    listed = listed or {}
    splits = {file: split_in_name(file) for file in files}
    if listed:
        splits = {file: split for file, split in splits.items() if split and split not in listed.values()}
        splits.update(listed)
    refuse_mixed_splits(root, splits.items())

    scans = _SCAN_OBJECT_NN.fullmatch(files[0])
    class_names = _SCAN_OBJECT_NN_CLASSES if scans else _stored_class_names(root)
    headers = {file: _read_header(root / file, class_names) for file in sorted(splits)}
    labels = {file: header.labels for file, header in headers.items()}
    remarks = []
    if class_names is None:
        numbers = np.unique(np.concatenate(list(labels.values())))
        _refuse_untrained_numbers(root, labels, splits)
        labels = {file: np.searchsorted(numbers, stored) for file, stored in labels.items()}
        class_names = tuple(map(str, numbers))
        remarks.append("classes are named by number, as there is no shape_names.txt")
    if not scans and (unlisted := [file for file in files if file not in splits]):
        remarks.append(f"ignored {len(unlisted)} unlisted shards, such as {unlisted[0]}")

    entries: dict[str, list[Entry]] = {}
    for file, stored in labels.items():
        entries.setdefault(splits[file] or "train", []).extend(
            Entry(file, label, row) for row, label in enumerate(stored.tolist())
        )
    authors = all(_is_authors_shard(file, header, len(class_names)) for file, header in headers.items())
    kind = "the authors' ModelNet40 archive" if authors else "HDF5 shards"
    narrow = all(np.can_cast(header.dtype, np.float32) for header in headers.values())
    return Layout(
        root,
        f"ScanObjectNN ({scans[1]})" if scans else kind,
        class_names,
        entries,
        up_axis="y" if scans or authors else None,
        farthest_first=authors,
        dtype=np.float32 if narrow else np.float64,
        remarks=tuple(remarks),
    )


def _stored_class_names(root: Path) -> tuple[str, ...] | None:
    path = root / "shape_names.txt"
    return read_class_names(path) if path.exists() else None


def _refuse_untrained_numbers(root: Path, labels: dict[str, np.ndarray], splits: dict[str, str | None]) -> None:
    """With no list of classes, the training labels are what sets the range."""
    trained = [stored for file, stored in labels.items() if splits[file] == "train"]
    known = np.unique(np.concatenate(trained)) if trained else None
    for file, stored in labels.items():
        if known is not None and (strange := np.flatnonzero(~np.isin(stored, known))).size:
            raise InputError(
                f"{root / file}: `label` is out of range for cloud {strange[0]}: "
                f"no training cloud has label {stored[strange[0]]}"
            )


def _is_authors_shard(file: str, header: _Header, class_count: int) -> bool:
    # People copy the file names for their own data, and ShapeNetPart's shards have them too.
    return (
        re.fullmatch(r"ply_data_(train|test)\d\.h5", PurePosixPath(file).name) is not None
        and header.points == 2048
        and (class_count == 40 or "faceId" in header.keys)
    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        # Without locking, since read-only and network file systems refuse it.
        with h5py.File(path, "r", locking=False) as shard:
            yield shard
    except (OSError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a whole, readable HDF5 file: {cause}") from None


def _read_header(path: Path, class_names: Sequence[str] | None) -> _Header:
    with _opened(path) as shard:
        data = _array(path, shard, "data")
        if data.ndim != 3 or data.shape[1] < 1 or data.shape[2] < 3 or data.shape[1] <= 9 < data.shape[2]:
            raise InputError(f"{path}: `data` must have shape (clouds, points, 3). Received: {data.shape}")
        if len(data) > MAX_CLOUDS or data.size // max(len(data), 1) > 3 * MAX_POINTS:
            raise InputError(
                f"{path}: `data` has shape {data.shape}, past the limit of {MAX_CLOUDS:,} clouds "
                f"of {MAX_POINTS:,} points"
            )
        label = _array(path, shard, "label")
        if label.size != len(data):
            raise InputError(
                f"{path}: `label` must hold one class for each of the {len(data)} clouds. Received: {label.shape}"
            )
        limit = len(class_names) if class_names else 2**31
        labels = checked_labels(np.ravel(label[()]), len(data), f"{path}: `label`", limit)
        return _Header(labels, data.shape[1], data.dtype, frozenset(shard))


def _array(path: Path, shard: h5py.File, name: str) -> h5py.Dataset:
    array = shard.get(name)
    if not isinstance(array, h5py.Dataset) or array.shape is None or array.dtype.kind not in "biuf":
        raise InputError(f"{path} has no array of numbers named `{name}`. It holds: {sorted(shard)}")
    # HDF5 reads whatever was never written as zeros.
    if array.chunks:
        needed = math.prod(-(-size // chunk) for size, chunk in zip(array.shape, array.chunks, strict=True))
        whole = array.id.get_num_chunks() >= needed
    else:
        whole = array.is_virtual or array.id.get_storage_size() >= array.nbytes
    if not whole:
        raise InputError(f"{path}: `{name}` claims shape {array.shape}, but was not written in full")
    return array


def _read_block(path: Path, shard: h5py.File, block: tuple[slice, slice], features: Sequence[str]) -> np.ndarray:
    for feature in features:
        if feature != "normal":
            raise InputError(f"{path} has no {feature!r}: the only feature read from HDF5 shards is 'normal'")
    data = shard["data"][block]
    if not features:
        return data[..., :3]
    if "normal" in shard:
        normals = _array(path, shard, "normal")
        if normals.shape != (*shard["data"].shape[:2], 3):
            raise InputError(f"{path}: `normal` must have shape (clouds, points, 3). Received: {normals.shape}")
        return np.concatenate([data[..., :3], normals[block]], axis=-1)
    # Three more columns could as well be colours.
    if data.shape[-1] == 6 and np.mean(abs(np.linalg.norm(data[..., 3:], axis=-1) - 1) < 0.02) > 0.9:
        return data
    raise MissingFeatureError(
        f"{path} has no 'normal': there is no such array, and `data` holds no unit vectors", ["normal"]
    )


def _read_parts(path: Path, shard: h5py.File, block: tuple[slice, slice]) -> np.ndarray:
    stored, shape = _array(path, shard, "pid"), shard["data"].shape[:2]
    if stored.shape not in (shape, (*shape, 1)):
        raise InputError(f"{path}: `pid` must have shape {shape}, a part a point. Received: {stored.shape}")
    parts = np.atleast_3d(stored[block]).astype(np.float64)
    if not is_whole(parts) or abs(parts).max() > _MAX_PART:
        raise InputError(f"{path}: `pid` must hold whole numbers within ±{_MAX_PART:,}")
    return parts
