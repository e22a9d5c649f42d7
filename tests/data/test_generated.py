import numpy as np

from pointnet2_tf.data.shapes import load_shapes


def test_the_generated_set_is_balanced_and_the_same_for_every_seed():
    dataset = load_shapes(None, num_point=16)
    assert np.bincount(dataset.train.labels).tolist() == [40] * 8
    assert np.bincount(dataset.test.labels).tolist() == [10] * 8
    assert "generated" in dataset.description and "--data" in dataset.description
    assert len({cloud.tobytes() for cloud in [*dataset.train, *dataset.test]}) == 400
    again = load_shapes(None, num_point=16, seed=5, splits=["test"], features=["normal"])
    assert (len(again.train), again.train.width) == (0, 6)
    np.testing.assert_array_equal(again.test.rows[:, :3], dataset.test.rows)


def test_normals_are_unit_vectors_across_the_surface():
    for cloud in list(load_shapes(None, num_point=512, features=["normal"], splits=["test"]).test)[::10]:
        xyz, normals = cloud[:, :3], cloud[:, 3:]
        np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-5)
        steps = xyz[np.linalg.norm(xyz[:100, None] - xyz, axis=2).argsort(axis=1)[:, 1]] - xyz[:100]
        assert np.median(abs((steps * normals[:100]).sum(1)) / np.linalg.norm(steps, axis=1)) < 0.15


def test_points_are_even_by_area():
    dataset = load_shapes(None, num_point=4096, splits=["test"])
    cone = dataset.test[dataset.test.names.index("cone/test/0")]
    radius = np.hypot(cone[:, 0], cone[:, 1]).max()
    side = cone[cone[:, 2] > -1]
    assert abs(1 - len(side) / len(cone) - radius / (radius + np.hypot(radius, 2))) < 0.02
    assert abs(np.mean(side[:, 2] > 0) - 0.25) < 0.02


def test_other_features_are_refused(refusal):
    assert "no 'color'" in refusal(load_shapes, None, features=["color"])
