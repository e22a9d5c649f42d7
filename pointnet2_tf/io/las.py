"""LAS and LAZ, through laspy."""

import contextlib
import copy
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import laspy
import lazrs
import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud, is_whole
from pointnet2_tf.io.fields import check_complete, check_count, fits, narrow_labels, to_cloud, to_columns
from pointnet2_tf.io.names import COLOR, XYZ, label_column

CHUNK_POINTS = 500_000
MAX_LAZ_CHUNK_POINTS = 20_000_000
# A point format has room for these whether or not the sensor recorded them; all zeros means it did not.
_OPTIONAL = (("intensity",), ("return_number",), ("number_of_returns",), COLOR)
_VLR_HEADER_BYTES = 54
_UNCHUNKED = 1  # The first LASzip compressor, which has no table of chunks.


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[laspy.LasReader]:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(104)
        if not start.startswith(b"LASF"):
            raise InputError("is not a LAS or LAZ file: it does not start with LASF")
        points_offset, record_count = struct.unpack_from("<II", start, 96)
        if max(points_offset, record_count * _VLR_HEADER_BYTES) > size:
            raise InputError("is truncated: it ends within its header")
        file.seek(0)
        try:
            with laspy.open(file, closefd=False, read_evlrs=False) as reader:
                _check_extent(path, reader.header, size)
                yield reader
        except (laspy.LaspyException, lazrs.LazrsError) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _created(path: Path, header: laspy.LasHeader) -> Iterator[laspy.LasWriter]:
    compress = path.suffix.lower() == ".laz"
    with path.open("wb") as file:
        try:
            with laspy.LasWriter(file, header, do_compress=compress, closefd=False) as writer:
                yield writer
        except lazrs.LazrsError:
            # lazrs hides why a write failed. If the disk is full, one more write says so.
            file.write(bytes(2**24))
            raise


def _check_extent(path: Path, header: laspy.LasHeader, size: int) -> None:
    """Compares the header's claims with the file, since the libraries allocate whatever is claimed."""
    check_count(header.point_count)
    if not header.point_count:
        raise InputError("has no points")
    if header.number_of_evlrs and header.start_of_first_evlr + header.number_of_evlrs * _VLR_HEADER_BYTES > size:
        raise InputError("is truncated: the records that follow its points are missing")
    if not header.are_points_compressed:
        check_complete((size - header.offset_to_point_data) // header.point_format.size, header.point_count)
    else:
        _check_chunks(path, header, size)


def _check_chunks(path: Path, header: laspy.LasHeader, size: int) -> None:
    """lazrs aborts the whole process when a damaged size makes an allocation fail."""
    description = header.vlrs.get("LasZipVlr")[0].record_data
    compression = lazrs.LazVlr(description)
    if compression.item_size() != header.point_format.size:
        raise InputError("is damaged: its header and its compressed points differ in size")
    if description[0] == _UNCHUNKED:
        return
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        (table_offset,) = struct.unpack("<q", file.read(8))
        if table_offset == -1:  # A writer that cannot seek puts the offset last.
            file.seek(size - 8)
            (table_offset,) = struct.unpack("<q", file.read(8))
        if not 0 < table_offset <= size - 8:
            raise InputError(f"is truncated: its compressed points need {table_offset:,} bytes, not {size:,}")
        file.seek(table_offset + 4)
        if struct.unpack("<I", file.read(4))[0] * header.point_format.size > size:
            raise InputError("is damaged: its table of compressed chunks is larger than the file")
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, compression)
    if sum(length for _, length in chunks) > size:
        raise InputError("is damaged or truncated: its compressed chunks are larger than the file")
    if sum(count for count, _ in chunks) < header.point_count:
        raise InputError(f"is truncated: it promises {header.point_count:,} points but holds fewer")
    if max(count for count, _ in chunks) > MAX_LAZ_CHUNK_POINTS:
        raise InputError(f"is damaged, or its compressed chunks exceed {MAX_LAZ_CHUNK_POINTS:,} points")


def count_points(path: Path) -> int:
    with _opened(path) as reader:
        return int(reader.header.point_count)


