import h5py
import numpy as np
import pytest

from pointnet2_tf.data import shards
from pointnet2_tf.data.shapes import load_shapes
from pointnet2_tf.geometry.order import point_order


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def test_shards_are_read_in_blocks_and_keep_their_values(root, write_shard, monkeypatch):
    monkeypatch.setattr(shards, "_POINTS_PER_READ", 32)
    train = [*write_shard("train0.h5", [2, 0, 1, 1, 0]), *write_shard("train1.h5", [2])]
    write_shard("test0.h5", [1])
    (root / "shape_names.txt").write_text("\ufeffsofa\r\nbed\r\nlamp\r\n\r\n")
    dataset = load_shapes(root)
    assert (dataset.class_names, dataset.up_axis) == (("sofa", "bed", "lamp"), "z")
    assert dataset.train.labels.tolist() == [2, 0, 1, 1, 0, 2]
    assert dataset.train.names[4:] == ("train0.h5:4", "train1.h5:0")
    assert dataset.train[0].dtype == np.float32
    np.testing.assert_array_equal(list(dataset.train), train)
    alone = load_shapes(root / "test0.h5")
    assert (len(alone.train), alone.test.names, alone.class_names[0]) == (0, ("test0.h5:0",), "sofa")


def test_a_lone_shard_keeps_its_precision_and_is_thinned_and_split(root, write_shard):
    points = 5e6 + np.random.default_rng(0).random((10, 50, 3))
    write_shard("latest.hdf5", [7] * 5 + [3] * 5, data=points)
    dataset = load_shapes(root / "latest.hdf5", num_point=4)
    assert (dataset.class_names, dataset.test.labels.tolist()) == (("3", "7"), [1, 0])
    cloud = points[int(dataset.made_split[0].split(":")[1])]
    np.testing.assert_array_equal(dataset.test[0], cloud[point_order(cloud)[:16]])


def test_the_authors_archive_is_y_up_and_gives_a_prefix(root, write_shard, refusal):
    normals = np.random.default_rng(0).standard_normal((2, 2048, 3), np.float32)
    points = write_shard("ply_data_train0.h5", [0, 39], points=2048, normal=normals)
    for name in ("ply_data_train1.h5", "ply_data_test0.h5"):
        write_shard(name, [0, 39], points=2048, normal=normals)
    (root / "shape_names.txt").write_text("\n".join(f"class{number}" for number in range(40)))
    (root / "train_files.txt").write_text("data/stale/ply_data_train0.h5\n")
    dataset = load_shapes(root, num_point=8, features=["normals"], target_up_axis="z")
    x, y, z, nx, ny, nz = np.hstack([points[1, :8], normals[1, :8]]).T
    np.testing.assert_array_equal(dataset.train[1].T, [x, -z, y, nx, -nz, ny])
    assert (len(dataset.train), len(dataset.test)) == (2, 2)
    assert "Y up, turned to Z up" in dataset.description and "ply_data_train1.h5" in dataset.description
    (root / "ply_data_train0.h5").unlink()
    assert "ply_data_train0.h5 is missing" in refusal(load_shapes, root)


def test_borrowing_the_authors_file_names_changes_nothing(root, write_shard):
    write_shard("ply_data_test0.h5", [0, 1], points=2048)
    dataset = load_shapes(root)
    assert (dataset.up_axis, dataset.test.sizes.tolist()) == ("z", [2048, 2048])


def test_scanobjectnn_variants_are_never_mixed(root, write_shard):
    for folder in ("main_split", "split1"):
        for count, variant in enumerate(["", "_augmented25rot", "_augmentedrot_scale75"], 1):
            for half in ("training", "test"):
                write_shard(f"h5_files/{folder}/{half}_objectdataset{variant}.h5", [14] * count)
    dataset = load_shapes(root)
    assert (len(dataset.train), len(dataset.test), dataset.up_axis) == (3, 3, "y")
    assert dataset.class_names[14] == "toilet"
    assert "augmentedrot_scale75" in dataset.description and "main_split" in dataset.description
    chosen = load_shapes(root / "h5_files/split1/training_objectdataset.h5")
    assert (len(chosen.train), len(chosen.test)) == (1, 1)


def test_extra_columns_are_normals_only_if_they_are_unit_vectors(root, write_shard, refusal):
    points = np.random.default_rng(0).random((2, 16, 6))
    write_shard("test.h5", [0, 1], data=points)
    assert load_shapes(root).test.width == 3
    assert "no 'normal'" in refusal(load_shapes, root, features=["normal"])
    assert "no 'color'" in refusal(load_shapes, root, features=["color"])
    points[..., 3:] /= np.linalg.norm(points[..., 3:], axis=-1, keepdims=True)
    write_shard("test.h5", [0, 1], data=points)
    np.testing.assert_array_equal(load_shapes(root, features=["normal"]).test[1], points[1])


@pytest.mark.parametrize(
    ("labels", "arrays", "cause"),
    [
        ([0, 2], {}, "`label` is out of range for cloud 1: 2 is not a whole number from 0 to 1"),
        ([-1, 0], {}, "out of range for cloud 0: -1"),
        ([0, 1], {"data": np.float32([[[0, 0, 0]], [[0, np.nan, 0]]])}, "cloud 1 holds a NaN"),
        ([0, 1], {"data": np.zeros((3, 16, 3))}, "each of the 3 clouds"),
        ([0, 1], {"data": np.zeros((2, 3, 1024))}, "must have shape (clouds, points, 3)"),
        ([0, 1], {"data": "words"}, "no array of numbers named `data`"),
    ],
)
def test_a_bad_shard_is_named(root, write_shard, refusal, labels, arrays, cause):
    write_shard("train0.h5", [0, 1])
    write_shard("test0.h5", labels, **arrays)
    (root / "shape_names.txt").write_text("a\nb\n")
    message = refusal(load_shapes, root)
    assert message.startswith(str(root / "test0.h5")) and cause in message


def test_with_no_names_the_training_labels_set_the_range(root, write_shard, refusal):
    write_shard("train0.h5", [0, 1])
    write_shard("test0.h5", [1, 255])
    assert "test0.h5: `label` is out of range for cloud 1" in refusal(load_shapes, root)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_shard_is_named(root, write_shard, refusal, share):
    write_shard("train0.h5", [0, 1], points=500)
    path = root / "train0.h5"
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert refusal(load_shapes, root).startswith(f"{path} is not a whole")


@pytest.mark.parametrize("chunks", [True, None])
def test_a_small_shard_that_claims_billions_of_points_is_refused(root, refusal, chunks):
    with h5py.File(root / "train.h5", "w") as shard:
        shard.create_dataset("data", (1000, 2_000_000, 3), np.float32, chunks=chunks)
        shard["label"] = np.zeros(1000, int)
    assert "was not written in full" in refusal(load_shapes, root)


def test_real_modelnet40(shared_data):
    dataset = load_shapes(shared_data / "modelnet40", splits=["test"])
    assert "40 classes, 9,843 train and 2,468 test shapes, Z up" in dataset.description
    with h5py.File(shared_data / "modelnet40/test1.h5") as shard:
        np.testing.assert_array_equal(dataset.test[2467], shard["data"][-1])
        assert dataset.test.labels[2467] == shard["label"][-1, 0]
