"""What both clients share: from files to the `padded` signature's inputs, and from its outputs to lines."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pointnet2_tf import io
from pointnet2_tf.data.examples import padded
from pointnet2_tf.data.reading import read_shape
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import axis_index

Arrays = dict[str, np.ndarray]
#: Takes the server's address, the model's name, its version and the inputs.
Predict = Callable[[str, str, int, Arrays], Arrays]


def main(predict: Predict, default_server: str) -> None:
    parser = argparse.ArgumentParser(description="Prints TensorFlow Serving's answer for each file, as JSON.")
    parser.add_argument("version", type=Path, help="the folder that `pointnet2 export` printed")
    parser.add_argument("files", nargs="+", type=Path, help="clouds or, for a classifier, meshes")
    parser.add_argument("--server", default=default_server, help="default: %(default)s")
    parser.add_argument("--model", help="its name on the server (default: that of the folder above the version)")
    parser.add_argument("--category", help="the kind of shape, for a part model that knows several")
    arguments = parser.parse_args()
    version = arguments.version.resolve()
    try:
        metadata = _read_metadata(version)
        inputs = {"category": _category(metadata, arguments.category)} if metadata["task"] == "part_seg" else {}
        for path in arguments.files:
            inputs["points"], inputs["lengths"] = padded([_read_points(path, metadata)], np.float64)
            # Naming the version keeps a newer one from being read with this one's class names.
            outputs = predict(arguments.server, arguments.model or version.parent.name, int(version.name), inputs)
            print(json.dumps({"file": str(path), **_answer(outputs, inputs["lengths"][0], metadata)}))
    except (InputError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        sys.exit(2)


def _read_metadata(version: Path) -> dict[str, Any]:
    path = version / "assets/metadata.json"
    if not (version.name.isdecimal() and path.is_file()):
        raise InputError(f"{version} is not a version of an export, such as serving/shapes/1")
    metadata = json.loads(path.read_text())
    if metadata["digits"] or metadata["nonrigid"]:
        raise InputError("This model takes points that are computed from its files: see docs/serving.md")
    return metadata


def _category(metadata: dict[str, Any], name: str | None) -> np.ndarray:
    names = metadata["category_names"]
    if len(names) > 1 and name not in names:
        raise InputError(f"--category must be one of {', '.join(names)}")
    return np.array([names.index(name) if name in names else 0], np.int32)


def _read_points(path: Path, metadata: dict[str, Any]) -> np.ndarray:
    if metadata["task"] == "cls":
        return read_shape(path, num_point=metadata["num_point"], features=metadata["features"])
    cloud = io.read(path, mesh_points=None)
    if cloud.faces is not None:
        raise InputError(f"{path} is a mesh. Send a cloud, or label the mesh with `pointnet2 predict`")
    if metadata["task"] == "sem_seg":
        side = np.delete(np.ptp(cloud.xyz, axis=0), axis_index(metadata["up_axis"])).max()
        if side > 1.01 * metadata["block_size"]:
            raise InputError(f"{path} is {side:g} wide, and the model takes blocks of {metadata['block_size']:g}")
    return cloud.columns(metadata["features"])


def _answer(outputs: Arrays, length: int, metadata: dict[str, Any]) -> dict[str, Any]:
    class_ids = outputs["class_ids"][0]
    if metadata["task"] == "cls":
        probability = float(outputs["probabilities"][0, class_ids])
        return {"class": metadata["class_names"][class_ids], "probability": round(probability, 4)}
    values = metadata["label_values"] or range(len(metadata["class_names"]))
    # A server that batches may have padded the answer.
    return {"labels": [values[i] if i >= 0 else None for i in class_ids[:length]]}
