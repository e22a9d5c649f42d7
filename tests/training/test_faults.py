"""A NaN, a full disk or a damaged file gives one line and loses nothing."""

import errno
import math
import os
import resource
import shutil
import stat
from unittest import mock

import numpy as np
import pytest

from pointnet2_tf import models
from pointnet2_tf.errors import InputError
from pointnet2_tf.files import replacing
from pointnet2_tf.training.run_folder import Progress, RunFolder
from tests.fixtures.forked import STEP, Before, contents, run, state, tiny_run

FOLDER = "pointnet2_tf.training.run_folder.RunFolder"


def spoil_learning_rate():
    mock.patch("pointnet2_tf.training.plan.Plan.schedule", return_value=(math.nan, 0.9)).start()


def fill_disk():
    """From now on, a write past a file's first bytes fails."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.fixture(scope="module")
def one_epoch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_epoch")
    assert run(tiny_run(folder, "--max_epoch", 1)).code == 0
    return folder


@pytest.fixture
def finished(one_epoch, tmp_path):
    return shutil.copytree(one_epoch, tmp_path / "run")


def test_a_nan_keeps_the_last_good_checkpoint(tmp_path):
    assert "no longer finite at step 5" in run(tiny_run(tmp_path), Before(STEP, 4, spoil_learning_rate)).error
    values, progress = RunFolder(tmp_path).read_checkpoint()
    assert progress.step == 4
    assert all(np.isfinite(value).all() for value in values)
    assert not (tmp_path / "model.keras").exists()


def test_a_full_disk_names_the_file_and_leaves_the_others_whole(finished):
    command, before = tiny_run(finished, "--max_epoch", 2), contents(finished)
    writers = [
        (f"{FOLDER}.write_checkpoint", "checkpoint.npz", 10),
        (f"{FOLDER}.log_epoch", "tensorboard/events", 19),
        (f"{FOLDER}.write_model", "model.keras", 20),
        ("pointnet2_tf.evaluation.plots.save", "learning_curves.png", 20),
    ]
    for writer, name, step in writers:
        error = run(command, Before(writer, 1, fill_disk), plots=name.endswith("png")).error
        assert f"error: {finished / name}" in error
        assert error.endswith(os.strerror(errno.EFBIG))
        after = contents(finished)
        assert (after.get(name), after["metrics.json"]) == (before.get(name), before["metrics.json"])
        assert state(finished)[0] == step
        assert not list(finished.glob(".partial-*"))


def test_a_deleted_model_is_written_again(finished):
    weights = models.load(finished).get_weights()
    (finished / "model.keras").unlink()
    assert run(tiny_run(finished, "--max_epoch", 1)).code == 0
    np.testing.assert_equal(models.load(finished).get_weights(), weights)


def test_a_damaged_checkpoint_is_named(tmp_path):
    folder, path = RunFolder(tmp_path), tmp_path / "checkpoint.npz"
    folder.write_checkpoint([np.arange(1000.0)], Progress())
    whole = path.read_bytes()
    for damaged in (b"", whole[:4000], whole[:4000] + b"?" + whole[4001:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"checkpoint\.npz is damaged"):
            folder.read_checkpoint()


def test_an_error_names_the_file_and_never_its_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError) as raised, replacing(tmp_path / "taken") as draft:
        draft.write_text("new")
    assert (raised.value.filename, raised.value.filename2) == (str(tmp_path / "taken"), None)
    with pytest.raises(FileNotFoundError, match="input"), replacing(tmp_path / "output"):
        (tmp_path / "input").read_text()


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for name in ("link", "pipe"):
            with replacing(tmp_path / name) as draft:
                draft.write_text("new")
        assert reader.read() == (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "link").is_symlink()
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
