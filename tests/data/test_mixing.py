import numpy as np
import tensorflow as tf
from scipy.optimize import linprog

from pointnet2_tf import data
from pointnet2_tf.data.augmentation import UNCHANGED
from pointnet2_tf.data.examples import Shapes
from pointnet2_tf.data.mixing import blend, cut_mix
from pointnet2_tf.data.pipeline import BatchMaker
from pointnet2_tf.ops.normalization import Normalization


def tagged(sizes):
    """Clouds whose feature is their own number."""
    rng = np.random.default_rng(0)
    return [np.c_[rng.normal(size=(size, 3)), np.full(size, i)] for i, size in enumerate(sizes)]


def a_plane_parts(first, second):
    sides = np.r_[np.c_[first, np.ones(len(first))], -np.c_[second, np.ones(len(second))]]
    return linprog(np.zeros(4), sides, -np.ones(len(sides)), bounds=(None, None)).success


def test_a_cloud_loses_what_lies_beyond_a_plane():
    points = np.stack(tagged([60] * 40))
    mixed, shares = cut_mix(np.random.default_rng(1), points, np.full(40, 60), 3)
    assert 10 < np.count_nonzero(shares) < 30
    assert 0.4 < shares.max() < 0.5
    for i in range(40):
        replaced = mixed[i, :, 3] != i
        given = (points[i - 1, :, None] == mixed[i]).all(axis=-1).any(axis=-1)
        assert given.sum() == replaced.sum()
        np.testing.assert_array_equal(mixed[i, ~replaced], points[i, ~replaced])
        assert a_plane_parts(points[i, replaced, :3], points[i, ~replaced, :3])
        assert a_plane_parts(points[i - 1, given, :3], points[i - 1, ~given, :3])


def test_targets_follow_the_points_of_ragged_clouds_and_a_stream_resumes():
    clouds = data.Clouds.from_arrays(tagged([1, 2, 9, 30, 50, 80] * 2), range(12))
    maker = BatchMaker(Shapes(clouds, 64), 12, Normalization(), UNCHANGED, cut_mix=True)
    stream = list(maker.stream(3, 0, 5).as_numpy_iterator())
    np.testing.assert_equal(list(maker.stream(3, 2, 5).as_numpy_iterator()), stream[2:])
    assert sum(np.count_nonzero(shares) for _, _, shares in stream) >= 5
    for inputs, labels, shares in stream:
        tags = [cloud[:n, 3].astype(int) for cloud, n in zip(inputs["points"], inputs["lengths"], strict=True)]
        counted = [np.bincount(row, minlength=12) / len(row) for row in tags]
        np.testing.assert_allclose(blend(tf.one_hot(labels, 12), shares), counted, atol=1e-6)
        np.testing.assert_allclose(blend(tf.cast(labels, tf.float32), shares), [row.mean() for row in tags], atol=1e-5)
