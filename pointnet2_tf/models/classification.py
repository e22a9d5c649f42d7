from typing import Any

import keras
import tensorflow as tf

from pointnet2_tf.layers.point_layer import register
from pointnet2_tf.models.network import Network, split_inputs
from pointnet2_tf.ops.order import point_order
from pointnet2_tf.ops.padding import valid_slots


@register
class Classifier(Network):
    """From normalised points `(B,N,D+C)`, or `{"points": ..., "lengths": ...}`, to logits `(B,num_classes)`.

    The order of the points never matters. `ordered=True` says that they are in a random order already.
    """

    def call(self, inputs: Any, training: bool | None = None, ordered: bool = False) -> tf.Tensor:
        return self.head(self.embed(inputs, training, ordered), None, training)

    def embed(self, inputs: Any, training: bool | None = False, ordered: bool = False) -> tf.Tensor:
        """The global feature vector `(B,C)` that the head classifies."""
        points, lengths, _ = split_inputs(inputs)
        if not self.built:
            self.build(points.shape)
        if not ordered:
            order = point_order(points, None if lengths is None else valid_slots(points, lengths))
            points = tf.gather(points, order, batch_dims=1)
        return self._encode(self._input_level(points, lengths, training), lengths, training)[1]

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        points = inputs["points"] if isinstance(inputs, dict) else inputs
        return keras.KerasTensor((points.shape[0], self.num_classes), "float32")
