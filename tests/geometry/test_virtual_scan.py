import numpy as np

from pointnet2_tf.geometry.virtual_scan import virtual_scans


def round_wall(radius, count):
    random = np.random.default_rng(count)
    angles = random.uniform(0, 2 * np.pi, count)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), random.uniform(0, 3, count)])


def test_camera_sees_the_near_wall_in_eight_directions():
    inner, outer = round_wall(2, 400_000), round_wall(3, 20_000)
    room = np.vstack([inner, outer])
    scans = virtual_scans(room, 2)
    assert len(scans) == 8 and all(7400 < len(scan) <= 7500 for scan in scans)
    assert np.mean(np.concatenate(scans) >= len(inner)) < 0.005
    for turn, scan in enumerate(scans):
        bearings = np.angle((room[scan, 0] + 1j * room[scan, 1]) * np.exp(-1j * turn * np.pi / 4), deg=True)
        np.testing.assert_allclose([bearings.min(), bearings.max()], [-31, 31], atol=2)
        assert abs(room[scan, 2].mean() - 1.5) < 0.1


def test_floor_is_denser_near_the_camera_wherever_the_scene_lies():
    floor = np.random.default_rng(0).uniform(-15, 15, (300_000, 3)) * [1, 1, 0]
    scans = virtual_scans(floor, 2)
    ranges, seen = np.hypot(floor[:, 0], floor[:, 1]), np.isin(np.arange(len(floor)), np.concatenate(scans))
    assert seen[(ranges > 4) & (ranges < 5)].mean() > 4 * seen[ranges > 12].mean()
    assert not seen[ranges < 3].any()
    for here, there in zip(scans, virtual_scans(floor[:, [1, 2, 0]] + [5e5, 100, 5e6], 1), strict=True):
        np.testing.assert_array_equal(here, there)


def test_nothing_in_view_gives_no_scan():
    assert virtual_scans(np.zeros((1, 3)), 2) == []
