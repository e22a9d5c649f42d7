"""PLY clouds and meshes, text or binary.

Read here with NumPy because a labelled copy must keep every element and property, and mesh libraries keep
only those they know.
"""

import itertools
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import check_complete, fits, narrow_labels, to_cloud, to_columns, to_records
from pointnet2_tf.io.lines import filled, parse_faces, parse_rows, triangulate, with_cell
from pointnet2_tf.io.names import label_column

_NAMES = {"b": "char", "B": "uchar", "h": "short", "H": "ushort", "i": "int", "I": "uint", "f": "float"}
_CODES = {name: code for code, name in _NAMES.items()} | {"double": "d", "int64": "q", "uint64": "Q"}
_CODES |= {np.dtype(code).name: code for code in "bBhHiIfd"}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply\s.*?[\r\n]end_header[ \t]*(?:\r?\n|\r)", re.DOTALL)


@dataclass
class _Property:
    name: str
    code: str
    length_code: str | None  # Only a list has one.
    line: int


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def scalars(self) -> list[_Property]:
        """The properties before the first list, whose place in a row is fixed."""
        return list(itertools.takewhile(lambda each: each.length_code is None, self.properties))

    @property
    def noun(self) -> str:
        return {"vertex": "vertices", "face": "faces"}.get(self.name, f"rows of {self.name}")


class _File:
    """A parsed header, and the body as lines of text or as bytes."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        header = _HEADER.match(data)
        if header is None:
            raise InputError("is truncated or not a PLY file: it needs a header from `ply` to `end_header`")
        self.header = [line.decode("latin-1") for line in header[0].splitlines()]
        self.order = ""
        self.elements: list[_Element] = []
        for number, line in enumerate(self.header):
            try:
                self._declare(line.split(), number)
            except (LookupError, ValueError):
                raise InputError(f"line {number + 1} of its header is not valid PLY: {line[:60]!r}") from None
        body = memoryview(data)[header.end() :]
        self.body: Any = body if self.order else filled(str(body, "latin-1").splitlines())

    def _declare(self, words: list[str], line: int) -> None:
        match words:
            case ["format", encoding, *_]:
                self.order = _BYTE_ORDERS[encoding]
            case ["element", name, count]:
                self.elements.append(_Element(name, int(count)))
            case ["property", "list", length, kind, name]:
                self.elements[-1].properties.append(_Property(name, _CODES[kind], _CODES[length], line))
            case ["property", kind, *name]:
                self.elements[-1].properties.append(_Property(" ".join(name), _CODES[kind], None, line))

    def sections(self) -> Iterator[tuple[_Element, slice, dict[str, Any]]]:
        """Each element, its part of the body, and the values of the properties we use."""
        start = 0
        for element in self.elements:
            values: dict[str, Any] = {}
            size = 0
            if element.count and element.properties:
                rest = self.body[start:]
                values, size = _binary(element, rest, self.order) if self.order else _text(element, rest)
            yield element, slice(start, start + size), values
            start += size


def _text(element: _Element, lines: list[str]) -> tuple[dict[str, Any], int]:
    check_complete(len(lines), element.count, element.noun)
    lines, scalars = lines[: element.count], element.scalars
    values = {}
    if element.name == "vertex":
        # Floats stay float64, so that digits written in the file are not lost.
        for each, column in zip(scalars, parse_rows(lines, len(scalars), "vertex").T, strict=True):
            whole = each.code not in "fd" and np.array_equal(column.astype(each.code), column)
            values[each.name] = column.astype(each.code) if whole else column
    elif element.name == "face" and len(scalars) < len(element.properties):
        values[element.properties[len(scalars)].name] = parse_faces(lines, skip=len(scalars))
    return values, element.count


def _binary(element: _Element, body: memoryview, order: str) -> tuple[dict[str, Any], int]:
    least = sum(struct.calcsize(order + (each.length_code or each.code)) for each in element.properties)
    check_complete(len(body) // least, element.count, element.noun)
    # Nearly always each list is as long as in the first row, and one NumPy call reads them all.
    first, row_bytes = _binary_row(element, body, 0, order)
    layout: list[tuple[Any, ...]] = []
    lengths = {}
    for each, value in zip(element.properties, first, strict=True):
        if each.length_code:
            lengths[f"{each.name} length"] = len(value)
            layout.append((f"{each.name} length", order + each.length_code))
        layout.append((each.name, order + each.code, (len(value),) if each.length_code else ()))
    if row_bytes * element.count <= len(body):
        records = np.frombuffer(body, layout, element.count)
        if all(np.all(records[name] == length) for name, length in lengths.items()):
            return {each.name: records[each.name] for each in element.properties}, records.nbytes

    rows, offset = [], 0
    for _ in range(element.count):
        row, offset = _binary_row(element, body, offset, order)
        rows.append(row)
    return {
        each.name: column if each.length_code else np.array(column, each.code)
        for each, column in zip(element.properties, zip(*rows, strict=True), strict=True)
    }, offset


def _binary_row(element: _Element, body: memoryview, offset: int, order: str) -> tuple[list[Any], int]:
    row = []
    try:
        for each in element.properties:
            length = 1
            if each.length_code:
                (length,) = struct.unpack_from(order + each.length_code, body, offset)
                offset += struct.calcsize(order + each.length_code)
            values = struct.unpack_from(f"{order}{length}{each.code}", body, offset)
            offset += length * struct.calcsize(order + each.code)
            row.append(values if each.length_code else values[0])
    except struct.error:
        raise InputError(f"is truncated: it ends within its {element.count:,} {element.noun}") from None
    return row, offset


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    vertices, faces = None, None
    for element, _, values in _File(path).sections():
        if element.name == "vertex" and values:
            scalars = {each.name for each in element.properties if not each.length_code}
            vertices = [(name, column) for name, column in values.items() if name in scalars]
        elif element.name == "face" and element.count:
            corners = values.get("vertex_indices", values.get("vertex_index"))
            if corners is None:
                raise InputError("its faces need `vertex_indices` as their first list")
            faces = triangulate(corners)
    if vertices is None:
        raise InputError("has no points")
    return to_cloud(vertices, faces)


def _storable(values: np.ndarray) -> tuple[str, np.ndarray]:
    """PLY's name for the type of `values`, and them in it. It has no 64-bit integers."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        values = narrow_labels(values)
    if values.dtype.char in _NAMES:
        return _NAMES[values.dtype.char], values.astype(f"<{values.dtype.char}", copy=False)
    return "double", values.astype("<d", copy=False)


