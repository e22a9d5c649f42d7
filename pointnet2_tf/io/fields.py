"""Between a file's named columns and a `Cloud`. Every format goes through here."""

from collections.abc import Iterable

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud, is_whole
from pointnet2_tf.io.names import VECTORS, XYZ, canonical_names, has_xyz, label_column

MAX_POINTS = 1_000_000_000


def check_count(count: int, what: str = "points") -> None:
    """Refuses a header's count before anything is allocated for it."""
    if not 0 <= count <= MAX_POINTS:
        raise InputError(f"its header claims {count:,} {what}; the limit is {MAX_POINTS:,}")


def check_complete(found: int, promised: int, what: str = "points") -> None:
    check_count(promised, what)
    if found < promised:
        raise InputError(f"is truncated: it promises {promised:,} {what} but holds {max(found, 0):,}")


def to_cloud(columns: Iterable[tuple[str, np.ndarray]], faces: np.ndarray | None = None) -> Cloud:
    """Builds a cloud of all rows, finite or not, from (name, `(N,)` values) pairs."""
    pairs = list(columns)
    names = canonical_names(name for name, _ in pairs)
    if not has_xyz(names):
        raise InputError(f"has no x, y and z among its fields: {', '.join(names)}")
    fields = {name: values for name, (_, values) in zip(names, pairs, strict=True)}

    xyz = np.stack([fields.pop(axis) for axis in XYZ], axis=1, dtype=np.float64)
    place = label_column(names)
    labels = fields.pop(names[place]) if place is not None and is_whole(fields[names[place]]) else None
    attributes = {
        name: np.stack([fields.pop(part) for part in parts], axis=1)
        for name, parts in VECTORS.items()
        if fields.keys() >= set(parts)
    }
    if "color" in attributes:
        attributes["color"] = _unit_colors(attributes["color"])
    for name, values in fields.items():
        # Native and compact, so that no column keeps the whole file in memory.
        compact = np.require(values, values.dtype.newbyteorder("="), ["C", "W"])
        attributes[f"{name}_value" if name in VECTORS else name] = compact

    if faces is None or not len(faces):
        return Cloud(xyz, attributes, labels)
    if faces.min() < 0 or faces.max() >= len(xyz):
        raise InputError(f"a face uses a vertex that is not among its {len(xyz):,} vertices")
    return Cloud(xyz, attributes, labels, faces.astype(np.int64, copy=False))


def _unit_colors(colors: np.ndarray) -> np.ndarray:
    # The type does not tell the depth: 8-bit values are common in 16-bit and floating-point fields.
    brightest = np.fmax.reduce(colors, axis=None, initial=0)
    white = 65535 if brightest > 255 else 1 if brightest < 1.5 and colors.dtype.kind == "f" else 255
    scaled = colors.astype(np.float32)
    scaled /= white
    return scaled.clip(0, 1, out=scaled)


def to_columns(cloud: Cloud) -> dict[str, np.ndarray]:
    """The inverse of `to_cloud`: a `(N,)` array for each column. Colours become 0-255."""
    columns = dict(zip(XYZ, cloud.xyz.T, strict=True))
    for name, values in cloud.attributes.items():
        values = np.asarray(values)
        if name == "color":
            values = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
        if values.ndim == 1:
            columns[name] = values.astype(np.uint8) if values.dtype == bool else values
        else:
            parts = VECTORS.get(name, [f"{name}_{index}" for index in range(values.shape[1])])
            columns.update(zip(parts, values.T, strict=True))
    if cloud.labels is not None:
        columns["label"] = narrow_labels(cloud.labels)
    return columns


def fits(values: np.ndarray, lowest: float, highest: float) -> bool:
    return bool(values.min() >= lowest and values.max() <= highest)


def narrow_labels(labels: np.ndarray) -> np.ndarray:
    """int32 where that loses nothing, since many programs read no wider integer."""
    return labels.astype(np.int32) if fits(labels, -(2**31), 2**31 - 1) else labels


def to_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    """Packs `(N,)` columns into N rows of bytes, each column in its own type."""
    return np.rec.fromarrays(list(columns.values()), [(name, part.dtype) for name, part in columns.items()])
