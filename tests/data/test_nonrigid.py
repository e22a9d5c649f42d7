import json
import subprocess
import sys

import loky
import numpy as np
import pytest
import trimesh

from pointnet2_tf.data import intrinsic
from pointnet2_tf.data.intrinsic import (
    FOLDS,
    Projection,
    load_nonrigid,
    read_nonrigid,
    read_nonrigid_shapes,
)
from pointnet2_tf.data.shapes import load_shapes
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.intrinsic import intrinsics
from pointnet2_tf.geometry.mesh import cleaned
from pointnet2_tf.geometry.surface import sample_surface

SPLIT = ["a/train/0.off", "a/train/1.off", "b/train/2.off", "a/test/3.off", "b/test/4.off"]
CLASS_FILE = "PSB 1\r\n3 12\r\n\r\nanimal 0 0\r\n\r\ndog animal 5\r\n0\r\n2\r\n4\r\n6\r\n8\r\n\r\n"
CLASS_FILE += "cat animal 7\r\n1\r\n3\r\n5\r\n7\r\n9\r\n10\r\n11\r\n"


def blob(seed):
    ball = trimesh.creation.icosphere(1)  # 42 vertices.
    ball.vertices *= np.random.default_rng(seed).uniform(0.6, 1.4, (42, 1))
    return ball


def write(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        blob(seed).export(root / name)
    return root


@pytest.fixture
def shrec15(tmp_path):
    write(tmp_path, [f"meshes/T{number}.off" for number in range(12)])
    (tmp_path / "test.cla").write_text(CLASS_FILE)
    return tmp_path


@pytest.mark.parametrize("num_point", [8, 21, 64], ids=["by sample", "as many as vertices", "by vertex"])
@pytest.mark.parametrize(("mode", "width"), [("xyz", 3), ("euclidean", 67), ("geodesic", 72)])
def test_a_file_gives_its_rows_in_the_data_set(tmp_path, mode, width, num_point):
    dataset, projection = load_nonrigid(write(tmp_path, SPLIT), mode=mode, num_point=num_point)
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 0, 1], [0, 1])
    assert (projection is None) == (mode == "xyz")
    stored = projection and Projection.from_config(json.loads(json.dumps(projection.to_config())))
    for name, rows in zip(dataset.test.names, dataset.test, strict=True):
        assert (rows.shape, rows.dtype) == ((2 * num_point, width), np.float32)
        read = read_nonrigid(tmp_path / name, mode=mode, num_point=num_point, projection=stored)
        np.testing.assert_array_equal(read, rows)

    mesh = cleaned(blob(3).vertices, blob(3).faces)
    samples, exact = sample_surface(*mesh, 2 * num_point), intrinsics(mesh)
    columns = [samples.interpolate(exact.embedding) if mode == "geodesic" else samples.xyz]
    columns += [projection(samples.interpolate(exact.signatures))] if projection else []
    np.testing.assert_allclose(dataset.test[0], np.hstack(columns), atol=0.02)


def test_workers_keep_the_order_and_the_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(intrinsic, "_FILES_PER_WORKER", 1)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    options = {"mode": "geodesic", "num_point": 32}
    dataset, projection = load_nonrigid(write(tmp_path, SPLIT[:1] + SPLIT[3:4]), **options)
    paths = [tmp_path / name for name in (SPLIT[3], "absent.off", SPLIT[0])]
    first, missing, last = read_nonrigid_shapes(paths, **options, projection=projection)
    np.testing.assert_array_equal([first, last], [dataset.test[0], dataset.train[0]])
    assert isinstance(missing, InputError)
    assert "absent.off" in str(missing)


def test_the_projection_is_the_principal_axes_of_equally_loud_blocks():
    random = np.random.default_rng(0)
    signatures = random.normal(size=(600, 300)) * np.repeat([1e-2, 1, 1e3], 100) + 5
    weights = random.integers(1, 4, 600)
    projection = Projection.fit([(signatures[:200], weights[:200]), (signatures[200:], weights[200:])])
    repeated = np.repeat(signatures, weights, axis=0)
    blocks = (repeated - repeated.mean(axis=0)).reshape(-1, 3, 100)
    blocks /= np.linalg.norm(blocks, axis=(0, 2), keepdims=True)
    scores, spreads, _ = np.linalg.svd(blocks.reshape(-1, 300), full_matrices=False)
    expected = scores[:, :64] * np.sqrt(len(repeated) * spreads[:64])
    np.testing.assert_allclose(np.abs(projection(repeated)), np.abs(expected), atol=1e-4)


