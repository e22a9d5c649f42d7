"""NumPy's NPY and NPZ. Nothing is ever unpickled."""

import math
import shutil
import tokenize
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import check_complete, check_count, to_cloud
from pointnet2_tf.io.names import VECTORS, canonical, canonical_names, has_xyz, label_column
from pointnet2_tf.io.unnamed import name_columns

MAX_COLUMNS = 1024
MAX_UNPACKED_BYTES = 32 * 2**30
_BEST_DEFLATE_RATIO = 1032
_POINT_KEYS = ("xyz", "points", "point", "pos", "positions", "coord", "coords", "vertices", "data", "arr_0")

Columns = list[tuple[str, np.ndarray]]


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    if path.suffix.lower() == ".npz":
        return _from_archive(_load_archive(path), columns)
    with path.open("rb") as file:
        array = _load(file, path.stat().st_size)
    if array is None:
        raise InputError("holds pickled objects, which could run code; save an array of numbers")
    return to_cloud(_split(array, columns))


def _load(file: IO[bytes], size: int) -> np.ndarray | None:
    """The array in `size` bytes of NPY, or None if it is pickled."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, _, dtype = read_header(file)
    except (tokenize.TokenError, SyntaxError, TypeError) as error:
        raise InputError("is damaged: an array's header makes no sense") from error
    if dtype.hasobject:
        return None
    check_count(max(shape, default=0), "rows")
    if row_bytes := math.prod(shape[1:]) * dtype.itemsize:
        check_complete((size - file.tell()) // row_bytes, math.prod(shape[:1]), "rows")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _load_archive(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        unpacked = sum(member.file_size for member in members)
        limit = min(MAX_UNPACKED_BYTES, _BEST_DEFLATE_RATIO * path.stat().st_size)
        if unpacked > limit:
            raise InputError(f"claims to unpack to {unpacked:,} bytes; the limit for its size is {limit:,}")
        for member in members:
            try:
                with archive.open(member) as file:
                    array = _load(file, member.file_size)
            except (RuntimeError, OSError) as error:  # Encrypted, an unknown compression or a bad offset.
                raise InputError(f"cannot be unpacked: {error}") from error
            if array is not None:
                arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _split(array: np.ndarray, columns: Sequence[str] | None) -> Columns:
    if array.dtype.names:
        return [pair for name in array.dtype.names for pair in _named(name, array.ravel()[name], array.size)]
    shape = array.shape
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and 3 <= len(array) <= 16 and array.shape[1] > 32:
        array = array.T  # Channels first, as PyTorch code keeps them.
    if array.ndim != 2 or array.shape[1] > MAX_COLUMNS or array.dtype.kind not in "fiu":
        raise InputError(f"must hold one cloud: numbers of shape (N, 3 or more), not {array.dtype} {shape}")
    return list(zip(name_columns(array, columns), array.T, strict=True))


def _named(name: str, array: np.ndarray, count: int) -> Columns:
    """The columns of an array that has a value, a normal or a colour for each point; else none."""
    if array.dtype.kind not in "biuf":
        return []
    if array.shape in ((count,), (count, 1)):
        return [(name, array.ravel())]
    parts = ("x", "y", "z") if name.lower() in _POINT_KEYS else VECTORS.get(canonical(name))
    if parts and array.shape in ((count, 3), (count, 4)):
        return list(zip(parts, array.T[:3], strict=True))
    return []


def _from_archive(arrays: dict[str, np.ndarray], columns: Sequence[str] | None) -> Cloud:
    keys = {name.lower(): name for name in arrays}
    faces = arrays.pop(keys["faces"]) if "faces" in keys else None
    if faces is not None and (faces.shape[1:] != (3,) or faces.dtype.kind not in "iu"):
        raise InputError(f"`faces` must be integers of shape (F, 3), not {faces.dtype} {faces.shape}")
    meanings = canonical_names(arrays)
    if has_xyz(meanings):
        fields, count = [], list(arrays.values())[meanings.index("x")].size
    else:
        candidates = [keys[key] for key in _POINT_KEYS if key in keys][:1] or [
            name for name, array in arrays.items() if array.ndim >= 2 and canonical(name) not in VECTORS
        ]
        if len(candidates) != 1:
            raise InputError(
                f"needs an array of numbers named `points` or `xyz`, and pickled ones are never loaded; "
                f"it has: {', '.join(arrays) or 'none'}"
            )
        points = arrays.pop(candidates[0])
        fields = _split(points, None if points.shape[-1:] == (3,) else columns)
        count = len(fields[0][1]) if fields else 0
    named = [pair for name, array in arrays.items() for pair in _named(name, array, count)]
    # An array with a name of its own wins over a column of the same meaning.
    taken = set(canonical_names(name for name, _ in named)) - {"x", "y", "z"}
    return to_cloud([pair for pair in fields if pair[0] not in taken] + named, faces)


def write(path: Path, cloud: Cloud) -> None:
    arrays = {"points": cloud.xyz, **cloud.attributes, "label": cloud.labels, "faces": cloud.faces}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            if array is not None:
                _add(archive, name, array)


def copy_with_labels(source: Path, destination: Path, labels: np.ndarray, columns: Sequence[str] | None) -> None:
    arrays = _load_archive(source)
    names = [name for name, array in arrays.items() if _named(name, array, len(labels))]
    place = label_column(names)
    field = names[place] if place is not None and canonical(names[place]) == "label" else "label"
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as copy:
        if field not in names and f"{field}.npy" in original.namelist():
            field = "semantic_label"  # `label` holds something else, such as the class of the whole shape.
        for name in original.namelist():
            if name != f"{field}.npy":
                with original.open(name) as old, copy.open(name, "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new)
        _add(copy, field, labels)


def _add(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        npy.write_array(file, np.asarray(array), allow_pickle=False)
