"""Picks the devices that train."""

import json
import os

import tensorflow as tf

from pointnet2_tf.errors import InputError


def strategy_for(num_gpus: int) -> tf.distribute.Strategy:
    """All the workers of `TF_CONFIG` if that is set, or else `num_gpus` devices of this machine."""
    if description := os.environ.get("TF_CONFIG"):
        try:
            if json.loads(description).get("cluster"):
                return tf.distribute.MultiWorkerMirroredStrategy()
        except (AttributeError, KeyError, ValueError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster and this task in it: {error}") from error
    if num_gpus == 1:
        return tf.distribute.get_strategy()
    gpus = tf.config.list_logical_devices("GPU")
    # A program may have split its CPU into logical devices.
    devices = gpus or tf.config.list_logical_devices("CPU")
    if len(devices) < num_gpus:
        raise InputError(f"--num_gpus is {num_gpus}, but TensorFlow sees {len(gpus)}")
    return tf.distribute.MirroredStrategy(devices[:num_gpus])


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the one process that writes and evaluates."""
    return strategy.cluster_resolver is None or bool(strategy.extended.should_checkpoint)


def total(strategy: tf.distribute.Strategy, value: int) -> int:
    """The sum of `value` over all replicas. It returns only when every worker has called it."""
    return int(strategy.reduce("sum", strategy.run(lambda: tf.constant(value, tf.int64)), None))
