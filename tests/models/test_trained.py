import json
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest

from pointnet2_tf import models
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.order import point_order
from pointnet2_tf.inference import Predictor, label_scene

TABLE = {"levels": [{"npoint": 16, "radius": 0.5, "nsample": 8, "mlp": [8, 16]}], "head": [8], "dropout": 0.5}
UTM = np.array([620_000.0, 5_400_000.0, 300.0])
CLOUDS = np.round(np.random.default_rng(0).normal(0, 2, (3, 200, 3)), 3)


def trained(task="cls", **metadata):
    keras.utils.set_random_seed(0)
    if task == "cls":
        network = models.classifier(TABLE | {"global": [32]}, 4)
    else:
        network = models.scene_segmenter(TABLE | {"propagation": [[16]]}, 4)
    network(CLOUDS / 4, training=True)
    return models.TrainedModel(network, models.Metadata(tuple("abcd"), task, num_point=64, **metadata))


def scene_model(**metadata):
    return trained("sem_seg", normalization=models.Normalization(scale=4.0), block_size=6.0, **metadata)


def test_a_classifier_orders_subsamples_and_normalises():
    model, raw = trained(), CLOUDS[0] * 50 + UTM
    kept = raw[point_order(raw)[:64]]
    kept -= kept.mean(axis=0)
    expected = model.network((kept / np.linalg.norm(kept, axis=1).max())[None], ordered=True)
    np.testing.assert_allclose(model(raw[None]), expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(raw[None], verbose=0), expected, atol=1e-5)
    with_gaps = np.insert(raw[np.argsort(raw[:, 2])], [3, 90], [[np.nan, 0, 0], [0, np.inf, 0]], axis=0)
    np.testing.assert_allclose(model(with_gaps[None]), expected, atol=1e-5)
    assert model.embed(raw[None]).shape == (1, 32)


def test_a_block_is_labelled_in_input_order_wherever_it_lies():
    model, shuffle = scene_model(), np.random.default_rng(1).permutation(200)
    expected = model(CLOUDS).numpy()
    np.testing.assert_allclose(model(CLOUDS[:, shuffle] + UTM), expected[:, shuffle], atol=1e-5)


@pytest.mark.parametrize("majority_vote", [False, True])
def test_a_scene_has_the_same_labels_after_a_utm_shift(majority_vote):
    scene = np.round(np.random.default_rng(2).uniform(0, [20, 14, 3], (3000, 3)), 3)
    predictor = Predictor(scene_model(majority_vote=majority_vote))
    labels = label_scene(predictor, scene)
    assert len(np.unique(labels)) > 1
    np.testing.assert_array_equal(label_scene(predictor, scene + UTM), labels)


def test_a_category_limits_the_parts():
    model = trained("part_seg", category_names=("p", "q"), category_parts=((0, 1), (2, 3)))
    answers = model({"points": CLOUDS[:2], "category": np.array([1, 0])}).numpy().argmax(-1)
    assert answers[0].min() >= 2 > answers[1].max()


@pytest.mark.parametrize("rotate", ["none", "up"])
def test_votes_turn_only_as_training_did(rotate):
    model = trained(rotate=rotate, up_axis="y")
    half_turn = np.diag([-1.0, 1, -1]) if rotate == "up" else None
    expected = keras.ops.softmax((model(CLOUDS) + model.vote(CLOUDS, 1, half_turn)) / 2)
    np.testing.assert_allclose(list(Predictor(model, 2).probabilities(CLOUDS)), expected, atol=1e-5)


def test_models_reload_in_a_new_process(tmp_path):
    model = trained(features=(), label_values=(1, 2, 6, 9))
    model.save(tmp_path / "model.keras")
    model.network.save(tmp_path / "network.keras")
    np.save(tmp_path / "clouds.npy", CLOUDS)
    script = """
import keras, numpy as np, pointnet2_tf.models as models
clouds, model = np.load("clouds.npy"), models.load(".")
assert model.metadata.label_values == (1, 2, 6, 9)
np.save("logits.npy", [model(clouds), keras.saving.load_model("network.keras")(clouds)])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "logits.npy"), [model(CLOUDS), model.network(CLOUDS)])


def test_files_that_cannot_be_opened_are_named(tmp_path):
    trained().save(tmp_path / "whole.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "whole.keras").read_bytes()[:5000])
    with (
        zipfile.ZipFile(tmp_path / "whole.keras") as whole,
        zipfile.ZipFile(tmp_path / "new.keras", "w") as new,
    ):
        config = json.loads(whole.read("config.json"))
        config["config"]["format_version"] += 1
        new.writestr("config.json", json.dumps(config))
    cases = {
        "cut.keras": "not a whole",
        "new.keras": "upgrade",
        "no.keras": "does not exist",
        "": "holds no model",
    }
    for name, cause in cases.items():
        with pytest.raises(InputError, match=f"{name} .*{cause}"):
            models.load(tmp_path / name)
