"""Writes a trained model as a SavedModel for TensorFlow Serving."""

import dataclasses
import errno
import json
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.files import replacing
from pointnet2_tf.inference.warmup import write_warmup
from pointnet2_tf.models import TrainedModel
from pointnet2_tf.ops import arguments, use_backend
from pointnet2_tf.ops.padding import clipped_lengths, valid_slots

METADATA_FILE = "assets/metadata.json"

Tensors = dict[str, tf.Tensor]


def export(model: TrainedModel, folder: str | Path, ops: str = "portable") -> Path:
    """Writes `model` as the next numbered version in `folder`, and returns that version's path.

    The signature `serving_default` takes float64 `points` `(B,N,D+C)` in the user's own units and, for parts,
    int32 `category` `(B,)`. `padded` also takes int32 `lengths` `(B,)`. Both return `logits`, `probabilities`
    and `class_ids`. Where there is nothing to label, as in padding, those are 0, 0 and -1.

    With `ops="portable"` a stock Serving can load it. `"native"` is faster, and needs this package's ops.

        version = export(models.load("runs/shapes"), "serving/shapes")
        tf.saved_model.load(version).signatures["serving_default"](points=points)["class_ids"]
    """
    if not isinstance(model, TrainedModel):
        raise InputError(
            "`model` must be a TrainedModel: use `models.load(run_folder)`, or wrap a network in "
            f"`TrainedModel(network, Metadata(class_names))`. Received: {type(model).__name__}"
        )
    folder = _base_folder(folder)
    requests = _sample_requests(model)
    with use_backend(arguments.choice("ops", ops, ("portable", "native"))):
        signatures = _signatures(model, requests)
    version = folder / str(max(_versions(folder), default=0) + 1)
    with replacing(version) as draft:
        try:
            tf.saved_model.save(tf.Module(), str(draft), signatures)
            write_warmup(draft, requests)
        except tf.errors.OpError as error:
            # TensorFlow says "scratch file; cause".
            cause = error.message.rpartition("; ")[2].partition("\n")[0]
            raise OSError(errno.EIO, cause, str(version)) from error
        (draft / METADATA_FILE).write_text(json.dumps(dataclasses.asdict(model.metadata), indent=2))
    return version


def _base_folder(given: str | Path) -> Path:
    if "://" in str(given):
        raise InputError(f"{given} is a URL. Export to a local folder, and copy the version from there")
    folder = Path(given).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name the folder that is to hold the model's versions")
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{folder} is one version of a model. Name the folder that holds the versions")
    return folder


def _versions(folder: Path) -> list[int]:
    return [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]


def _sample_requests(model: TrainedModel) -> dict[str, dict[str, np.ndarray]]:
    """For each signature, inputs of a usual size and spread."""
    metadata, normalization = model.metadata, model.metadata.normalization
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (1, metadata.num_point, model.network.input_width))
    points[..., : normalization.dimensions] *= normalization.scale or 1
    inputs = {"points": points} | ({"category": np.zeros(1, np.int32)} if metadata.task == "part_seg" else {})
    return {"serving_default": inputs, "padded": inputs | {"lengths": np.full(1, metadata.num_point, np.int32)}}


def _signatures(model: TrainedModel, requests: dict[str, dict[str, np.ndarray]]) -> dict[str, Callable]:
    # One function behind both signatures, so that the file holds the weights once.
    @tf.function(autograph=False)
    def answer(inputs: Tensors) -> Tensors:
        # As constants, the weights take in their batch norm once, when the graph is loaded.
        with keras.StatelessScope([(weight, weight_values[id(weight)]) for weight in model.weights]):
            return _outputs(model(inputs, training=False), inputs["points"], inputs["lengths"])

    @tf.function(autograph=False)
    def serve(**inputs: tf.Tensor) -> Tensors:
        # A session does not hold a request to its signature, and later ops would fail obscurely.
        points = tf.ensure_shape(inputs["points"], inputs["points"].shape)
        return answer(inputs | {"points": points, "lengths": clipped_lengths(points, inputs.get("lengths"))})

    weight_values = {id(weight): weight.numpy() for weight in model.weights}
    return {
        signature: serve.get_concrete_function(**{name: _spec(name, value) for name, value in inputs.items()})
        for signature, inputs in requests.items()
    }


def _spec(name: str, sample: np.ndarray) -> tf.TensorSpec:
    """For any number of clouds and of points."""
    return tf.TensorSpec([None, None, sample.shape[2]] if sample.ndim == 3 else [None], sample.dtype, name)


def _outputs(logits: tf.Tensor, points: tf.Tensor, lengths: tf.Tensor) -> Tensors:
    answered = valid_slots(points, lengths) & tf.reduce_all(tf.math.is_finite(points), axis=2)
    if logits.shape.rank == 2:
        answered = tf.reduce_any(answered, axis=1)
    return {
        "logits": tf.where(answered[..., None], logits, 0.0),
        "probabilities": tf.where(answered[..., None], tf.nn.softmax(logits), 0.0),
        "class_ids": tf.where(answered, tf.argmax(logits, axis=-1, output_type=tf.int32), -1),
    }
