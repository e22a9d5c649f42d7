import numpy as np
import pytest

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.surface import sample_surface

# Triangles of area 1 in the plane z = 0, of area 0, and of area 3 in the plane x = 5.
VERTICES = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [5, 0, 0], [5, 2, 0], [5, 0, 3]], float)
FACES = np.array([[0, 1, 2], [0, 0, 1], [3, 4, 5]])


def test_faces_are_chosen_by_area():
    shares = np.bincount(sample_surface(VERTICES, FACES, 20_000).face_ids) / 20_000
    np.testing.assert_allclose(shares, [0.25, 0, 0.75], atol=0.01)
    assert shares[1] == 0


def test_points_spread_evenly_within_a_face():
    x, y, _ = sample_surface(VERTICES, FACES[:1], 20_000).xyz.T
    assert x.min() >= 0 and y.min() >= 0 and (x / 2 + y).max() <= 1
    # Joining the midpoints of the edges cuts off three quarters of the area.
    np.testing.assert_allclose([np.mean(x > 1), np.mean(y > 0.5), np.mean(x / 2 + y < 0.5)], 0.25, atol=0.01)


def test_normals_follow_the_right_hand_rule():
    samples = sample_surface(VERTICES, FACES, 100)
    np.testing.assert_array_equal(samples.normals, np.where(samples.xyz[:, :1] == 5, [1, 0, 0], [0, 0, 1]))


def test_vertex_values_reach_the_samples():
    samples = sample_surface(VERTICES, FACES, 500)
    np.testing.assert_allclose(samples.interpolate(VERTICES), samples.xyz, atol=1e-12)
    np.testing.assert_allclose(samples.interpolate(VERTICES[:, 1]), samples.xyz[:, 1], atol=1e-12)
    labels = samples.nearest(np.arange(6))
    assert set(labels[samples.xyz[:, 2] > 1.5]) == {5}
    assert set(labels[samples.face_ids == 0]) == {0, 1, 2}


def test_a_seed_fixes_the_points():
    first, again, other = (sample_surface(VERTICES, FACES, 50, seed).xyz for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_utm_offset_only_moves_the_points():
    offset = np.array([665_000.0, 5_648_000.0, 240.0])
    moved = sample_surface(VERTICES + offset, FACES, 200).xyz - offset
    np.testing.assert_allclose(moved, sample_surface(VERTICES, FACES, 200).xyz, atol=1e-8)


@pytest.mark.parametrize(("faces", "count", "cause"), [(FACES[1:2], 5, "area is 0"), (FACES, 0, "count=0")])
def test_refusals(faces, count, cause):
    with pytest.raises(InputError, match=cause):
        sample_surface(VERTICES, faces, count)
