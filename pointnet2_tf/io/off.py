"""OFF meshes, as in ModelNet and SHREC."""

import re
from collections.abc import Sequence
from pathlib import Path

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import check_complete, to_cloud
from pointnet2_tf.io.lines import filled, open_text, parse_faces, parse_rows
from pointnet2_tf.io.names import COLOR, NORMAL, XYZ

# Many ModelNet files have their counts on the keyword's line, with no space between.
_KEYWORD = re.compile(r"(?:ST)?(?P<color>C?)(?P<normal>N?)OFF(?P<rest>[^#]*)", re.IGNORECASE)


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    with open_text(path) as file:
        lines = filled(file.read().splitlines())
    keyword = _KEYWORD.match(lines[0]) if lines else None
    if keyword is None:
        raise InputError("is not an OFF file: it does not start with OFF")
    start = 1 if keyword["rest"].strip() else 2
    counts = re.match(r"\s*(\d+)\s+(\d+)", keyword["rest"].strip() or "".join(lines[1:2]))
    if counts is None:
        raise InputError("is truncated, or not a text OFF file: it has no vertex and face counts")
    vertex_count, face_count = map(int, counts.groups())
    middle = start + vertex_count
    check_complete(len(lines) - start, vertex_count, "vertices")
    check_complete(len(lines) - middle, face_count, "faces")

    names = [*XYZ, *(NORMAL if keyword["normal"] else ()), *(COLOR if keyword["color"] else ())]
    vertices = parse_rows(lines[start:middle], len(names), "vertex")
    return to_cloud(zip(names, vertices.T, strict=True), parse_faces(lines[middle : middle + face_count]))
