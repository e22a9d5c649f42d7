import json

import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.evaluation.neighbours import count_neighbours
from pointnet2_tf.models import Normalization


def test_counts_on_a_ring_are_those_worked_out_by_hand():
    # Level 1 keeps every fourth of 64 points. A radius of s steps reaches floor(s) points each way.
    angles = np.arange(64) * 2 * np.pi / 64
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)

    def chord(steps):
        return 2 * np.sin(steps * np.pi / 64)

    levels = [
        {"npoint": 16, "radii": [chord(1.5), chord(3.5), chord(9.5)], "nsamples": [4, 7, 32]},
        {"npoint": 4, "radius": chord(8.5), "nsample": 5, "raw_nsample": 20},
    ]
    scales, suggested = count_neighbours([ring], {"levels": levels}, unit=10)
    assert [(s.searches, s.p10, s.p90, s.full, s.nearly_empty) for s in scales] == [
        ("points", 3, 3, 0, 1),
        ("points", 7, 7, 1, 0),
        ("points", 19, 19, 0, 0),
        ("level 1", 5, 5, 1, 0),
        ("points", 17, 17, 0, 0),
    ]
    assert suggested == pytest.approx([10 * chord(4), 10 * chord(12)], rel=5e-3)


@pytest.fixture
def tile(tmp_path):
    xyz = np.random.default_rng(0).random((3000, 3)) * [100, 80, 1] + [5e5, 4e6, 0]
    io.write(tmp_path / "tile.las", io.Cloud(xyz, labels=np.where(np.arange(3000) < 1000, 2, 6)))
    return tmp_path / "tile.las"


def test_suggested_radii_fill_the_balls_when_passed_back(command, tile):
    flags = ["inspect", tile, "--num_point", 512, "--model", "msg", "--json"]
    report = json.loads(command(*flags)[1])
    assert (report["task"], report["labels"]) == ("sem_seg", {"2": 1000, "6": 2000})
    assert report["extent"] == pytest.approx([100, 80, 1], rel=0.01)
    # In metres: 32 points at 3,000 for each 8,000 square metres, and more for a ball at a block's edge.
    assert 1 < report["suggested_radii"][0] / np.sqrt(32 * 8000 / 3000 / np.pi) < 1.2
    again = json.loads(command(*flags, "--radii", ",".join(map(str, report["suggested_radii"])))[1])
    assert [scale["median"] for scale in again["scales"][1::2]] == pytest.approx([32] * 4, abs=1)


def test_a_trained_model_keeps_its_own_blocks(command, tile, save_model):
    scene = {"task": "sem_seg", "label_values": (2, 6), "block_size": 30.0}
    model = save_model("scene", ("ground", "building"), normalization=Normalization(scale=20.0), **scene)
    (tile.parent / "data").mkdir()
    tile = tile.rename(tile.parent / "data" / tile.name)
    for path in (tile, tile.parent):
        report = json.loads(command("inspect", path, "--model", model, "--json")[1])
        assert (report["model"], report["block_size"], report["scales"][0]["radius"]) == ("ssg", 30, 10)


def test_a_data_set_is_described(command, shapes):
    code, out, _ = command("inspect", shapes)
    assert code == 0 and "64 in each of 8" in out and "plate (4), rod (4)" in out and "--radii 0." in out
    assert "no balls" in command("inspect", shapes, "--model", "pointnet")[1]


def test_a_single_point_keeps_the_radii(command, tmp_path):
    np.save(tmp_path / "point.npy", np.ones((1, 3)))
    assert "--radii 0.2,0.4" in command("inspect", "point.npy")[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "big"], "one of ssg"),
        (["--radii", "1"], "each of the 4"),
        (["--features", "color"], "color"),
    ],
)
def test_mistakes_are_named(command, tile, flags, cause):
    code, _, errors = command("inspect", tile, *flags)
    assert code == 2 and cause in errors