def _scalar_names(point_format: laspy.PointFormat) -> list[str]:
    return [
        each.name for each in point_format.dimensions if each.num_elements == 1 and each.name not in ("X", "Y", "Z")
    ]


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    with _opened(path) as reader:
        fields: dict[str, np.ndarray] = {}
        count, done = reader.header.point_count, 0
        for points in reader.chunk_iterator(CHUNK_POINTS):
            for name in [*XYZ, *_scalar_names(points.point_format)]:
                values = np.asarray(points[name])
                if not done:  # Allocated only once a chunk has proved readable.
                    fields[name] = np.empty(count, values.dtype)
                fields[name][done : done + len(points)] = values
            done += len(points)
        check_complete(done, count)
    absent = {name for group in _OPTIONAL if not any(np.any(fields.get(each)) for each in group) for name in group}
    return to_cloud((name, values) for name, values in fields.items() if name not in absent)


def write(path: Path, cloud: Cloud) -> None:
    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    lowest, highest = cloud.xyz.min(axis=0), cloud.xyz.max(axis=0)
    header.offsets = np.round((lowest + highest) / 2)
    # The finest power of ten at which the extent fits 32 bits.
    header.scales = 10 ** np.ceil(np.log10(((highest - lowest) / 2 + 1) / (2**31 - 1)))

    columns = to_columns(cloud)
    if cloud.colors is not None:
        columns.update(zip(COLOR, np.rint(cloud.colors.clip(0, 1).T * 65535).astype(np.uint16), strict=True))
    if "label" in columns and "classification" not in columns and fits(columns["label"], 0, 255):
        columns["classification"] = columns.pop("label")
    standard = {each.name: each for each in header.point_format.dimensions}
    for name in [name for name in columns if name not in XYZ]:
        values, room = columns.pop(name), standard.get(name)
        if room is not None and room.kind == laspy.DimensionKind.FloatingPoint:
            columns[name] = values
        elif room is not None and is_whole(values) and fits(values, room.min, room.max):
            columns[name] = values.astype(room.dtype or np.uint8)
        else:
            # `read` takes "scalar_intensity" for the intensity when the standard field is empty.
            extra = (name if room is None else f"scalar_{name}")[:32]
            header.add_extra_dim(laspy.ExtraBytesParams(extra, np.promote_types(values.dtype, np.uint8)))
            columns[extra] = values

    with _created(path, header) as writer:
        for start in range(0, len(cloud), CHUNK_POINTS):
            points = laspy.ScaleAwarePointRecord.zeros(min(CHUNK_POINTS, len(cloud) - start), header=header)
            for name, values in columns.items():
                points[name] = values[start : start + CHUNK_POINTS]
            writer.write_points(points)


def copy_with_labels(source: Path, destination: Path, labels: np.ndarray, columns: Sequence[str] | None) -> None:
    with _opened(source) as reader:
        reader.read_evlrs()
        header = copy.deepcopy(reader.header)
        # A cloud-optimised file's index holds byte offsets, which compressing again makes wrong.
        header.vlrs[:] = [record for record in header.vlrs if record.user_id != "copc"]
        trailing = laspy.vlrs.vlrlist.VLRList(each for each in header.evlrs or () if each.user_id != "copc")
        field = _make_room(header, labels)
        kept = [name for name in reader.header.point_format.dtype().names if name != field]
        with _created(destination, header) as writer:
            for index, original in enumerate(reader.chunk_iterator(CHUNK_POINTS)):
                points = laspy.ScaleAwarePointRecord.zeros(len(original), header=header)
                for name in kept:
                    points.array[name] = original.array[name]
                points[field] = labels[index * CHUNK_POINTS :][:CHUNK_POINTS]
                writer.write_points(points)
            if trailing:
                writer.write_evlrs(trailing)


def _make_room(header: laspy.LasHeader, labels: np.ndarray) -> str:
    """Names the dimension that `read` will take the labels from, adding it to `header` if need be."""
    names = _scalar_names(header.point_format)
    room = header.point_format.dimension_by_name(names[label_column(names) or 0])
    if room.is_standard and fits(labels, room.min, room.max):
        return str(room.name)
    name = "label" if room.is_standard else str(room.name)
    if not room.is_standard:
        header.remove_extra_dim(name)
    header.add_extra_dim(laspy.ExtraBytesParams(name, narrow_labels(labels).dtype))
    return name