def test_test_meshes_never_reach_the_projection_and_are_computed_once(tmp_path, monkeypatch):
    options = {"mode": "euclidean", "num_point": 32}
    before, first = load_nonrigid(write(tmp_path, SPLIT), **options)
    blob(99).export(tmp_path / SPLIT[3])
    computed = []
    monkeypatch.setattr(intrinsic, "intrinsics", lambda mesh: computed.append(mesh) or intrinsics(mesh))
    after, second = load_nonrigid(tmp_path, **options, splits=["test"])
    assert first.to_config() == second.to_config()
    assert (len(computed), len(after.train)) == (1, 0)
    assert not np.array_equal(before.test[0], after.test[0])
    assert before.fingerprint != after.fingerprint


def test_shrec15_has_five_stratified_folds_with_a_projection_each(shrec15):
    loaded = [load_nonrigid(shrec15, mode="geodesic", num_point=8, fold=fold) for fold in range(FOLDS)]
    folds = [dataset for dataset, _ in loaded]
    everything = sorted(f"meshes/T{number}.off" for number in range(12))
    assert sorted(name for dataset in folds for name in dataset.test.names) == everything
    for dataset in folds:
        assert sorted(dataset.train.names + dataset.test.names) == everything
        assert np.bincount(dataset.test.labels).tolist() in ([1, 1], [2, 1])
        assert dataset.made_split == dataset.test.names
    assert len({projection.mean.tobytes() for _, projection in loaded}) == FOLDS

    whole, _ = load_nonrigid(shrec15, mode="xyz", num_point=8, make_split=False)
    dogs = whole.test.select(whole.test.labels == whole.class_names.index("dog"))
    assert dogs.names == tuple(f"meshes/T{number}.off" for number in (0, 2, 4, 6, 8))
    assert load_nonrigid(shrec15, mode="xyz", num_point=8)[0].made_split == folds[0].made_split
    assert load_nonrigid(shrec15, mode="xyz", num_point=8, seed=1)[0].made_split != folds[0].made_split


def test_an_unsplit_folder_is_split_as_rigid_shapes_are_or_by_fold(tmp_path):
    write(tmp_path, [f"{name}/T{name}{number}.stl" for name in "ab" for number in range(5)])
    assert load_nonrigid(tmp_path, mode="xyz")[0].made_split == load_shapes(tmp_path).made_split
    assert load_nonrigid(tmp_path, mode="xyz", fold=4)[0].test.labels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "not test.cla"),
        ("", "does not start with PSB"),
        (CLASS_FILE[:-4], "announces 12 models, and lists 11"),
        (CLASS_FILE.replace("11", "10"), "11 are distinct"),
        (CLASS_FILE.replace("11", "77"), "no T77.off"),
        (CLASS_FILE.replace("animal 5", "animal 6"), "is damaged"),
    ],
)
def test_a_bad_class_file_is_refused(shrec15, refusal, content, cause):
    (shrec15 / "test.cla").unlink()
    if content is not None:
        (shrec15 / "test.cla").write_text(content)
    assert cause in refusal(load_nonrigid, shrec15, mode="xyz")


def test_mistakes_are_refused_by_name(tmp_path, shrec15, refusal):
    assert "`projection`" in refusal(load_nonrigid, shrec15, mode="geodesic", make_split=False)
    root = write(tmp_path / "split", SPLIT)
    assert "`mode`" in refusal(load_nonrigid, root, mode="curved")
    assert "fold=5" in refusal(load_nonrigid, root, mode="xyz", fold=5)
    assert "split of its own" in refusal(load_nonrigid, root, mode="xyz", fold=1)
    assert "`projection`" in refusal(read_nonrigid, root / SPLIT[0], mode="geodesic")
    assert "damaged" in refusal(Projection.from_config, {"mean": [0.0], "components": []})
    np.savetxt(root / "a/train/cloud.xyz", blob(0).vertices)
    assert "cloud.xyz: has no faces" in refusal(load_nonrigid, root, mode="geodesic")


def test_tensorflow_is_not_imported():
    code = "import sys, pointnet2_tf.data.intrinsic, pointnet2_tf.data.digits"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('tensorflow' in sys.modules)"], check=True)


def test_real_shapes_lie_nearest_to_another_pose_of_their_class(shared_data, tmp_path):
    for name in ("ants", "camel", "gorilla", "hand", "pliers"):
        (tmp_path / name).mkdir()
        for path in sorted((shared_data / "shrec11" / name / "train").iterdir())[:3]:
            (tmp_path / name / path.name).symlink_to(path)
    clouds = load_nonrigid(tmp_path, mode="geodesic")[0].train
    pooled = np.array([np.r_[rows[:, 8:].mean(axis=0), rows[:, 8:].std(axis=0)] for rows in clouds])
    nearest = np.linalg.norm(pooled[:, None] - pooled, axis=2).argsort(axis=1)[:, 1]
    np.testing.assert_array_equal(clouds.labels[nearest], clouds.labels)
