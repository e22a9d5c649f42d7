"""tf.data pipelines. A batch is a pure function of the seed and the step, so a run can resume anywhere."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from pointnet2_tf.data.augmentation import UNCHANGED, Augmentation
from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.data.examples import Examples, Shapes, padded
from pointnet2_tf.data.mixing import cut_mix
from pointnet2_tf.errors import InputError
from pointnet2_tf.ops import arguments
from pointnet2_tf.ops.normalization import Normalization

#: Inputs, labels and, after `cut_mix`, its shares.
Batch = tuple[dict[str, tf.Tensor], *tuple[tf.Tensor, ...]]


def batches(
    clouds: Clouds,
    batch_size: int = 16,
    num_point: int = 1024,
    *,
    augmentation: Augmentation | None = None,
    normalization: Normalization | None = None,
    seed: int = 0,
) -> tf.data.Dataset:
    """One epoch of `({"points", "lengths"}, labels)`, normalised for a network's `fit` or `evaluate`.

    With an `augmentation`, each pass has a new order and new changes, and its last batch is filled up. Without
    one, the clouds come once each, in order. Clouds with point labels also give their `category`, and a third
    item: sample weights `(B,N)`, which are 0 for padding and ignored points.

    >>> clouds = Clouds.from_arrays(np.random.rand(40, 2000, 3), np.arange(40) % 4)
    >>> inputs, labels = next(iter(batches(clouds, augmentation=Augmentation())))
    >>> inputs["points"].shape, labels.shape
    (TensorShape([16, 1024, 3]), TensorShape([16]))
    """
    if not len(clouds):
        raise InputError("`clouds` is empty")
    training = augmentation is not None
    if (
        normalization is None
        and clouds.width == 6
        and np.allclose(np.linalg.norm(clouds[0][:, 3:], axis=1), 1, atol=0.01)
    ):
        normalization = Normalization(normal_column=3)  # Unit vectors are normals, which turn with the cloud.
    maker = BatchMaker(
        Shapes(clouds, arguments.count("num_point", num_point), shuffle=training),
        arguments.count("batch_size", batch_size),
        normalization or Normalization(min(clouds.width, 3)),
        augmentation or UNCHANGED,
        end=None if training else len(clouds),
    )
    steps = math.ceil(len(clouds) / batch_size)
    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=training).take(1)
    jobs = seeds.flat_map(lambda drawn: tf.data.Dataset.range(steps).map(lambda step: (drawn, step)))
    made = jobs.map(maker.make)
    if clouds.row_labels is not None:  # Keras's losses refuse the label -1, even where it is masked.
        made = made.map(lambda inputs, labels: (inputs, tf.maximum(labels, 0), tf.cast(labels >= 0, tf.float32)))
    return _prefetched(made.apply(tf.data.experimental.assert_cardinality(steps)))


def _prefetched(dataset: tf.data.Dataset) -> tf.data.Dataset:
    # There is nothing to tune, and the tuner's sleeping thread can hold up the process's exit for a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.prefetch(2).with_options(options)


@dataclasses.dataclass(frozen=True)
class BatchMaker:
    """Makes the share of a batch of `batch_size` that one of `shards` replicas takes."""

    examples: Examples
    batch_size: int
    normalization: Normalization
    augmentation: Augmentation
    shard: int = 0
    shards: int = 1
    #: Where the stream of examples stops, if it does.
    end: int | None = None
    cut_mix: bool = False

    def stream(self, seed: int, first_step: int, last_step: int) -> tf.data.Dataset:
        steps = tf.data.Dataset.range(first_step, last_step)
        return _prefetched(steps.map(lambda step: self.make(tf.constant(seed, tf.int64), step)))

    def make(self, seed: tf.Tensor, step: tf.Tensor) -> Batch:
        clouds, dims = self.examples.clouds, self.normalization.dimensions
        per_point = clouds.row_labels is not None
        specs = [
            tf.TensorSpec([None, None, clouds.width], tf.float64),  # points
            *[tf.TensorSpec([None], tf.int32)] * 3,  # lengths, lengths after dropout, labels
            tf.TensorSpec([None, None], tf.int32),  # point labels
            tf.TensorSpec([None, dims, dims]),
            tf.TensorSpec([None, None, dims]),
        ]
        drawn = tf.numpy_function(self._draw, [seed, step], [spec.dtype for spec in specs], stateful=False)
        points, lengths, kept, labels, point_labels, matrices, offsets = (
            tf.ensure_shape(tensor, spec.shape) for tensor, spec in zip(drawn, specs, strict=True)
        )
        points = self.normalization.transform(self.normalization.apply(points, lengths), matrices)
        points += tf.pad(offsets, [[0, 0], [0, 0], [0, clouds.width - dims]])
        inputs = {"points": points, "lengths": kept}
        if per_point:
            return inputs | {"category": labels}, point_labels
        if not self.cut_mix:
            return inputs, labels
        mixed, shares = tf.numpy_function(self._mix, [seed, step, points, lengths], [tf.float32] * 2, stateful=False)
        return inputs | {"points": tf.ensure_shape(mixed, points.shape)}, labels, tf.ensure_shape(shares, [None])

    def _mix(
        self, seed: np.ndarray, step: np.ndarray, points: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([abs(int(seed)), int(step), self.shard, 2])
        return cut_mix(rng, points, lengths, self.normalization.dimensions)

    def _draw(self, drawn_seed: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
        seed, first = abs(int(drawn_seed)), int(step) * self.batch_size
        rng = np.random.default_rng([seed, int(step), self.shard, 1])
        positions = range(first, min(first + self.batch_size, self.end or first + self.batch_size))
        examples = [self.examples.draw(rng, seed, position) for position in positions[self.shard :: self.shards]]
        points, lengths = padded([example.points for example in examples], np.float64)
        kept = self.augmentation.kept(rng, lengths)
        point_labels = [np.empty(0) if example.point_labels is None else example.point_labels for example in examples]
        point_labels_batch = padded(point_labels, np.int32, -1)[0]
        point_labels_batch[np.arange(point_labels_batch.shape[1]) >= kept[:, None]] = -1
        dims = self.normalization.dimensions
        return [
            points,
            lengths,
            kept,
            np.array([example.label for example in examples], np.int32),
            point_labels_batch,
            self.augmentation.matrices(rng, len(examples), dims),
            self.augmentation.offsets(rng, (len(points), points.shape[1], dims)),
        ]
