"""Clouds with a label for every point, which parts and scenes share.

In the cache a row is xyz, the features, and last the integer that the file gave the point.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf import io
from pointnet2_tf.data import cache, reading
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.layout import Entry
from pointnet2_tf.data.loading import Loader, Options
from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import is_whole
from pointnet2_tf.io.names import COLUMNS_HINT, UNNAMED

MAX_CLASSES = 4096
_MAX_LABEL = 2**53  # Beyond it, float64 cannot tell integers apart.
_LARGE_FILE_BYTES = 2**22

# A class of points: the label of their cloud, which is its category, and their value in its file.
Key = tuple[int, int]
CloudReader = Callable[[Sequence[Path], Sequence[str] | None], io.Cloud]


@dataclasses.dataclass(frozen=True)
class _Source:
    name: Path
    files: tuple[Path, ...]

    def __str__(self) -> str:
        return str(self.name)


def read_labelled(files: Sequence[Path], columns: Sequence[str] | None, mesh_points: int | None = None) -> io.Cloud:
    """A cloud, or a mesh's vertices or samples. Without a label column, a last one that can only be it serves."""
    cloud = io.read(files[0], mesh_points=mesh_points, columns=columns)
    if cloud.labels is not None:
        return cloud
    unnamed = [name for name in cloud.attributes if UNNAMED.fullmatch(name)]
    whole = [name for name in unnamed if is_whole(cloud.attributes[name])]
    width = cloud.columns(list(cloud.attributes)).shape[1]
    if columns is None and whole == [f"column{width}"]:
        return dataclasses.replace(cloud, labels=cloud.attributes[whole[0]])
    if unnamed:
        raise InputError(f"{files[0]}: which of its columns holds the labels is unclear; {COLUMNS_HINT}")
    raise InputError(f"{files[0]}: has no labels: no field named label, class or classification holds whole numbers")


def read_files(root: Path, read_cloud: CloudReader, entries: list[Entry], options: Options) -> Iterator[np.ndarray]:
    """The cache's rows for each entry, on every core."""
    sources = [_Source(root / entry.file, tuple(root / file for file in entry.files)) for entry in entries]
    total_bytes = sum(file.stat().st_size for source in sources for file in source.files)
    per_worker = 1 if total_bytes > _LARGE_FILE_BYTES * len(sources) else reading.SMALL_FILES_PER_WORKER
    read = functools.partial(_read_source, read_cloud, options)
    return reading.until_error(reading.read_each(read, sources, per_worker))


def labelled_rows(cloud: io.Cloud, options: Options) -> np.ndarray:
    assert cloud.labels is not None
    if cloud.labels.min() < -_MAX_LABEL or cloud.labels.max() > _MAX_LABEL:
        raise InputError(f"{cloud.source} has a label past the limit of ±{_MAX_LABEL:,}")
    points = reading.upright_points(cloud, options["features"], options["up_axis"], options["target_up_axis"])
    return reading.finite_rows(np.column_stack([points, cloud.labels]), cloud.source)


def common_features(loader: Loader, candidates: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `candidates` that every training file has."""
    split = "train" if loader.entries["train"] else "test"

    def narrowed() -> tuple[str, ...]:
        # Files nearly always agree, so the first settles it and the rest are parsed once, into the cache.
        features = candidates
        while features:
            loader.options["features"] = features
            try:
                loader.clouds(split)
                break
            except reading.MissingFeatureError as error:
                features = tuple(name for name in features if name not in error.missing)
        return features

    settings = [candidates, loader.options["columns"]]
    return tuple(cache.remembered(loader.layout.root, settings, cache.digest(loader.keys(split)), narrowed))


def values_by_cloud(clouds: Clouds) -> list[list[int]]:
    """The distinct label values of each cloud."""
    found = []
    for name, rows in zip(clouds.names, clouds, strict=True):
        values = np.unique(rows[:, -1])
        _check_class_count(len(values), name)
        found.append(values.astype(np.int64).tolist())
    return found


def keys_of(clouds: Clouds, values: Sequence[Sequence[int]]) -> set[Key]:
    return {(label, value) for label, held in zip(clouds.labels.tolist(), values, strict=True) for value in held}


def with_classes(dataset: Dataset, values: Mapping[str, list[list[int]]], keys: Sequence[Key], root: Path) -> Dataset:
    """Takes the label column off the rows, and gives each point the place of its class among `keys`.

    `values` has the `values_by_cloud` of each split. Points with one of the ignored values get -1.
    """
    _check_class_count(len(keys), root)
    numbers = {key: number for number, key in enumerate(keys)}

    def numbered(clouds: Clouds, held: list[list[int]]) -> Clouds:
        row_labels = np.zeros(len(clouds.rows), np.int16)
        for index, (category, rows) in enumerate(zip(clouds.labels.tolist(), clouds, strict=True)):
            table = [-1 if value in dataset.ignored_values else numbers.get((category, value)) for value in held[index]]
            if None in table:
                raise InputError(
                    f"{root / clouds.names[index]} has the label {held[index][table.index(None)]}, "
                    "which this release does not use there"
                )
            places = np.searchsorted(np.array(held[index], rows.dtype), rows[:, -1])
            row_labels[clouds.starts[index] :][: len(rows)] = np.array(table, np.int16)[places]
        return dataclasses.replace(clouds, rows=clouds.rows[:, : max(clouds.width - 1, 3)], row_labels=row_labels)

    return dataclasses.replace(
        dataset,
        train=numbered(dataset.train, values["train"]),
        test=numbered(dataset.test, values["test"]),
        label_values=tuple(value for _, value in keys),
    )


def remarks_on(dataset: Dataset, keys: Sequence[Key], trained: set[Key], tested: set[Key]) -> list[str]:
    """Names the features, and the classes that a model has no way to learn."""
    remarks = [f"uses {', '.join(dataset.features)}"] if dataset.features else []
    unseen = [name for name, key in zip(dataset.class_names, keys, strict=True) if key in tested - trained]
    if trained and unseen:
        names = ", ".join(unseen[:5]) + (f" and {len(unseen) - 5} more" if len(unseen) > 5 else "")
        remarks.append(f"no training point is of {names}, so such test points will count as wrong")
    return remarks


def _read_source(read_cloud: CloudReader, options: Options, source: _Source) -> np.ndarray:
    return labelled_rows(read_cloud(source.files, options["columns"]), options)


def _check_class_count(count: int, subject: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{subject} has {count:,} different labels, past the limit of {MAX_CLASSES:,}. "
            f"If they were taken from the wrong column, {COLUMNS_HINT}"
        )
