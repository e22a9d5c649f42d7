"""Two logical devices, and two workers on loopback."""

import dataclasses
import json
import signal

import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import io
from pointnet2_tf.errors import InputError
from pointnet2_tf.training import Settings, distribution
from pointnet2_tf.training.plan import make_plan
from pointnet2_tf.training.run_folder import RunFolder
from pointnet2_tf.training.settings import ARCHITECTURES
from tests.fixtures.forked import TINY, Command, loopback_cluster, run, signalled, state, tiny_run


def on_workers(*commands, last_fault=None):
    """Starts a command on each worker."""
    faults = [[]] * (len(commands) - 1) + [[last_fault] if last_fault else []]
    started = zip(commands, faults, loopback_cluster(len(commands)), strict=True)
    return [Command(command, *planted, cluster=cluster) for command, planted, cluster in started]


def codes(commands):
    return [command.wait().code for command in commands]


def assert_alike(first, second):
    """Not to the bit: the two strategies round the batch norm's moving averages differently."""
    for ours, theirs in zip(*(RunFolder(folder).read_checkpoint()[0] for folder in (first, second)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)


def labelled_clouds(folder):
    """Five training and three test clouds, whose upper points have another label."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 5), ("test", 3)):
        for i in range(count):
            xyz = rng.uniform(0, 1, (60 + i, 3))
            io.write(folder / f"{split}/{i}.ply", io.Cloud(xyz, labels=np.where(xyz[:, 2] > 0.7, 2, 1)))
    return folder


def test_workers_survive_a_kill_and_a_signal_and_match_two_devices(tmp_path):
    command = tiny_run(tmp_path / "workers")
    chief, killed = on_workers(command, command, last_fault=signalled(signal.SIGKILL, 5))
    # Meanwhile, as the chief takes 10 seconds to miss the other's heartbeat.
    assert run(tiny_run(tmp_path / "devices", "--num_gpus", 2), devices=2).code == 0
    assert codes(on_workers(*[tiny_run(tmp_path / "alone")] * 2)) == [0, 0]
    assert killed.wait().code == -signal.SIGKILL
    assert "Another worker has stopped" in chief.wait().error
    assert state(tmp_path / "workers")[0] == 4

    assert codes(on_workers(command, command, last_fault=signalled(signal.SIGTERM, 8))) == [143, 143]
    assert state(tmp_path / "workers")[0] == 13

    assert codes(on_workers(command, command)) == [0, 0]
    assert state(tmp_path / "workers") == state(tmp_path / "alone")
    assert_alike(tmp_path / "workers", tmp_path / "devices")
    scores = RunFolder(tmp_path / "workers").read_json("metrics.json")
    assert np.sum(scores["confusion_matrix"]) == scores["clouds"] == 80


@pytest.mark.parametrize("task", ["part_seg", "sem_seg"])
def test_segmenters_train_alike_on_workers_and_devices_and_only_the_chief_writes(task, tmp_path):
    flags = ["--data", labelled_clouds(tmp_path / "data"), "--batch_size", 5]  # Shares of 3 and 2.
    workers = on_workers(*(tiny_run(tmp_path / name, *flags, task=task) for name in ("chief", "other")))
    assert run(tiny_run(tmp_path / "devices", *flags, "--num_gpus", 2, task=task), devices=2).code == 0
    assert codes(workers) == [0, 0]
    assert_alike(tmp_path / "chief", tmp_path / "devices")
    assert RunFolder(tmp_path / "chief").read_json("metrics.json")["clouds"] == 3
    assert not (tmp_path / "other").exists()


def joined(shares):
    """One batch. A share with fewer points is padded with -1, which is also the label of padding."""
    if shares[0].ndim > 1:
        longest = max(share.shape[1] for share in shares)
        rest = [(0, 0)] * (shares[0].ndim - 2)
        shares = [np.pad(share, [(0, 0), (0, longest - share.shape[1]), *rest], constant_values=-1) for share in shares]
    return np.concatenate(shares)


@pytest.mark.parametrize("task", ["cls", "sem_seg"])
def test_a_step_on_two_devices_descends_the_loss_of_the_whole_batch(task, tmp_path, monkeypatch):
    folder, model = tmp_path / "run", "tiny_without_dropout"
    flags = ["--model", model, "--recipe", "paper", "--optimizer", "momentum", "--learning_rate", 1]
    flags += ["--data", labelled_clouds(tmp_path / "data")] if task == "sem_seg" else []
    command = tiny_run(folder, *flags, "--batch_size", 5, "--num_gpus", 2, task=task)
    assert run(command, signalled(signal.SIGKILL, 2), devices=2).code == -signal.SIGKILL

    monkeypatch.setitem(ARCHITECTURES[task], model, TINY[task] | {"dropout": 0.0})
    plan = make_plan(Settings(**RunFolder(folder).config()["settings"]))
    network, zero = plan.build_network(), tf.constant(0, tf.int64)
    shares = [dataclasses.replace(plan.batch_maker, shard=shard, shards=2).make(zero, zero) for shard in (0, 1)]
    inputs, labels = tf.nest.map_structure(lambda *parts: joined(parts), *shares)
    scored, labels = labels >= 0, labels[labels >= 0]
    with tf.GradientTape() as tape:
        logits = network(inputs, training=True, ordered=True)[scored]
        weights = plan.class_weights[labels]
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits) * weights) / weights.sum()

    values, _ = RunFolder(folder).read_checkpoint()
    stepped = {id(variable): value for variable, value in zip(network.weights, values, strict=False)}
    variables = network.trainable_variables
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        np.testing.assert_allclose(stepped[id(variable)], variable - gradient, atol=1e-5)


def test_workers_with_other_flags_all_refuse(tmp_path):
    for worker in on_workers(tiny_run(tmp_path), tiny_run(tmp_path, "--max_epoch", 4)):
        assert "The workers differ" in worker.wait().error
    assert not (tmp_path / "config.json").exists()


ADDRESSES = ["127.0.0.1:0"]


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("{cluster", "Expecting"),
        ({"cluster": {"worker": ADDRESSES}}, "no 'task'"),
        ({"cluster": {"worker": ADDRESSES}, "task": {"type": "worker", "index": 1}}, "index 1"),
        ({"cluster": {"ps": ADDRESSES}, "task": {"type": "ps", "index": 0}}, "Received: ps"),
    ],
)
def test_a_wrong_cluster_is_refused(description, cause, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", description if isinstance(description, str) else json.dumps(description))
    with pytest.raises(InputError, match=f"TF_CONFIG .*{cause}"):
        distribution.strategy_for(1)


def test_missing_gpus_are_refused(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    with pytest.raises(InputError, match="--num_gpus is 999, but TensorFlow sees"):
        distribution.strategy_for(999)
