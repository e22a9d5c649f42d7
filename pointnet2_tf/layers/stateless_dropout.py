from typing import Any

import keras
import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.layers.point_layer import register


@register
class StatelessDropout(keras.layers.Layer):
    """Dropout whose mask is a function of `seed`, the replica and a step count that is saved with the weights.

    Keras's own `Dropout` starts its count again on reload, so a resumed run would differ. `rate` is rounded to
    a multiple of 1/256.
    """

    def __init__(self, rate: float, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise InputError(f"`rate` must be at least 0 and below 1. Received: rate={rate}")
        self.rate = rate
        self.seed = seed
        self.step = self.add_weight(
            (), "zeros", "int64", trainable=False, name="step", aggregation="only_first_replica"
        )
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        threshold = min(round(self.rate * 256), 255)
        if not training or threshold == 0:
            return inputs
        context = tf.distribute.get_replica_context()
        step = tf.convert_to_tensor(self.step)
        draw = step * context.num_replicas_in_sync + tf.cast(context.replica_id_in_sync_group, tf.int64)
        self.step.assign(step + 1)
        # A byte for each value: drawing the bits is most of the cost of dropout on every point.
        count = tf.size(inputs, tf.int64)
        words = tf.random.stateless_uniform([(count + 3) // 4], [self.seed, draw], None, None, tf.int32, alg="philox")
        keep = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:count] >= threshold, tf.shape(inputs))
        return inputs * (tf.cast(keep, inputs.dtype) * (256 / (256 - threshold)))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rate": self.rate, "seed": self.seed}
