import numpy as np
import pytest

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.blocks import BlockIndex, suggest_block_size

UTM = np.array([512_345.678, 5_403_210.987, 312.5])


def slab(count, extent, seed=0):
    return np.random.default_rng(seed).random((count, 3)) * extent


def in_square(xyz, centre, side, angle, up=2):
    plan = xyz[:, (up + 1) % 3] + 1j * xyz[:, (up + 2) % 3]
    offsets = (plan - plan[centre]) * np.exp(-1j * angle)
    return np.flatnonzero(np.maximum(abs(offsets.real), abs(offsets.imag)) <= side / 2)


def labelled_at(count, index):
    return np.where(np.arange(count) == index, 0, -1)


def test_block_size_follows_density_despite_holes_outliers_and_an_odd_scene():
    tile = slab(60_000, [100, 100, 1])
    expected = np.sqrt(1024 / 6)
    assert suggest_block_size([tile], 1024, 2) == pytest.approx(expected, rel=0.07)
    assert suggest_block_size([tile[:, [0, 2, 1]] + UTM], 1024, 1) == pytest.approx(expected, rel=0.07)
    holed = np.vstack([tile[abs(tile[:, 0] - 50) > 15], [[1e7, 0, 0], [20, 20, 900]]])
    scenes = [holed, tile, slab(200_000, [10, 10, 1])]
    assert suggest_block_size(scenes, 1024, 2) == pytest.approx(expected, rel=0.1)


def test_block_size_of_a_dense_room_and_of_a_tiny_scene():
    room = slab(400_000, [5, 4, 1])
    room[:, 2] = np.round(room[:, 2]) * 3
    assert suggest_block_size([room], 4096, 2) == 1.5
    assert suggest_block_size([slab(500, [8, 8, 1])], 4096, 2) == pytest.approx(8, rel=0.05)
    with pytest.raises(InputError, match="no extent"):
        suggest_block_size([np.ones((9, 3))], 4096, 2)


@pytest.mark.parametrize("up", range(3))
def test_sample_is_the_turned_square_around_a_labelled_point(up):
    xyz = np.vstack([slab(5000, 10) + UTM, [[0, 0, 0], [-3e38, 3e38, 1e30]]])
    random = np.random.default_rng(up)
    for centre in [*random.integers(5000, size=25), 5000, 5001]:
        angle = random.uniform(-7, 7)
        index = BlockIndex(xyz, 2.5, up, labelled_at(len(xyz), centre))
        np.testing.assert_array_equal(
            np.sort(index.sample(random, 5000, angle)), in_square(xyz, centre, 2.5, angle, up)
        )


@pytest.mark.parametrize("num_point", [50, 700])
def test_sample_of_a_dense_block_is_an_even_repeatable_subset(num_point):
    xyz = slab(4000, [4, 4, 1])
    centre = abs(xyz[:, :2] - 2).sum(axis=1).argmin()
    index, inside = BlockIndex(xyz, 2, 2, labelled_at(4000, centre)), in_square(xyz, centre, 2, 0.6)
    samples = [index.sample(np.random.default_rng(seed), num_point, 0.6) for seed in range(300)]
    assert all(len(set(sample)) == len(sample) == num_point and centre in sample for sample in samples)
    np.testing.assert_array_equal(np.unique(samples), inside)
    np.testing.assert_allclose(xyz[np.ravel(samples)].mean(axis=0), xyz[inside].mean(axis=0), atol=0.02)
    np.testing.assert_array_equal(index.sample(np.random.default_rng(0), num_point, 0.6), samples[0])


def test_paper_filters_prefer_full_annotated_cubes():
    # Three towers: a good one, one that is half annotated, and one whose points share a few voxels.
    tower = slab(6000, [0.7, 0.7, 5])
    xyz = np.vstack([tower, np.add(tower, [10, 0, 0]), tower * 0.05 + [20, 0, 0]])
    labels = np.concatenate([np.zeros(6000), np.arange(6000) % 2 - 1, np.zeros(6000)])
    index, random = BlockIndex(xyz, 1.5, 2, labels), np.random.default_rng(0)
    cubes = [index.sample(random, 8192, paper_filters=True) for _ in range(60)]
    good = [cube for cube in cubes if cube.max() < 6000]
    assert len(good) >= 57 and all(2.9 < np.ptp(xyz[cube, 2]) <= 3 for cube in good)
    assert len(BlockIndex(xyz[:5], 1.5, 2, np.full(5, -1)).sample(random, 8, paper_filters=True))


@pytest.mark.parametrize("stride", [0.3, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_cover_labels_every_point_of_a_ragged_scene(seed, stride):
    random = np.random.default_rng(seed)
    patches = [slab(300, random.uniform(0, 9, 3), seed) + random.uniform(-15, 15, 3) for _ in range(6)]
    xyz = np.vstack([*patches, [[1e7, 3, 0], [2, -1e30, 0]]])
    index, votes = BlockIndex(xyz, 2, 2), np.zeros(len(xyz))
    blocks = list(index.cover(stride))
    for indices, weights in blocks:
        assert len(set(indices)) == len(indices) and np.ptp(xyz[indices, :2], axis=0).max() <= 2
        votes[indices] += weights
    assert votes.min() > 0 and index.count_blocks(stride) == len(blocks)


def test_cover_has_whole_blocks_whose_weights_fall_to_the_edge():
    xyz = np.vstack([slab(40_000, [10.1, 6.1, 1]), [[-1e6, -1e6, 0]]])
    outlier, *blocks = BlockIndex(xyz, 2, 2).cover()
    assert outlier.indices.tolist() == [40_000] and len(blocks) == 10 * 6
    for indices, weights in blocks:
        plan = xyz[indices, :2]
        assert np.ptp(plan, axis=0).min() > 1.97
        offsets = abs(plan - (plan.min(axis=0) + plan.max(axis=0)) / 2)
        np.testing.assert_allclose(weights, np.prod(1 - 0.95 * offsets, axis=1), atol=0.02)


@pytest.mark.parametrize("block_size", [1.5, 4.096, 5])
def test_cover_ignores_a_utm_offset_on_a_millimetre_lattice(block_size):
    xyz = np.round(slab(50_000, [12, 12, 3]), 3)
    for here, there in zip(*(BlockIndex(each, block_size, 2).cover() for each in (xyz, xyz + UTM)), strict=True):
        np.testing.assert_array_equal(here, there)


def test_bad_arguments_are_named():
    xyz = slab(5, 1)
    for name, call in {
        "block_size": lambda: BlockIndex(xyz, 0, 2),
        "up": lambda: BlockIndex(xyz, 1, 3),
        "xyz": lambda: BlockIndex(xyz * np.nan, 1, 2),
        "stride": lambda: list(BlockIndex(xyz, 1, 2).cover(1.5)),
    }.items():
        with pytest.raises(InputError, match=f"`{name}`"):
            call()