def write(path: Path, cloud: Cloud) -> None:
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    columns = {}
    for name, values in to_columns(cloud).items():
        kind, columns[name] = _storable(values)
        header.append(f"property {kind} {'_'.join(name.split())}")
    if cloud.faces is not None:
        header += [f"element face {len(cloud.faces)}", "property list uchar int vertex_indices"]
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.write(to_records(columns).data)
        if cloud.faces is not None:
            faces = np.empty(len(cloud.faces), [("length", "B"), ("corners", "<i", 3)])
            faces["length"], faces["corners"] = 3, cloud.faces
            file.write(faces.data)


def copy_with_labels(source: Path, destination: Path, labels: np.ndarray, columns: Sequence[str] | None) -> None:
    ply = _File(source)
    vertex, part, values = next(section for section in ply.sections() if section[0].name == "vertex")
    if vertex.scalars != vertex.properties:
        raise InputError("its vertices hold lists, which a labelled PLY cannot keep; write .npz or .laz")
    place = label_column(values)
    kind, labels = _storable(labels)
    name = "label"
    if place is None:
        ply.header.insert(vertex.properties[-1].line + 1, f"property {kind} {name}")
    else:
        old = vertex.properties[place]
        name = old.name
        # Programs that read such a file expect the type it had.
        if old.code not in "fd" and fits(labels, np.iinfo(old.code).min, np.iinfo(old.code).max):
            labels = labels.astype(old.code)
        else:
            ply.header[old.line] = f"property {kind} {name}"

    with destination.open("wb") as file:
        file.write("\n".join([*ply.header, ""]).encode("latin-1"))
        if ply.order:
            records = to_records(values | {name: labels.astype(ply.order + labels.dtype.char)})
            file.writelines([ply.body[: part.start], records.data, ply.body[part.stop :]])
        else:
            rows = zip(ply.body[part], labels.astype(np.int64).tolist(), strict=True)
            ply.body[part] = [with_cell(line, place, label) for line, label in rows]
            file.writelines(f"{line}\n".encode("latin-1") for line in ply.body)
