"""One training step, the same on one device, several, or several machines."""

import contextlib
import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pointnet2_tf.data.mixing import blend
from pointnet2_tf.data.pipeline import Batch
from pointnet2_tf.errors import InputError
from pointnet2_tf.models.network import Network
from pointnet2_tf.training.coarse import coarsened
from pointnet2_tf.training.plan import Plan


class Trainer:
    """The network and its optimizer. Keras's own `fit` does not run under `MultiWorkerMirroredStrategy`."""

    def __init__(self, plan: Plan, strategy: tf.distribute.Strategy, first_step: int) -> None:
        self._plan, self._strategy = plan, strategy
        with strategy.scope():
            self.network: Network = plan.build_network()
            self._optimizer = _optimizer(plan)
            self._optimizer.build(self.network.trainable_variables)
        self._variables = [*self.network.weights, *self._optimizer.variables]
        self._momenta = [mlp.momentum for mlp in self.network.mlps if mlp.batch_norm]
        self._momentum: float | None = None

        maker, shards = plan.batch_maker, strategy.num_replicas_in_sync

        def stream_of(replica: Any) -> tf.data.Iterator:
            shard = dataclasses.replace(maker, shard=int(replica.replica_id_in_sync_group), shards=shards)
            return iter(shard.stream(plan.settings.seed, first_step, plan.steps))

        streams = strategy.experimental_distribute_values_from_function(stream_of)
        self._streams = strategy.experimental_local_results(streams)
        self._step = tf.function(self._distributed_step, autograph=False)

    def step(
        self, learning_rate: float, momentum: float, stop: bool, coarse: bool = False
    ) -> tuple[float, float, float, bool]:
        """Trains on the next batch.

        Returns its loss, its correct and its scored answers, and whether any worker has asked to `stop`.
        """
        if momentum != self._momentum:
            self._momentum = momentum
            for variable in self._momenta:
                variable.assign(momentum)
        controls = tf.constant([learning_rate, stop], tf.float32)
        loss, correct, scored, stops = self._step(controls, coarse).numpy().tolist()
        return loss, correct, scored, stops > 0

    def values(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._variables]

    def restore(self, values: list[np.ndarray]) -> None:
        if [value.shape for value in values] != [tuple(variable.shape) for variable in self._variables]:
            raise InputError("The run's checkpoint is of another network: choose another --log_dir")
        for variable, value in zip(self._variables, values, strict=True):
            variable.assign(value)

    def _distributed_step(self, controls: tf.Tensor, coarse: bool) -> tf.Tensor:
        self._optimizer.learning_rate.assign(controls[0])
        local = iter([next(stream) for stream in self._streams])
        batches = self._strategy.experimental_distribute_values_from_function(lambda _: next(local))
        with coarsened(self.network) if coarse else contextlib.nullcontext():
            return self._strategy.reduce("sum", self._strategy.run(self._replica_step, (batches, controls[1])), None)

    def _replica_step(self, batch: Batch, stop: tf.Tensor) -> tf.Tensor:
        inputs, labels, *shares = batch
        plan, scored = self._plan, labels >= 0
        weights = tf.where(scored, tf.gather(plan.class_weights, tf.maximum(labels, 0)), 0.0)
        smoothing, classes = plan.recipe.label_smoothing, len(plan.class_weights)
        targets = weights[..., None] * (tf.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes)
        if shares:
            targets, weights = blend(targets, *shares), blend(weights, *shares)
        total_weight = tf.distribute.get_replica_context().all_reduce("sum", tf.reduce_sum(weights))
        with tf.GradientTape() as tape:
            logits = self.network(inputs, training=True, ordered=True)
            losses = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)
            # The optimizer adds up the replicas' gradients.
            loss = tf.math.divide_no_nan(tf.reduce_sum(losses), total_weight)
        variables = self.network.trainable_variables
        self._optimizer.apply(tape.gradient(loss, variables), variables)
        correct = tf.equal(tf.argmax(logits, -1, tf.int32), labels)
        return tf.stack([loss, *(tf.reduce_sum(tf.cast(hits, tf.float32)) for hits in (correct, scored)), stop])


def _optimizer(plan: Plan) -> keras.optimizers.Optimizer:
    options = {"learning_rate": plan.settings.learning_rate, "weight_decay": plan.settings.weight_decay or None}
    if plan.settings.optimizer == "momentum":
        optimizer = keras.optimizers.SGD(momentum=plan.settings.momentum, **options)
    elif plan.settings.optimizer == "muon":
        # Adam keeps the head: a classifier's has few rows to learn from, and wide kernels are dear to orthogonalise.
        optimizer = keras.optimizers.Muon(
            exclude_layers=["hidden_", "logits"], adam_weight_decay=plan.settings.weight_decay, **options
        )
    else:
        optimizer = keras.optimizers.Adam(epsilon=1e-8, **options)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer
