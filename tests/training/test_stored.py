"""The stored work of every format version opens, a newer one is refused, and no file runs code."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.saving.serialization_lib import SafeModeScope

from pointnet2_tf import models
from pointnet2_tf.errors import InputError
from pointnet2_tf.models import loading, trained
from pointnet2_tf.training import Settings, run_folder, train
from pointnet2_tf.training.plan import make_plan
from pointnet2_tf.training.run_folder import RunFolder
from pointnet2_tf.training.trainer import Trainer

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = range(1, max(trained.FORMAT_VERSION, run_folder.FORMAT_VERSION) + 1)


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path, monkeypatch):
    """A copy of one version's files, as the working folder."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / f"format_{request.param}", tmp_path / "stored"))
    return Path.cwd()


def stored_settings(**changes):
    return Settings(**RunFolder("run").config()["settings"] | changes)


def edit_run(edit):
    config = RunFolder("run").config()
    edit(config)
    RunFolder("run").write_json("config.json", config)


def edited_model(edit):
    with zipfile.ZipFile("model.keras") as old, zipfile.ZipFile("edited.keras", "w") as new:
        config = json.loads(old.read("config.json"))
        edit(config["config"])
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return "edited.keras"


def test_the_model_gives_its_stored_answers_under_any_name(stored):
    model = models.load(shutil.copy("model.keras", "download.bin"))
    assert model.class_names == ("bowl", "box", "chair", "cone", "cylinder", "sphere", "table", "torus")
    assert (model.metadata.num_point, model.metadata.rotate) == (48, "up")
    with np.load("answers.npz") as answers:
        np.testing.assert_allclose(model(answers["clouds"]), answers["logits"], atol=1e-4)


def test_the_checkpoint_puts_each_value_in_its_place(stored):
    values, progress = RunFolder("run").read_checkpoint()
    plan = make_plan(stored_settings())
    trainer = Trainer(plan, tf.distribute.get_strategy(), progress.step)
    trainer.restore(values)
    with np.load("answers.npz") as answers:
        logits = models.TrainedModel(trainer.network, plan.metadata)(answers["clouds"])
        np.testing.assert_allclose(logits, answers["checkpoint_logits"], atol=1e-4)


def test_the_run_continues_though_its_config_lacks_later_settings(stored, monkeypatch):
    monkeypatch.setattr("pointnet2_tf.training.run.plots.save", lambda *_: None)
    edit_run(lambda config: [config["settings"].pop(name) for name in ("num_votes", "class_weights")])
    with pytest.raises(InputError, match="--class_weights unset, not log; --num_votes 1, not 2"):
        train(stored_settings(num_votes=2, class_weights="log"))

    _, before = RunFolder("run").read_checkpoint()
    assert train(stored_settings())["accuracy"] > 0.3  # Chance is 0.125.
    _, after = RunFolder("run").read_checkpoint()
    assert (before.step, after.step, after.history[:1]) == (13, 20, before.history)
    assert models.load("run").network.dropouts[0].step == models.load(stored).network.dropouts[0].step + 20


def test_newer_versions_are_refused(stored):
    with pytest.raises(InputError, match=r"edited\.keras has format version 99.*upgrade"):
        models.load(edited_model(lambda config: config.update(format_version=99)))
    settings = stored_settings()
    edit_run(lambda config: config.update(run_format_version=99))
    with pytest.raises(InputError, match=r"run has format version 99.*upgrade"):
        train(settings)


def test_a_model_file_runs_no_code(stored, monkeypatch):
    Path("stranger.py").write_text("open('ran', 'w').close()\nclass Network: pass\n")
    monkeypatch.syspath_prepend(stored)
    layer = keras.layers.Lambda(lambda points: (__import__("os").mkdir("ran"), points)[1])
    networks = {
        "Lambda": keras.saving.serialize_keras_object(layer) | {"build_config": {"input_shape": [1, 3]}},
        "Network": {"module": "stranger", "class_name": "Network", "registered_name": "Network", "config": {}},
    }
    for name, network in networks.items():
        path = edited_model(lambda config, network=network: config.update(network=network))
        # Even in a process that has turned safe mode off.
        with SafeModeScope(False), pytest.raises(InputError, match=f"not a whole, safe .*{name}") as raised:
            models.load(path)
        assert len(str(raised.value)) < 300
    assert not Path("ran").exists()
    assert "stranger" not in sys.modules


def test_a_changed_weight_is_noticed(stored):
    kernel = models.load(stored).get_weights()[0].tobytes()
    Path("model.keras").write_bytes(Path("model.keras").read_bytes().replace(kernel, kernel[::-1]))
    with pytest.raises(InputError, match=r"model\.weights\.h5 is damaged"):
        models.load(stored)


def test_a_huge_configuration_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("config.json", bytes(loading.MAX_CONFIG_BYTES + 1))
    with pytest.raises(InputError, match="The limit is"):
        models.load(tmp_path / "huge.keras")
