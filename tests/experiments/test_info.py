import json

import pytest
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.ops import library, portable_grouping, self_check

ON_CPU = pytest.mark.skipif(bool(tf.config.get_visible_devices("GPU")), reason="describes a machine with no GPU")


@pytest.fixture
def lattice_only(monkeypatch):
    lattice = self_check._cases()["a lattice"]
    monkeypatch.setattr(self_check, "_cases", lambda: {"a lattice": lattice})


def test_json_describes_the_installation_and_the_check_passes(command, tmp_path, monkeypatch):
    monkeypatch.setenv("POINTNET2_CACHE", str(tmp_path))
    code, out, _ = command("info", "--json", "--check")
    facts = json.loads(out)
    assert (code, facts["tensorflow"], facts["cache_folder"]) == (0, tf.__version__, str(tmp_path))
    assert (facts["backend"], facts["library"]) == (ops.backend(), library.load().path)
    assert facts["check"]["passed"] and facts["check"]["comparisons"][0]["compared"] == 6 * 14


@ON_CPU
def test_check_finds_a_ball_that_includes_its_boundary(command, monkeypatch, lattice_only):
    search = portable_grouping.query_ball_point
    monkeypatch.setattr(portable_grouping, "query_ball_point", lambda r, *rest: search(r * 1.000001, *rest))
    code, out, _ = command("info", "--check")
    assert code == 1
    assert "sees no GPU" in out and "query_ball_point on a lattice, indices" in out and "knn_point" not in out


@ON_CPU
def test_check_finds_a_wrong_gradient_behind_right_values(command, monkeypatch, lattice_only):
    group = ops.group_point

    def faulty(points, idx):
        return group(2 * points - tf.stop_gradient(points) if ops.backend() == "native" else points, idx)

    monkeypatch.setattr(ops, "group_point", faulty)
    code, out, _ = command("info", "--check", "--json")
    (mismatch,) = json.loads(out)["check"]["comparisons"][0]["mismatches"]
    assert code == 1 and mismatch.startswith("group_point on a lattice, points' gradient")


@pytest.mark.parametrize("kernels", [True, False])
def test_check_takes_every_gpu_unless_it_would_really_run_on_the_cpu(monkeypatch, kernels):
    gpus = [tf.config.LogicalDevice(f"/device:GPU:{number}", "GPU") for number in range(2)]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: gpus)
    monkeypatch.setattr(library.Library, "has_gpu_kernels", kernels)
    monkeypatch.setattr(self_check, "compare", lambda subject, reference: subject.device)
    with ops.use_backend("native"):
        remark, devices = self_check.check()
    assert devices == (["GPU:0", "GPU:1"] if kernels else ["CPU:0"])
    assert remark is None if kernels else "without CUDA" in remark


def test_a_missing_library_is_explained(command, monkeypatch):
    def missing():
        raise library.LibraryError("The fast ops are not built.")

    monkeypatch.setattr(library, "load", missing)
    monkeypatch.setenv("POINTNET2_BACKEND", "portable")
    code, out, _ = command("info")
    assert code == 0 and "portable" in out and "The fast ops are not built." in out
