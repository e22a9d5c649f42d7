import dataclasses
import json
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.layers.point_layer import register
from pointnet2_tf.models.classification import Classifier
from pointnet2_tf.models.metadata import Metadata
from pointnet2_tf.models.network import Network, split_inputs
from pointnet2_tf.ops.order import point_order, restore_order
from pointnet2_tf.ops.padding import clipped_lengths, valid_slots

#: Of `model.keras`. Raise it when an older release could not read the file.
FORMAT_VERSION = 1

# Per unit of the network's coordinates. No round number, so that scanners' steps avoid the rounding edges.
_GRID_STEPS = np.pi * 1e4
# Finite, so that it survives JSON.
_IMPOSSIBLE_LOGIT = -1e9


@register
class TrainedModel(keras.Model):
    """From raw points `(B,N,D+C)`, in the user's own units, to logits: order, subsample, normalise, `network`.

    The input may be a dictionary with `points`, `lengths` and, for parts, `category`. Rows that hold a NaN or
    an infinity are left out. A segmenter labels every point, in input order; a scene's takes one block.
    """

    def __init__(self, network: Network, metadata: Metadata, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        _check_fit(network, metadata)
        self.supports_jit = False  # XLA cannot compile a custom op.
        self.network = network
        self.metadata = metadata
        self.built = True

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.metadata.class_names

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        return self.vote(inputs, training=training)

    def vote(self, inputs: Any, seed: Any = 0, rotation: Any = None, training: bool | None = False) -> tf.Tensor:
        """The logits for the point order of another `seed`, with every cloud turned by `rotation` `(D,D)`."""
        prepared, order = self._prepare(inputs, seed, rotation)
        if self.metadata.task == "cls":
            return self.network(prepared, training=training, ordered=True)
        logits = self.network(prepared, training=training, ordered=True, context=self.metadata.num_point)
        if "category" in prepared:
            logits = tf.where(self._parts_of(prepared["category"])[:, None], logits, _IMPOSSIBLE_LOGIT)
        return restore_order(logits, order)

    def embed(self, inputs: Any) -> tf.Tensor:
        """A classifier's global feature vectors `(B,C)`, for retrieval or clustering."""
        if self.metadata.task != "cls":
            raise InputError("Only a classifier has a global feature vector")
        return self.network.embed(self._prepare(inputs, 0, None)[0], ordered=True)

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        # Keras would narrow arrays to float32, whose steps are half a metre at a UTM northing.
        if all(isinstance(part, np.ndarray | tf.Tensor) for part in tf.nest.flatten(x)):
            x, batch_size = tf.data.Dataset.from_tensor_slices(x).batch(batch_size or 32), None
        return super().predict(x, batch_size, *args, **kwargs)

    def _prepare(self, inputs: Any, seed: Any, rotation: Any) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        metadata, normalization = self.metadata, self.metadata.normalization
        points, lengths, category = split_inputs(inputs, tf.float64)
        if points.shape[2] != self.network.input_width:
            columns = ", ".join([f"{normalization.dimensions} coordinates", *metadata.features])
            raise InputError(
                f"`points` must have shape (B,N,{self.network.input_width}): {columns}. Received: shape {points.shape}"
            )
        valid = valid_slots(points, clipped_lengths(points, lengths)) & tf.reduce_all(tf.math.is_finite(points), 2)
        if metadata.task == "sem_seg":
            points = self._snapped(points, valid)
        order = point_order(points, valid, seed, metadata.num_point if metadata.task == "cls" else None)
        lengths = tf.reduce_sum(tf.cast(valid, tf.int32), axis=1)
        points = normalization.apply(tf.gather(points, order, batch_dims=1), lengths)
        if rotation is not None:
            points = normalization.transform(points, tf.cast(rotation, tf.float32)[None])
        return {"points": points, "lengths": lengths} | ({} if category is None else {"category": category}), order

    def _snapped(self, points: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """Moving a scene changes the last bits of its points, and with them the order, unless they are rounded."""
        dims, step = (
            self.metadata.normalization.dimensions,
            (self.metadata.normalization.scale or 1) / _GRID_STEPS,
        )
        xyz = points[..., :dims]
        corner = tf.reduce_min(tf.where(valid[..., None], xyz, np.float64(np.inf)), axis=1, keepdims=True)
        return tf.concat([tf.round((xyz - corner) / step) * step, points[..., dims:]], axis=2)

    def _parts_of(self, category: tf.Tensor) -> tf.Tensor:
        classes = np.arange(len(self.class_names))
        table = np.array([np.isin(classes, parts) for parts in self.metadata.category_parts or [classes]])
        return tf.gather(table, category, name="category")

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return self.network.compute_output_spec(inputs)

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        network.pop("compile_config", None)  # A trained model is for prediction, whatever fitted its network.
        return super().get_config() | {
            "format_version": FORMAT_VERSION,
            "network": network,
            "input_width": self.network.input_width,
            # As text, so that Keras reads no meaning into the user's names.
            "metadata": json.dumps(dataclasses.asdict(self.metadata)),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        check_format_version(config.pop("format_version"), "This model")
        network, width = (
            keras.saving.deserialize_keras_object(config.pop("network")),
            config.pop("input_width"),
        )
        if not network.built:
            network.build((None, None, width))
        return cls(network, Metadata.from_config(json.loads(config.pop("metadata"))), **config)


def _check_fit(network: Network, metadata: Metadata) -> None:
    if not network.built:
        raise InputError("`network` must be built: call it on a batch first")
    tasks = ("cls",) if isinstance(network, Classifier) else ("part_seg", "sem_seg")
    if metadata.task not in tasks:
        raise InputError(f"`task` must be {' or '.join(tasks)} for this network. Received: task={metadata.task!r}")
    if len(metadata.class_names) != network.num_classes:
        raise InputError(
            f"`class_names` must name the network's {network.num_classes} classes. "
            f"Received: {len(metadata.class_names)} names"
        )
    if metadata.normalization.dimensions != network.dimensions:
        raise InputError(
            f"`normalization` must have the network's {network.dimensions} dimensions. "
            f"Received: dimensions={metadata.normalization.dimensions}"
        )


def check_format_version(version: int, subject: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{subject} has format version {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade pointnet2-tf"
        )
