"""Non-rigid shapes: from meshes to points with pose-independent features and coordinates.

The cache holds two arrays for each mesh, neither of which depends on the split or the projection.
Its *samples* have a row for each point: xyz, the three corners of its face, and their weights.
Its *table* holds the embedding and the signatures in half precision, with a row for each vertex or
for each sample, whichever are fewer.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointnet2_tf import io
from pointnet2_tf.data import cache, loading, shrec15
from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.folders import find_layout
from pointnet2_tf.data.layout import Entry, Layout
from pointnet2_tf.data.loading import SPLITS, Division, Loader, Options
from pointnet2_tf.data.projection import FEATURE_WIDTH, Projection
from pointnet2_tf.data.reading import MESH_SURPLUS, Outcome, read_each, until_error
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.geodesic import EMBEDDING_WIDTH
from pointnet2_tf.geometry.intrinsic import intrinsics, one_thread
from pointnet2_tf.geometry.mesh import Mesh, cleaned
from pointnet2_tf.geometry.surface import sample_surface

__all__ = ["FOLDS", "MODES", "Mode", "Projection", "load_nonrigid", "read_nonrigid", "read_nonrigid_shapes"]

FOLDS = 5

_CACHE_FORMAT = 1  # Raise the number whenever samples or tables change.
_FILES_PER_WORKER = 8
_NO_FACES = "has no faces. Non-rigid shapes must be meshes, not point clouds"
_XYZ, _CORNERS, _WEIGHTS = slice(0, 3), slice(3, 6), slice(6, 9)


class Mode(NamedTuple):
    """How many columns of a row are coordinates, and how many features follow them."""

    dimensions: int
    features: int


MODES = {
    "xyz": Mode(3, 0),
    "euclidean": Mode(3, FEATURE_WIDTH),
    "geodesic": Mode(EMBEDDING_WIDTH, FEATURE_WIDTH),
}
"""The rows of the paper's table 3."""


def load_nonrigid(
    source: str | Path,
    *,
    mode: str,
    num_point: int = 1024,
    projection: Projection | None = None,
    fold: int | None = None,
    seed: int = 0,
    splits: Sequence[str] = SPLITS,
    make_split: bool = True,
) -> tuple[Dataset, Projection | None]:
    """Loads class folders of meshes, or SHREC15, with the rows that `read_nonrigid` gives.

    Args:
        mode: one of `MODES`.
        projection: a trained model's. If None, one is fitted on the training split.
        fold: for data with no split, which of `FOLDS` stratified folds is the test data. If None,
            SHREC15 takes fold 0 and other data is split as by `load_shapes`.
        seed: chooses the folds or the split.
        splits: which of "train" and "test" to load.
        make_split: if False, and there is no `fold`, data with no split is all test data.

    Returns:
        The data set, and the projection that made its features, which is None for "xyz".

    Example:
        >>> dataset, projection = load_nonrigid("SHREC15", mode="geodesic", fold=2)
        >>> len(dataset.test), dataset.test[0].shape
        (240, (2048, 72))
    """
    _check_arguments(mode, num_point, splits)
    if fold is not None and fold not in range(FOLDS):
        raise InputError(f"`fold` must be from 0 to {FOLDS - 1}. Received: fold={fold}")
    root = Path(source).expanduser()
    layout = shrec15.shrec15_layout(root) or find_layout(root)
    loader = _loader(layout, _samples, np.float32, num_point)
    if fold is not None and loader.entries["test"]:
        raise InputError(f"{root} has a test split of its own, so `fold` does not apply. Leave it out")

    divide = None
    if fold is not None or (make_split and layout.kind == shrec15.KIND):
        divide = functools.partial(_divide_by_fold, fold=fold or 0, seed=seed)
    elif make_split:
        divide = functools.partial(loading.divide_by_label, seed=seed)
    needed = [*{*splits, "train"}] if MODES[mode].features and projection is None else splits
    samples = loader.dataset(needed, divide, "meshes")
    samples = loader.described(samples, loading.counted(len(layout.class_names), "class", "classes"))

    tables = None
    if MODES[mode].features:
        if projection is None and not samples.train:
            raise InputError(f"{root} has no training meshes to fit the features on. Pass a `projection`")
        tables = _loader(layout, _table, np.float16, num_point).dataset(needed, divide)
        with one_thread():
            projection = projection or Projection.fit(map(_weighted, samples.train, tables.train))

    def assembled(split: str) -> Clouds:
        clouds = getattr(samples, split) if split in splits else Clouds.empty(0)
        rows = np.empty((len(clouds), MESH_SURPLUS * num_point, sum(MODES[mode])), np.float32)
        for index in cache.progress(range(len(rows)), len(rows), "Projecting", "mesh"):
            table = getattr(tables, split)[index] if tables else None
            rows[index] = _rows(clouds[index], table, mode, projection)
        return Clouds.from_rows(rows.reshape(-1, rows.shape[2]), clouds.sizes, clouds.labels, clouds.names)

    dataset = dataclasses.replace(
        samples, train=assembled("train"), test=assembled("test"), features=("intrinsic",) if tables else ()
    )
    return dataset, projection if tables else None


