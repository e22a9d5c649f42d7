"""Digits, non-rigid shapes, a sole scene and the less usual flags, on tiny data."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import trimesh
from PIL import Image

from pointnet2_tf import data, io, layers, models
from pointnet2_tf.errors import InputError
from pointnet2_tf.inference import Predictor
from pointnet2_tf.training import Settings
from pointnet2_tf.training.plan import make_plan

QUICK = ["--num_point", 32, "--batch_size", 4, "--max_epoch", 1]
TABLE = {"levels": [], "global": [8], "propagation": [[8]], "skip_xyz": True, "head": [8], "dropout": 0.0}
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(path.read_text())


def part_model():
    network = models.part_segmenter(TABLE, 4, 2)
    network.build((None, None, 3))
    parts = {"category_names": ("Chair", "Table"), "category_parts": ((0, 1), (2, 3)), "label_values": (10, 11, 12, 13)}
    return models.TrainedModel(network, models.Metadata(tuple("abcd"), "part_seg", 32, **parts))


def test_digits_with_the_papers_recipe(run, tmp_path):
    images = np.zeros((8, 28, 28), np.uint8)
    images[::2, 6:22, 14] = images[1::2, 14, 6:22] = 255
    labels = np.arange(8) % 2
    np.savez(tmp_path / "mnist.npz", x_train=images, y_train=labels, x_test=images[:2], y_test=labels[:2])
    Image.fromarray(images[0]).save(tmp_path / "one.png")
    train = ["train", "cls", "--data", tmp_path / "mnist.npz", "--log_dir", "run", *QUICK]
    assert "--keep_scale is not used" in run(*train, "--keep_scale", code=2).err
    run(*train, "--recipe", "paper", "--optimizer", "momentum", "--knn", 4, "--class_weights")
    assert json.loads(run("evaluate", "run", "--json").out).items() <= read_json(tmp_path / "run/metrics.json").items()
    assert json.loads(run("predict", "run", "one.png", "--json").out)["label"] in "0123456789"
    assert "--up_axis" in run("predict", "run", "one.png", "--up_axis", "x", code=2).err


def test_all_folds_test_each_mesh_once(run, tmp_path):
    for name, squash in (("ball", 1), ("disc", 0.3)):
        (tmp_path / "meshes" / name).mkdir(parents=True)
        for i in range(5):
            mesh = trimesh.creation.icosphere(2).apply_scale([1 + i / 20, 1, squash])
            mesh.export(tmp_path / f"meshes/{name}/{i}.off")
    train = ["train", "cls", "--data", "meshes", "--model", "pointnet", "--log_dir", "run", *QUICK, "--fold", "all"]
    assert "only with --nonrigid" in run(*train, code=2).err
    assert "--mirror does not apply" in run(*train, "--nonrigid", "--mirror", code=2).err
    out = run(*train, "--nonrigid").out
    folds = [tmp_path / f"run/fold{fold}" for fold in range(5)]
    tested = [name for fold in folds for name in read_json(fold / "config.json")["split"]["test"]]
    assert len(tested) == len(set(tested)) == 10
    scores = [read_json(fold / "metrics.json") for fold in folds]
    assert out.startswith(f"Accuracy: {np.mean([score['accuracy'] for score in scores]):.2%}, the mean of 5 folds")
    assert json.loads(run("evaluate", folds[4], "--data", "meshes", "--json").out).items() <= scores[4].items()
    assert json.loads(run("predict", folds[0], "meshes/ball/0.off", "--json").out)["label"] in ("ball", "disc")


def test_a_sole_scene_keeps_its_split_and_unknown_labels_can_be_ignored(run, tmp_path):
    xyz = np.random.default_rng(0).uniform(0, [6, 3, 1], (400, 3))
    labels = np.where(xyz[:, 2] > 0.5, 6, 2)
    io.write(tmp_path / "scene.ply", io.Cloud(xyz, labels=labels))
    io.write(tmp_path / "other.ply", io.Cloud(xyz, labels=np.append([9] * 10, labels[10:])))
    run("train", "sem_seg", "--data", "scene.ply", "--model", "pointnet", "--log_dir", "run", *QUICK)
    scores = json.loads(run("evaluate", "run", "--data", "scene.ply", "--json").out)
    assert np.sum(scores["confusion_matrix"]) == 80
    assert scores.items() <= read_json(tmp_path / "run/metrics.json").items()
    assert "--ignore_label" in run("evaluate", "run", "--data", "other.ply", code=2).err
    scores = json.loads(run("evaluate", "run", "--data", "other.ply", "--ignore_label", 9, "--json").out)
    assert np.sum(scores["confusion_matrix"]) == 390


def test_a_mesh_in_a_synsets_folder_gets_that_categorys_parts(run, tmp_path):
    part_model().save(tmp_path / "parts.keras")
    (tmp_path / "04379243").mkdir()
    trimesh.creation.box().export(tmp_path / "04379243/box.off")
    run("predict", "parts.keras", "04379243/box.off")
    labels = io.read(tmp_path / "box_labelled.ply", mesh_points=None).labels
    assert len(labels) == 8
    assert set(labels) <= {12, 13}


def test_mistakes_in_naming_things_give_one_line(run):
    assert "Name a model" in run("predict", "", "a.ply", code=2).err
    assert "only one" in run("evaluate", "a", "--model_path", "b", code=2).err
    assert "--data is empty" in run("train", "cls", "--data", "", code=2).err


@pytest.mark.parametrize("error", [MemoryError(), tf.errors.ResourceExhaustedError(None, None, "OOM")])
def test_lack_of_memory_gives_one_line(run, monkeypatch, error):
    def train(settings):
        raise error

    monkeypatch.setattr("pointnet2_tf.training.train", train)
    assert "--batch_size" in run("train", "cls", code=2).err


def test_normals_are_found_after_a_colour_of_any_spelling_and_large_requests_keep_the_network(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("a/0", "a/1", "b/0", "b/1"):
        attributes = {"color": rng.random((300, 3)), "normal": np.tile([0.0, 0, 1], (300, 1))}
        io.write(tmp_path / f"{name}.ply", io.Cloud(rng.random((300, 3)), attributes))
    plan = make_plan(Settings(data=str(tmp_path), features=["rgb", "normal"], num_point=4096))
    assert plan.metadata.normalization.normal_column == 6
    assert plan.architecture["levels"][0]["npoint"] == 512


def test_a_segmenter_fits_ragged_batches_with_a_plain_loss(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(5):
        xyz = rng.normal(size=(20 + 5 * i, 3))
        io.write(tmp_path / f"{i}.ply", io.Cloud(xyz, labels=xyz[:, 0] > 0))
    clouds = data.load_parts(tmp_path).train
    network = models.part_segmenter(TABLE, 2)
    network.compile("adam", LOSS, weighted_metrics=["accuracy"])
    network.fit(data.batches(clouds, 4, augmentation=data.Augmentation()), shuffle=False, verbose=0)
    alone = [(network(inputs)[0], labels[0]) for inputs, labels, _ in data.batches(clouds, 1)]
    logits, labels = map(np.concatenate, zip(*alone, strict=True))
    expected = [LOSS(labels, logits), np.mean(logits.argmax(1) == labels)]
    np.testing.assert_allclose(network.evaluate(data.batches(clouds, 4), verbose=0), expected, rtol=1e-5)


def test_a_subclassed_model_trains_and_takes_any_sizes():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.down, self.up = layers.SetAbstraction(8, 0.5, 4, [8]), layers.FeaturePropagation([3])

        def call(self, points, training=None):
            xyz, features = self.down(points)
            return self.up(points, xyz, None, features)

    model, points = Model(), np.random.default_rng(0).random((3, 20, 3), np.float32)
    model.compile("adam", LOSS)
    model.fit(points, np.zeros((3, 20)), batch_size=2, verbose=0)
    assert model.down.branches[0].batches_seen.numpy() == 2
    traced = tf.function(model, input_signature=[tf.TensorSpec([None, None, 3])])
    for part in (points, points[:1, :5]):
        np.testing.assert_allclose(traced(part), model(part), atol=1e-6)


def test_metadata_and_clouds_must_fit_the_network():
    model, cloud = part_model(), np.zeros((5, 3))
    for facts, cause in (
        ((tuple("abcd"),), "task"),
        ((("a",), "part_seg"), "class_names"),
        ((tuple("abcd"), "part_seg", 32, models.Normalization(2)), "normalization"),
    ):
        with pytest.raises(InputError, match=cause):
            models.TrainedModel(model.network, models.Metadata(*facts))
    predictor = Predictor(model)
    for clouds, categories, cause in (([cloud[:, :2]], [0], r"\(n,3\)"), ([cloud], [2], "from 0 to 1")):
        with pytest.raises(InputError, match=cause):
            list(predictor.probabilities(clouds, categories))
    with pytest.raises(ValueError, match="shorter"):
        list(predictor.probabilities([cloud, cloud], [0]))
