"""STL meshes, binary or text. Each facet brings its own three vertices."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from trimesh.exchange import stl

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.fields import check_complete

_HEADER_BYTES = 84
_FACET_BYTES = 50


def read(path: Path, columns: Sequence[str] | None) -> Cloud:
    data = path.read_bytes()
    count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    size = _HEADER_BYTES + count * _FACET_BYTES
    # Binary files may start with "solid" too, but text never holds a zero where the count would be.
    if b"solid" in data[:_HEADER_BYTES].lower() and b"\0" not in data[80:512] and size != len(data):
        if not re.search(rb"endsolid[^\r\n]*[\s\x1a]*\Z", data[-4096:], re.IGNORECASE):
            raise InputError("is truncated: it does not end with `endsolid`")
        loaded = stl.load_stl_ascii(io.BytesIO(data.decode("ascii", "ignore").replace("\r", "\n").encode()))
    elif len(data) < _HEADER_BYTES:
        raise InputError("is truncated: it ends within its header")
    else:
        check_complete((len(data) - _HEADER_BYTES) // _FACET_BYTES, count, "triangles")
        loaded = stl.load_stl_binary(io.BytesIO(data[:size]))
    bodies = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    xyz = np.concatenate([np.empty((0, 3)), *(body["vertices"] for body in bodies)])
    return Cloud(xyz, faces=np.arange(len(xyz)).reshape(-1, 3))
