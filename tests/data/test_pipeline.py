import dataclasses

import numpy as np
import pytest

from pointnet2_tf import data
from pointnet2_tf.data import statistics
from pointnet2_tf.data.augmentation import UNCHANGED, Augmentation
from pointnet2_tf.data.examples import Shapes
from pointnet2_tf.data.pipeline import BatchMaker
from pointnet2_tf.ops.normalization import Normalization

RNG = np.random.default_rng(0)
RAGGED = data.Clouds.from_arrays([RNG.normal(1e6, 5, (20 + 3 * i, 3)) for i in range(10)], range(10))


def labels_of(batches):
    return [label for _, labels in batches for label in labels.numpy()]


def test_without_augmentation_each_cloud_comes_once_in_the_unit_ball():
    batches = data.batches(RAGGED, 4, num_point=40)
    assert len(batches) == 3
    assert labels_of(batches) == list(range(10))
    for inputs, labels in batches.as_numpy_iterator():
        for points, length, label in zip(inputs["points"], inputs["lengths"], labels, strict=True):
            assert length == min(20 + 3 * label, 40)
            np.testing.assert_allclose(points[:length].mean(axis=0), 0, atol=1e-6)
            assert np.linalg.norm(points[:length], axis=1).max() == pytest.approx(1)


def test_training_passes_differ_and_hold_every_cloud():
    batches = data.batches(RAGGED, 5, augmentation=Augmentation())
    first, second = labels_of(batches), labels_of(batches)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))


def test_a_stream_resumes_anywhere_and_shards_split_its_batches():
    maker = BatchMaker(Shapes(RAGGED, 16), 4, Normalization(), Augmentation(input_dropout=0.5))
    whole = list(maker.stream(7, 0, 5).as_numpy_iterator())
    np.testing.assert_equal(list(maker.stream(7, 3, 5).as_numpy_iterator()), whole[3:])
    halves = [labels_of(dataclasses.replace(maker, shard=i, shards=2).stream(7, 0, 5)) for i in range(2)]
    np.testing.assert_array_equal(np.transpose(halves).ravel(), np.concatenate([labels for _, labels in whole]))


def test_normals_stay_normal_to_a_stretched_and_turned_plane():
    xy = RNG.normal(size=(4, 50, 2))
    planes = np.concatenate([xy, -xy.sum(-1, keepdims=True), np.full((4, 50, 3), 3**-0.5)], axis=-1)
    augmentation = Augmentation("any", scale=(0.5, 2), stretch=True, jitter=0)
    inputs, _ = next(iter(data.batches(data.Clouds.from_arrays(planes, range(4)), 4, augmentation=augmentation)))
    xyz, normals = np.split(inputs["points"].numpy(), 2, axis=-1)
    np.testing.assert_allclose(((xyz - xyz[:, :1]) * normals).sum(-1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=-1), 1, atol=1e-5)
    assert abs(normals - 3**-0.5).max() > 0.5


def test_point_labels_follow_their_points_and_dropped_points_have_none():
    clouds = data.Clouds.from_arrays(list(RAGGED), RAGGED.labels, [1 * (cloud[:, 0] > 1e6) for cloud in RAGGED])
    augmentation = dataclasses.replace(UNCHANGED, input_dropout=0.9)
    normalization = Normalization(center=False, scale=1.0)
    inputs, labels, weights = next(
        data.batches(clouds, 10, augmentation=augmentation, normalization=normalization).as_numpy_iterator()
    )
    kept = np.arange(labels.shape[1]) < inputs["lengths"][:, None]
    clear = kept & (abs(inputs["points"][..., 0] - 1e6) > 0.1)
    np.testing.assert_array_equal(labels[clear], inputs["points"][clear][:, 0] > 1e6)
    np.testing.assert_array_equal(weights, kept)
    assert kept.sum() < RAGGED.sizes.sum()


@pytest.mark.parametrize(("axis", "column"), [("z", 2), ("-y", 1)])
def test_the_authors_rotation_keeps_the_up_axis(axis, column):
    matrices = Augmentation(up_axis=axis, tilt=0).matrices(RNG, 500, 3)
    scales = np.cbrt(np.linalg.det(matrices))
    np.testing.assert_allclose(matrices[:, column], np.eye(3)[column] * scales[:, None], atol=1e-6)
    assert 0.8 <= scales.min() < 0.82 < 1.23 < scales.max() <= 1.25
    assert abs(matrices[:, 0, 0].mean()) < 0.1


@pytest.mark.parametrize(("axis", "column"), [("x", 0), ("-y", 1), ("z", 2)])
def test_mirroring_reflects_half_the_clouds_and_keeps_them_upright(axis, column):
    matrices = Augmentation(up_axis=axis, tilt=0, scale=(1, 1), mirror=True).matrices(RNG, 500, 3)
    np.testing.assert_allclose(abs(np.linalg.det(matrices)), 1, atol=1e-6)
    np.testing.assert_allclose(matrices[:, column, column], 1, atol=1e-6)
    assert 0.4 < np.mean(np.linalg.det(matrices) < 0) < 0.6


def test_mirrored_normals_still_point_outwards():
    directions = RNG.normal(size=(16, 25, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    spheres = np.tile(np.concatenate([directions, -directions], axis=1), 2)
    augmentation = dataclasses.replace(UNCHANGED, rotate="up", mirror=True)
    inputs, _ = next(iter(data.batches(data.Clouds.from_arrays(spheres, range(16)), augmentation=augmentation)))
    np.testing.assert_allclose(*np.split(inputs["points"].numpy(), 2, axis=-1), atol=1e-5)


def test_input_dropout_keeps_from_a_twentieth_to_all():
    kept = Augmentation(input_dropout=0.95).kept(RNG, np.full(4000, 1024)) / 1024
    np.testing.assert_allclose(np.quantile(kept, [0, 0.5, 1]), [0.05, 0.525, 1], atol=0.03)


def test_class_weights():
    clouds = data.Clouds.from_arrays(np.zeros((4, 2, 3)), [0, 0, 0, 1])
    np.testing.assert_allclose(statistics.class_weights(clouds, 2, "balanced"), [4 / 3, 4])
    np.testing.assert_allclose(statistics.class_weights(clouds, 2, "log"), 1 / np.log([1.95, 1.45]), rtol=1e-6)
