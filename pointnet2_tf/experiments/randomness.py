"""Table 6: how much a classifier's features and accuracy depend on where sampling starts."""

import numpy as np
import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.experiments.output import Row
from pointnet2_tf.experiments.subject import Subject
from pointnet2_tf.ops.order import point_order
from pointnet2_tf.ops.padding import valid_slots

_MOST_REPEATS = 1000


def measure(subject: Subject, repeats: int = 10) -> Row:
    """Gives the network the same points in `repeats` orders, and so with other centroids.

    `feature_std` is the deviation of one global feature of one shape over those orders, as a share of that
    feature's range over all shapes, averaged over shapes and over the features that vary at all.
    """
    if not 2 <= repeats <= _MOST_REPEATS:
        raise InputError(f"`repeats` must be from 2 to {_MOST_REPEATS:,}. Received: repeats={repeats}")
    network = subject.model.network

    @tf.function(autograph=False, reduce_retracing=True)
    def answer(points: tf.Tensor, lengths: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        points = tf.gather(points, point_order(points, valid_slots(points, lengths), seed), batch_dims=1)
        codes = network.embed({"points": points, "lengths": lengths}, ordered=True)
        return codes, tf.argmax(network.head(codes, None, False), axis=1)

    deviations, extremes, predicted = [], [], []
    for inputs in subject.network_inputs("Scoring"):
        answers = [answer(**inputs, seed=seed) for seed in tf.range(repeats, dtype=tf.int64)]
        codes, classes = map(np.array, zip(*answers, strict=True))
        deviations.append(codes.std(axis=0, ddof=1, dtype=np.float64).sum(axis=0))
        extremes += [codes.min(axis=(0, 1)), codes.max(axis=(0, 1))]
        predicted.append(classes)

    ranges = np.ptp(extremes, axis=0)
    shares = np.sum(deviations, axis=0)[ranges > 0] / len(subject.clouds) / ranges[ranges > 0]
    accuracies = (np.concatenate(predicted, axis=1) == subject.clouds.labels).mean(axis=1)
    return {
        "model": subject.name,
        "clouds": len(subject.clouds),
        "repeats": repeats,
        "feature_std": float(shares.mean()) if shares.size else 0.0,
        "accuracy": float(accuracies.mean()),
        "accuracy_std": float(accuracies.std(ddof=1)),
    }
