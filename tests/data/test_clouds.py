import numpy as np
import pytest

from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.data.shapes import load_shapes, relabel, stratified_split


def test_ragged_clouds_and_selections_share_their_points():
    arrays = [np.full((size, 4), size) for size in (3, 1, 5)]
    clouds = Clouds.from_arrays(arrays, [[2], [0], [1.0]])
    assert (len(clouds), clouds.width, clouds.labels.dtype) == (3, 4, np.int32)
    for indices, expected in [([2, 0], [2, 0]), ([True, False, True], [0, 2]), ([], [])]:
        chosen = clouds.select(indices)
        assert [cloud.tolist() for cloud in chosen] == [arrays[index].tolist() for index in expected]
        assert chosen.labels.tolist() == [[2, 0, 1][index] for index in expected]
        assert chosen.names == tuple(map(str, expected))
        assert chosen.rows is clouds.rows
    assert clouds.point_labels(0) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_stacked_array_is_not_copied(dtype):
    points = np.random.default_rng(0).random((4, 6, 2), dtype)
    clouds = Clouds.from_arrays(points, range(4))
    np.testing.assert_array_equal(clouds[-1], points[3])
    assert np.shares_memory(clouds[0], points)


@pytest.mark.parametrize(
    ("points", "labels", "cause"),
    [
        ([], [], "no clouds"),
        (np.zeros((5, 3)), [0] * 5, "shape=(3,)"),
        ([np.zeros((0, 3))], [0], "shape=(0, 3)"),
        ([np.zeros((2, 3)), np.zeros((2, 6))], [0, 1], "`points[1]` has 6 columns"),
        ([np.zeros((2, 3)), np.full((2, 3), np.nan)], [0, 1], "`points[1]` holds a NaN"),
        (np.zeros((2, 4, 3)), [0], "each of the 2 clouds"),
        (np.zeros((2, 4, 3)), ["a", "b"], "class number"),
        (np.zeros((2, 4, 3)), [0, -1], "cloud 1: -1"),
        (np.zeros((2, 4, 3)), [0.5, 1], "cloud 0: 0.5"),
        (np.zeros((2, 4, 3)), [0, np.nan], "cloud 1: nan"),
    ],
)
def test_bad_arrays_are_refused(refusal, points, labels, cause):
    assert cause in refusal(Clouds.from_arrays, points, labels)


def test_a_stratified_split_takes_its_share_of_each_class():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 5], [100, 10, 2, 1]))
    kept, held_out = stratified_split(labels, 0.2, seed=1)
    assert sorted([*kept, *held_out]) == list(range(113))
    assert np.bincount(labels[held_out]).tolist() == [20, 2, 1]
    assert stratified_split(labels, 0.2, seed=1)[1].tolist() == held_out.tolist()
    assert stratified_split(labels, 0.2, seed=2)[1].tolist() != held_out.tolist()
    assert stratified_split(labels, 0, seed=1)[1].size == 0
    assert set(labels[stratified_split(labels, 0.999, seed=1)[0]]) == {0, 1, 2, 5}


def test_relabel_matches_classes_by_name(write_clouds, refusal):
    dataset = load_shapes(write_clouds("Bed/a.npy", "sofa/a.npy"), make_split=False)
    matched = relabel(dataset, ["sofa", "lamp", "bed"])
    assert (matched.test.labels.tolist(), matched.class_names) == ([2, 0], ("sofa", "lamp", "bed"))
    assert "does not know: 'sofa'" in refusal(relabel, dataset, ["bed", "lamp"])
