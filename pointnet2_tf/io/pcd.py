"""The Point Cloud Library's PCD, through pypcd4."""

import io
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud, is_whole
from pointnet2_tf.io.fields import check_complete, check_count, fits, to_cloud, to_columns, to_records
from pointnet2_tf.io.lines import filled, parse_rows, with_cell
from pointnet2_tf.io.names import COLOR, label_column

MAX_VALUES_PER_POINT = 10_000
_BEST_LZF_RATIO = 88
_DATA_LINE = re.compile(rb"[\r\n]DATA[ \t]+\w+[ \t]*(?:\r?\n|\r)")


def _open(path: Path) -> tuple[MetaData, bytes]:
    """The header and the body."""
    data = path.read_bytes()
    end = _DATA_LINE.search(data)
    if end is None:
        raise InputError("is truncated or not a PCD file: its header has no DATA line")
    lines = filled(data[: end.end()].decode("utf-8-sig", "replace").splitlines())
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    # COUNT is optional, and the older versions that pypcd4 refuses differ in nothing that we use.
    lines = ["COUNT" + " 1" * len(fields), *lines, "VERSION 0.7"]
    header = MetaData.parse_header(lines)
    check_count(header.points)
    if not header.points:
        raise InputError("has no points")
    if not len(header.fields) == len(header.size) == len(header.type) == len(header.count):
        raise InputError("its header is damaged: FIELDS, SIZE, TYPE and COUNT differ in length")
    if sum(header.count) > MAX_VALUES_PER_POINT:
        raise InputError(f"claims {sum(header.count):,} values a point; the limit is {MAX_VALUES_PER_POINT:,}")
    return header, data[end.end() :]


def _lines(header: MetaData, body: bytes) -> list[str]:
    lines = filled(body.decode("latin-1").splitlines())
    check_complete(len(lines), header.points)
    return lines[: header.points]


def _records(header: MetaData, body: bytes) -> np.ndarray:
    layout = header.build_dtype()
    if header.data == Encoding.BINARY:
        check_complete(len(body) // layout.itemsize, header.points)
        return np.frombuffer(body, layout, header.points)
    packed, unpacked = struct.unpack_from("<II", body)
    check_complete(len(body) - 8, packed, "compressed bytes")
    check_complete(min(unpacked, _BEST_LZF_RATIO * packed) // layout.itemsize, header.points)
    if unpacked != header.points * layout.itemsize:
        raise InputError(f"is damaged: {unpacked:,} bytes cannot be {header.points:,} points")
    try:
        return PointCloud.from_fileobj(io.BytesIO(header.compose_header().encode() + body)).pc_data  # type: ignore[arg-type]
    except (RuntimeError, TypeError) as error:
        raise InputError("is damaged: its points cannot be decompressed") from error


def _places(header: MetaData) -> dict[str, int]:
    """Each scalar field's place in a row. Padding and histograms are left out."""
    starts = np.cumsum([0, *header.count[:-1]]).tolist()
    fields = zip(header.fields, starts, header.count, strict=True)
    return {name: start for name, start, count in fields if count == 1 and not name.startswith("#")}


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    header, body = _open(path)
    if header.data == Encoding.ASCII:
        # pypcd4 refuses runs of spaces, and would round the text to float32.
        table = parse_rows(_lines(header, body), sum(header.count), "point")
        fields = {name: table[:, place] for name, place in _places(header).items()}
    else:
        records = _records(header, body)
        fields = {name: records[name] for name in _places(header)}
    packed = fields.pop("rgb", fields.pop("rgba", None))
    if packed is not None:
        # Three bytes in the bits of a float32, which text files may spell as that float or as an integer.
        spelled_as_integer = packed.dtype != np.float32 and is_whole(packed)
        bits = packed.astype(np.int64) if spelled_as_integer else packed.astype(np.float32).view(np.uint32)
        fields.update(zip(COLOR, [(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)], strict=True))
    return to_cloud(fields.items())


def _label_type(labels: np.ndarray) -> type[np.integer]:
    # The library's own labelled point types hold a uint32.
    return np.uint32 if fits(labels, 0, 2**32 - 1) else np.int64


def write(path: Path, cloud: Cloud) -> None:
    columns = {re.sub(r"\W", "_", name): values for name, values in to_columns(cloud).items()}
    if cloud.colors is not None:
        red, green, blue = (columns.pop(name).astype(np.uint32) for name in COLOR)
        columns["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
    if cloud.labels is not None:
        columns["label"] = cloud.labels.astype(_label_type(cloud.labels))
    # The library reads coordinates and normals only as float32, so use that wherever it loses nothing.
    if np.array_equal(cloud.xyz.astype(np.float32), cloud.xyz, equal_nan=True):
        columns |= {axis: columns[axis].astype(np.float32) for axis in "xyz"}
    if cloud.normals is not None:
        columns |= {f"normal_{axis}": columns.pop(f"n{axis}").astype(np.float32) for axis in "xyz"}
    types = [np.float32 if values.dtype == np.float16 else values.dtype for values in columns.values()]
    points = PointCloud.from_points(list(columns.values()), list(columns), types)
    points.save(path, Encoding.BINARY)


def copy_with_labels(source: Path, destination: Path, labels: np.ndarray, columns: Sequence[str] | None) -> None:
    header, body = _open(source)
    places = _places(header)
    found = label_column(places)
    name = "label" if found is None else list(places)[found]
    labels = labels.astype(_label_type(labels))
    kinds = dict(zip(header.fields, zip(header.size, header.type, header.count, strict=True), strict=True))
    kinds[name] = (labels.itemsize, "U" if labels.dtype.kind == "u" else "I", 1)
    size, kind, count = zip(*kinds.values(), strict=True)
    labelled = header.derive(fields=tuple(kinds), size=size, type=kind, count=count)

    if header.data == Encoding.ASCII:
        rows = zip(_lines(header, body), labels.tolist(), strict=True)
        with destination.open("w", encoding="latin-1", newline="") as file:
            file.write(labelled.compose_header())
            file.writelines(f"{with_cell(line, places.get(name), label)}\n" for line, label in rows)
    else:
        records = _records(header, body)
        # Padding gets new made-up names each time that a header is parsed, so match the fields by place.
        fields = zip(header.build_dtype().names or (), records.dtype.names or (), strict=True)
        records = to_records({ours: records[theirs] for ours, theirs in fields} | {name: labels})
        PointCloud(labelled, records).save(destination, header.data)
