"""Table 7: the size and the forward time of each classifier."""

import logging
import time

import numpy as np
import tensorflow as tf

from pointnet2_tf import models, ops
from pointnet2_tf.data.pipeline import batches
from pointnet2_tf.data.source import Source
from pointnet2_tf.experiments.installation import gpu_names
from pointnet2_tf.experiments.output import Row
from pointnet2_tf.ops import arguments

log = logging.getLogger(__name__)

_NETWORKS = ("pointnet", "ssg", "msg", "mrg")


def measure(source: Source, batch_size: int = 8, repeats: int = 20) -> list[Row]:
    """A row for each network, with the median time of `repeats` batches after a first one.

    The weights are untrained. The shapes are real, because the time depends on how full the balls are.
    """
    arguments.count("batch_size", batch_size, 2**12)
    arguments.count("repeats", repeats, 2**12)
    arguments.count("num_point", source.num_point, 2**20)
    dataset = source.load(["test"], make_split=False)[0]
    log.info("%s", dataset.description)
    chosen = np.random.default_rng(source.seed).integers(len(dataset.test), size=batch_size * repeats)
    inputs = [batch for batch, _ in batches(dataset.test.select(chosen), batch_size, source.num_point)]
    width = dataset.test.width
    spec = {
        "points": tf.TensorSpec([batch_size, None, width]),
        "lengths": tf.TensorSpec([batch_size], tf.int32),
    }
    log.info("Timing the %s ops on %s", ops.backend(), next(iter(gpu_names()), "the CPU"))

    rows = []
    for name in _NETWORKS:
        network = models.classifier(name, len(dataset.class_names), dimensions=min(width, 3))
        network.build((None, None, width))
        forward = tf.function(network, autograph=False).get_concrete_function(spec)
        seconds = []
        for batch in [inputs[0], *inputs]:
            started = time.perf_counter()
            forward(batch).numpy()
            seconds.append(time.perf_counter() - started)
        rows.append(
            {
                "model": name,
                "parameters": sum(weight.numpy().size for weight in network.trainable_weights),
                "size_mb": sum(weight.nbytes for weight in network.get_weights()) / 1e6,
                "batch_size": batch_size,
                "forward_ms": 1e3 * float(np.median(seconds[1:])),
            }
        )
    return rows
