"""Wavefront OBJ meshes and clouds. Materials and textures are never opened."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import to_cloud
from pointnet2_tf.io.lines import open_text, parse_rows, triangulate
from pointnet2_tf.io.names import COLOR, NORMAL, XYZ

_TEXTURE_AND_NORMAL_NUMBERS = re.compile(r"/\S*")


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    with open_text(path) as file:
        text = re.sub(r"\\\r?\n|#[^\r\n]*", " ", file.read())
    vertices: list[str] = []
    normals: list[str] = []
    polygons = []
    for line in _TEXTURE_AND_NORMAL_NUMBERS.sub("", text).splitlines():
        keyword, _, rest = line.replace("\t", " ").strip().partition(" ")
        if keyword == "v":
            vertices.append(rest or "v")
        elif keyword == "vn":
            normals.append(rest or "vn")
        elif keyword == "f":
            # A negative number counts back from the vertices seen so far.
            corners = [number - 1 if number >= 0 else number + len(vertices) for number in map(int, rest.split())]
            if len(corners) < 3:
                raise InputError(f"is damaged or truncated: the face {line[:60]!r} needs 3 corners")
            polygons.append(corners)

    colored = bool(vertices) and all(len(vertex.split()) >= 6 for vertex in vertices)
    names = [*XYZ, *(COLOR if colored else ())]
    table = parse_rows(vertices, len(names), "vertex")
    # Faces pair normals with vertices in any order, so only a cloud's are known to match row for row.
    if not polygons and len(normals) == len(vertices):
        names += NORMAL
        table = np.hstack([table, parse_rows(normals, 3, "normal")])
    return to_cloud(zip(names, table.T, strict=True), triangulate(polygons))
