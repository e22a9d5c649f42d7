"""Runs a trained model on clouds of any sizes, in batches and with votes."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.special
import tensorflow as tf

from pointnet2_tf.data.examples import padded
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry import rotations
from pointnet2_tf.models import TrainedModel
from pointnet2_tf.ops import arguments

MAX_VOTES = 1024
# Padding included. Enough to hide the cost of a call, and small enough for any machine.
_POINTS_PER_BATCH = 2**15
_CLOUDS_PER_BATCH = 128


class Predictor:
    """Averages a model's logits over `num_votes` point orders, turned as its training data was.

    One predictor serves any sizes without tracing again, and may be shared by threads.
    """

    def __init__(self, model: TrainedModel, num_votes: int = 1) -> None:
        self.model = model
        self.num_votes = num_votes
        self._rotations = _vote_rotations(model, arguments.count("num_votes", num_votes, MAX_VOTES))
        dims = model.metadata.normalization.dimensions
        spec = {
            "points": tf.TensorSpec([None, None, model.network.input_width], tf.float64),
            "lengths": tf.TensorSpec([None], tf.int32),
        }
        if model.metadata.task == "part_seg":
            spec["category"] = tf.TensorSpec([None], tf.int32)
        self._inputs = list(spec)
        self._vote = tf.function(lambda *given: model.vote(*given), autograph=False).get_concrete_function(
            spec, tf.TensorSpec([], tf.int64), tf.TensorSpec([dims, dims])
        )

    def probabilities(
        self, clouds: Iterable[np.ndarray], categories: Iterable[int] | None = None
    ) -> Iterator[np.ndarray]:
        """For each of `clouds` `(n,D+C)`, in order: `(classes,)`, or `(n,classes)` from a segmenter.

        `categories` has one for each cloud, if the model segments the parts of several kinds of shape.
        """
        if categories is None and len(self.model.metadata.category_names) > 1:
            raise InputError("This model needs the category of each shape")
        given_categories = itertools.repeat(0) if categories is None else categories
        pairs = zip(clouds, given_categories, strict=categories is not None)
        for batch in _batched(itertools.starmap(self._checked, pairs)):
            points, lengths = padded([cloud for cloud, _ in batch], np.float64)
            # oneDNN keeps code for every size that it meets, so pad to one of a few.
            step = 2 ** max(points.shape[1].bit_length() - 3, 4)
            points = np.pad(points, [(0, 0), (0, -points.shape[1] % step), (0, 0)])
            given = {
                "points": points,
                "lengths": lengths,
                "category": np.array([c for _, c in batch], np.int32),
            }
            inputs = {name: tf.constant(given[name]) for name in self._inputs}
            logits = sum(self._vote(inputs, seed, rotation).numpy() for seed, rotation in self._rotations)
            probabilities = scipy.special.softmax(logits / len(self._rotations), axis=-1)
            for row, length in zip(probabilities, lengths, strict=True):
                yield row if row.ndim == 1 else row[:length]

    def _checked(self, cloud: np.ndarray, category: int) -> tuple[np.ndarray, int]:
        cloud, width = np.asarray(cloud), self.model.network.input_width
        if cloud.ndim != 2 or cloud.shape[1] != width:
            raise InputError(f"Each of `clouds` must have shape (n,{width}). Received: shape {cloud.shape}")
        if not 0 <= category < (count := len(self.model.metadata.category_names) or 1):
            raise InputError(f"`categories` must be from 0 to {count - 1}. Received: {category}")
        return cloud, category


def _vote_rotations(model: TrainedModel, votes: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """A seed and a rotation for each vote. The first vote is the model's plain answer."""
    metadata, dims = model.metadata, model.metadata.normalization.dimensions
    matrices = np.tile(np.eye(dims), (votes, 1, 1))
    if metadata.rotate == "any" and dims == 3:
        matrices[1:] = rotations.uniform(np.random.default_rng(0), votes)[1:]
    elif metadata.rotate != "none":
        matrices = rotations.about_up(2 * np.pi * np.arange(votes) / votes, metadata.up_axis, dims)
    return [(tf.constant(seed, tf.int64), tf.constant(matrix, tf.float32)) for seed, matrix in enumerate(matrices)]


def _batched(items: Iterable[tuple[np.ndarray, int]]) -> Iterator[list[tuple[np.ndarray, int]]]:
    batch: list[tuple[np.ndarray, int]] = []
    longest = 0
    for item in items:
        longest = max(longest, len(item[0]))
        if batch and (longest * (len(batch) + 1) > _POINTS_PER_BATCH or len(batch) == _CLOUDS_PER_BATCH):
            yield batch
            batch, longest = [], len(item[0])
        batch.append(item)
    if batch:
        yield batch