def read_nonrigid(
    path: str | Path, *, mode: str, num_point: int = 1024, projection: Projection | None = None
) -> np.ndarray:
    """Reads a mesh as float32 `(2*num_point, D+C)`: coordinates, then features, as `MODES[mode]` counts them.

    The coordinates are those of the mesh once it is centred and scaled to unit area.

    >>> read_nonrigid("cat.obj", mode="geodesic", projection=projection).shape
    (2048, 72)
    """
    _check_reading(mode, num_point, projection)
    mesh = _read_mesh(path)
    table = _mesh_table(mesh, num_point) if MODES[mode].features else None
    return _rows(_mesh_samples(mesh, num_point), table, mode, projection)


def read_nonrigid_shapes(
    paths: Iterable[str | Path], *, mode: str, num_point: int = 1024, projection: Projection | None = None
) -> Generator[Outcome, None, None]:
    """`read_nonrigid` on every core. Yields, in order, each file's rows or the `InputError` it caused."""
    _check_reading(mode, num_point, projection)
    read = functools.partial(read_nonrigid, mode=mode, num_point=num_point, projection=projection)
    return read_each(read, list(paths), _FILES_PER_WORKER)


def _check_arguments(mode: str, num_point: int, splits: Sequence[str] = SPLITS) -> None:
    loading.check_arguments((), splits, (), num_point)
    if mode not in MODES:
        raise InputError(f"`mode` must be one of {', '.join(MODES)}. Received: mode={mode!r}")


def _check_reading(mode: str, num_point: int, projection: Projection | None) -> None:
    _check_arguments(mode, num_point)
    if MODES[mode].features and projection is None:
        raise InputError(f"Mode {mode!r} needs the `projection` that the model was trained with")


def _divide_by_fold(whole: Clouds, fold: int, seed: int) -> Division:
    if seed < 0:
        raise InputError(f"`seed` must not be negative. Received: seed={seed}")
    if len(whole) < FOLDS:
        raise InputError(f"`fold` needs at least {FOLDS} meshes, but the data has {len(whole)}")
    shuffled = np.random.RandomState(np.random.PCG64(seed)).permutation(len(whole))
    held_out = np.zeros(len(whole), bool)
    # Dealing on from class to class evens out the folds' sizes too.
    held_out[shuffled[np.argsort(whole.labels[shuffled], kind="stable")][fold::FOLDS]] = True
    remark = f"fold {fold} of folds 0 to {FOLDS - 1} is held out (seed {seed})"
    return Division(whole.select(~held_out), whole.select(held_out), remark)


def _loader(
    layout: Layout, compute: Callable[[int, Path], np.ndarray], dtype: type[np.floating], num_point: int
) -> Loader:
    """Caches what `compute` gives for each mesh."""

    def read(entries: list[Entry], _: Options) -> Iterator[np.ndarray]:
        if entries and entries[0].row is not None:
            raise InputError(f"{layout.root / entries[0].file}: {_NO_FACES}")
        paths = [layout.root / entry.file for entry in entries]
        return until_error(read_each(functools.partial(compute, num_point), paths, _FILES_PER_WORKER))

    loader = Loader(dataclasses.replace(layout, dtype=dtype), read, (None, "z", None), None)
    loader.options.update(features=(), num_point=int(num_point), nonrigid=[compute.__name__, _CACHE_FORMAT])
    return loader


def _read_mesh(path: str | Path) -> Mesh:
    cloud = io.read(path, mesh_points=None)
    if cloud.faces is None or not len(cloud.faces):
        raise InputError(f"{path}: {_NO_FACES}")
    try:
        return cleaned(cloud.xyz, cloud.faces)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _samples(num_point: int, path: Path) -> np.ndarray:
    return _mesh_samples(_read_mesh(path), num_point)


def _table(num_point: int, path: Path) -> np.ndarray:
    return _mesh_table(_read_mesh(path), num_point)


def _mesh_samples(mesh: Mesh, num_point: int) -> np.ndarray:
    samples = sample_surface(*mesh, MESH_SURPLUS * num_point)
    return np.hstack([samples.xyz, samples.corners, samples.weights], dtype=np.float32)


def _mesh_table(mesh: Mesh, num_point: int) -> np.ndarray:
    table = np.hstack(intrinsics(mesh))
    if len(table) >= MESH_SURPLUS * num_point:
        table = _at_samples(table, _mesh_samples(mesh, num_point))
    return table.astype(np.float16)


def _at_samples(values: np.ndarray, samples: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nkc->nc", samples[:, _WEIGHTS], values[samples[:, _CORNERS].astype(np.intp)])


def _weighted(samples: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A table's signatures, and how many samples each of them stands for."""
    weights: np.ndarray = np.ones(len(table))
    if len(table) < len(samples):
        corners = samples[:, _CORNERS].astype(np.intp)
        weights = np.bincount(corners.ravel(), samples[:, _WEIGHTS].ravel(), len(table))
    return table[:, EMBEDDING_WIDTH:], weights


def _rows(samples: np.ndarray, table: np.ndarray | None, mode: str, projection: Projection | None) -> np.ndarray:
    if table is None or projection is None:
        return samples[:, _XYZ].copy()
    with one_thread():
        rows = np.hstack([table[:, :EMBEDDING_WIDTH], projection(table[:, EMBEDDING_WIDTH:])])
    if len(table) < len(samples):
        rows = _at_samples(rows, samples)
    return rows if mode == "geodesic" else np.hstack([samples[:, _XYZ], rows[:, EMBEDDING_WIDTH:]])
