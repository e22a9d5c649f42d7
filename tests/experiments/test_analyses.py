import csv
import json
from pathlib import Path

import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.experiments import cost, patterns, randomness, virtual_scans
from pointnet2_tf.experiments.subject import Subject, load_subjects
from pointnet2_tf.models import Metadata, TrainedModel, classifier


def table(name):
    with Path(f"analyses/{name}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def model(save_model):
    """Neuron 0 responds to height above the centre, 1 to x, and 2 never. Any height means a rod."""

    def by_hand(network):
        network.levels[0].branches[0].kernels[0].assign([[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
        network.global_level.branches[0].kernels[0].assign(np.eye(7, 8, -3))
        network.hidden[0].kernels[0].assign(np.eye(8))
        network.logits.set_weights([np.eye(8, 2, 1) * np.eye(8, 1), np.array([0.1, 0])])

    return save_model("=$_{$", adjust=by_hand)


def test_accuracy_falls_to_chance_at_one_point(command, model, shapes):
    code, out, _ = command("analyze", "point_count", model, "--data", shapes, "--counts", "1,64")
    assert code == 0 and "100.00%" in out and Path("analyses/point_count.png").exists()
    assert [(row["model"], row["points"], row["accuracy"]) for row in table("point_count")] == [
        ("'=$_{$.keras", "64", "1.0"),
        ("'=$_{$.keras", "1", "0.5"),
    ]


def test_limit_is_a_seeded_subset(model, shapes):
    first, again, other = (
        load_subjects([model], "cls", data=shapes, limit=3, seed=seed)[0].clouds.names for seed in (0, 0, 1)
    )
    assert len(set(first)) == 3 and first == again != other


def test_patterns_are_what_the_neurons_were_built_for(command, model, shapes):
    (subject,) = load_subjects([model], "cls", data=shapes)
    found = patterns.find(subject, neurons=4)
    spreads = {neuron: np.ptp(cells, axis=0) > 0 for neuron, cells in found.items() if len(cells)}
    assert spreads[0].tolist() == [False, False, True] and spreads[1].tolist() == [True, True, False]
    assert 2 not in spreads
    assert command("analyze", "patterns", model, "--data", shapes, "--neurons", 4)[0] == 0
    assert Path("analyses/patterns.png").exists()


def test_only_a_network_that_samples_varies_with_the_order(command, model, shapes):
    assert command("analyze", "randomness", model, "--data", shapes, "--repeats", 3)[0] == 0
    (row,) = table("randomness")
    assert 1e-4 < float(row["feature_std"]) < 0.1 and (row["accuracy"], row["accuracy_std"]) == ("1.0", "0.0")

    network = classifier({"levels": [], "global": [8], "head": [4], "dropout": 0.0}, 2)
    network.build((None, None, 3))
    clouds = Clouds.from_arrays([np.random.default_rng(n).random((n, 3)) for n in (20, 90, 200)], [0, 1, 0])
    subject = Subject("plain", TrainedModel(network, Metadata(("a", "b"), num_point=64)), clouds)
    assert randomness.measure(subject, 3)["feature_std"] < 1e-6


def test_scans_keep_labels_and_are_densest_near_the_camera(command, save_model):
    xyz = np.random.default_rng(0).random((3000, 3)) * [20, 20, 0]
    labels = (xyz[:, 0] > 5).astype(int)
    scenes = Clouds(np.vstack([xyz + 99, xyz]), [3000], [3000], np.zeros(1), ("a",), np.append(labels * 0, labels))
    scans = virtual_scans.scans_of(scenes, "z", 0.2)
    assert len(scans) == 8
    np.testing.assert_array_equal(scans.row_labels, scans.rows[:, 0] > 5)
    near = [np.mean(np.hypot(*(points[:, :2] - 10).T) < 5) for points in (scans.rows, xyz)]
    assert near[0] > 1.5 * near[1]

    def always_one(network):
        network.logits.set_weights([np.zeros((8, 2)), np.array([0, 1])])

    io.write("floor.ply", io.Cloud(xyz, labels=labels))
    model = save_model("scene", ("0", "1"), always_one, task="sem_seg", label_values=(0, 1), block_size=25.0)
    assert command("analyze", "virtual_scans", model, "--data", "floor.ply", "--camera_height", 0.2)[0] == 0
    accuracies = [float(row["accuracy"]) for row in table("virtual_scans")]
    assert accuracies == pytest.approx([labels.mean(), scans.row_labels.mean()], abs=2e-3)
    assert Path("analyses/virtual_scans.png").exists()


def test_knn_trains_each_variant_once(command, shapes):
    flags = [
        "analyze",
        "knn",
        "--data",
        shapes,
        "--k",
        4,
        "--radius",
        0.3,
        "--max_epoch",
        1,
        "--batch_size",
        4,
    ]
    code, out, _ = command(*flags)
    assert code == 0 and [(row["grouping"], row["steps"]) for row in table("knn")] == [
        ("knn_4", "2"),
        ("radius_0.3", "2"),
    ]
    nearest, balls = (
        json.loads(Path(f"analyses/knn/{name}/config.json").read_text())["architecture"]["levels"]
        for name in ("knn_4", "radius_0.3")
    )
    assert [(level["knn"], level["nsample"]) for level in nearest] == [(True, 4)] * 2
    assert [level["radius"] for level in balls] == [0.3, 0.6]
    _, again, remarks = command(*flags)
    assert again == out and remarks.count("finished already") == 2


def test_cost_counts_the_parameters(command, shapes, monkeypatch):
    monkeypatch.setattr(cost, "_NETWORKS", ("pointnet",))
    assert command("analyze", "cost", "--data", shapes, "--repeats", 2, "--batch_size", 2)[0] == 0
    (row,) = table("cost")
    widths = np.array([3, 64, 64, 64, 128, 1024, 512, 256])
    assert int(row["parameters"]) == widths[:-1] @ widths[1:] + 2 * widths[1:].sum() + 257 * 2
    assert float(row["size_mb"]) == pytest.approx(4e-6 * int(row["parameters"]), rel=0.01)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["virtual_scans"], "needs a sem_seg model"),
        (["point_count", "--counts", 65], "no test cloud has over 64"),
        (["point_count", "--limit", 0], "limit=0"),
        (["randomness", "--repeats", 1], "repeats=1"),
        (["patterns"], "from 1 to 4"),
    ],
)
def test_mistakes_are_named(command, model, shapes, flags, cause):
    code, _, errors = command("analyze", *flags, model, "--data", shapes)
    assert code == 2 and cause in errors
