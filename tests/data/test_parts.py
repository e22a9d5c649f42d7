import shutil
import zlib

import h5py
import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.data import shapenet
from pointnet2_tf.data.parts import load_parts, relabel

RELEASE = "layouts/shapenetcore_partanno_segmentation_benchmark_v0"


def write_shape(path, values, normals=False):
    random = np.random.default_rng(zlib.crc32(path.name.encode()))
    attributes = {"normal": np.tile([0.0, 0.6, 0.8], (12, 1))} if normals else {}
    cloud = io.Cloud(random.normal(size=(12, 3)), attributes, np.resize(values, 12))
    path.parent.mkdir(parents=True, exist_ok=True)
    io.write(path, cloud)
    return cloud


def file_values(dataset, clouds, index):
    return np.array(dataset.label_values)[clouds.point_labels(index)]


def onto(dataset, trained):
    fields = ("label_values", "category_names", "category_parts")
    return relabel(dataset, trained.class_names, **{name: getattr(trained, name) for name in fields})


def test_coseg_matches_its_shards(shared_data):
    dataset = load_parts(shared_data / "coseg")
    assert (len(dataset.train), len(dataset.test), dataset.features) == (758, 134, ("normal",))
    assert dataset.category_names == ("alien", "chair", "vase")
    assert dataset.category_parts == ((0, 1, 2, 3), (4, 5, 6), (7, 8, 9, 10))
    with h5py.File(shared_data / "coseg/test0.h5") as shard:
        np.testing.assert_array_equal(dataset.test[77], np.hstack([shard["data"][77], shard["normal"][77]]))
        np.testing.assert_array_equal(dataset.test.row_labels, shard["pid"][()].ravel())
        np.testing.assert_array_equal(dataset.test.labels, shard["label"][()].ravel())


def test_release_with_normals(shared_data):
    root = shared_data / f"{RELEASE}_normal"
    dataset = load_parts(root)
    assert (len(dataset.class_names), len(dataset.category_names), dataset.up_axis) == (50, 16, "y")
    assert dataset.category_parts[15] == (47, 48, 49)
    assert len(dataset.train) + len(dataset.test) == 4 and dataset.made_split is None
    table = np.loadtxt(root / dataset.test.names[0])
    np.testing.assert_array_equal(dataset.test[0], table[:, :6])
    np.testing.assert_array_equal(dataset.test.point_labels(0), table[:, 6])


def test_plain_release_counts_parts_within_each_category(shared_data):
    root = shared_data / RELEASE
    dataset = load_parts(root)
    assert (len(dataset.train), len(dataset.test), dataset.features) == (13, 3, ())
    first_parts = np.cumsum([0, 4, 2, 2, 4, 4, 3, 3, 2, 4, 2, 6, 2, 3, 3, 3])
    for index, name in enumerate(dataset.train.names):
        stored = np.loadtxt(root / name.replace("points", "points_label").replace(".pts", ".seg"))
        expected = stored - 1 + first_parts[dataset.train.labels[index]]
        np.testing.assert_array_equal(dataset.train.point_labels(index), expected)
        np.testing.assert_array_equal(file_values(dataset, dataset.train, index), stored)

    other = onto(dataset, load_parts(shared_data / f"{RELEASE}_normal", features=()))
    np.testing.assert_array_equal(other.train.row_labels, dataset.train.row_labels)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [(lambda lines: lines[1:], "labels for"), (lambda lines: ["9", *lines[1:]], "has the label 9")],
)
def test_damaged_seg_file_is_refused(shared_data, tmp_path, refusal, edit, cause):
    root = shutil.copytree(shared_data / RELEASE, tmp_path / "release", copy_function=shutil.copyfile)
    load_parts(root)
    path = next(root.glob("02691156/points_label/*"))
    path.write_text("\n".join(edit(path.read_text().split())))
    message = refusal(load_parts, tmp_path)
    assert cause in message and path.stem in message


def test_hdf5_release_has_the_standard_parts(tmp_path, write_shard):
    write_shard("ply_data_train0.h5", [1, 15], pid=np.repeat([[5], [48]], 16, axis=1))
    write_shard("ply_data_test0.h5", [15], pid=np.full((1, 16), 47))
    listing = "".join(f"{name}\t{synset}\n" for name, synset, _ in shapenet.CATEGORIES)
    (tmp_path / "data/all_object_categories.txt").write_text(listing)
    dataset = load_parts(tmp_path / "data")
    assert (len(dataset.class_names), dataset.features, dataset.up_axis) == (50, (), "y")
    assert (dataset.train.labels.tolist(), dataset.test.point_labels(0)[0]) == ([1, 15], 47)


@pytest.mark.parametrize("arrays", [{}, {"pid": np.zeros((2, 5))}, {"pid": np.full((2, 16), 0.5)}])
def test_shard_without_usable_parts_is_refused(tmp_path, write_shard, refusal, arrays):
    write_shard("train.h5", [0, 0], **arrays)
    assert "`pid`" in refusal(load_parts, tmp_path / "data")


@pytest.mark.parametrize("pattern", ["{split}/{category}", "{category}/{split}"])
def test_categories_may_reuse_any_integers(tmp_path, pattern):
    written = {}
    for split in ("train", "test"):
        for category, values in {"cup": [700, -3], "pan": [-3, 5, 8]}.items():
            name = f"{pattern.format(split=split, category=category)}/{split}{category}.ply"
            written[name] = write_shape(tmp_path / name, values, normals=True)
    dataset = load_parts(tmp_path, up_axis="y", target_up_axis="z")
    assert (dataset.label_values, dataset.category_parts) == ((-3, 700, -3, 5, 8), ((0, 1), (2, 3, 4)))
    for index, name in enumerate(dataset.test.names):
        np.testing.assert_array_equal(file_values(dataset, dataset.test, index), written[name].labels)
        np.testing.assert_allclose(dataset.test[index][:, 2], written[name].xyz[:, 1])
        np.testing.assert_allclose(dataset.test[index][0, 3:], [0, -0.8, 0.6])


def test_bare_text_files_need_no_category_split_or_header(tmp_path, refusal):
    table = np.column_stack([np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 2 + 4])
    for index in range(5):
        np.savetxt(tmp_path / f"{index}.txt", table)
    (tmp_path / "README.txt").write_text("Five shapes")
    dataset = load_parts(tmp_path)
    assert (len(dataset.train), len(dataset.test), dataset.class_names) == (4, 1, ("4", "5"))
    assert dataset.made_split == dataset.test.names and dataset.train.width == 3
    np.testing.assert_array_equal(dataset.test.point_labels(0), np.arange(9) % 2)

    np.savetxt(tmp_path / "0.txt", np.column_stack([table, table[:, 3]]))
    assert "--columns" in refusal(load_parts, tmp_path)
    np.savetxt(tmp_path / "0.txt", table[:, :3])
    assert "0.txt: has no labels" in refusal(load_parts, tmp_path)
    write_shape(tmp_path / "cup/a.ply", [1])
    assert "in no category folder" in refusal(load_parts, tmp_path)


def test_normals_are_used_only_if_every_training_file_has_them(tmp_path, refusal):
    write_shape(tmp_path / "train/a.ply", [0, 1], normals=True)
    write_shape(tmp_path / "test/c.ply", [0, 1])
    assert "c.ply: has no `normal`" in refusal(load_parts, tmp_path)
    write_shape(tmp_path / "train/b.ply", [0, 1])
    assert load_parts(tmp_path).features == ()


def test_relabel_matches_categories_by_name_and_parts_by_value(tmp_path, refusal):
    write_shape(tmp_path / "old/cup/a.ply", [1, 2])
    write_shape(tmp_path / "old/pan/a.ply", [1, 2, 3])
    trained = load_parts(tmp_path / "old", make_split=False)

    def load(name, values):
        write_shape(tmp_path / name, values)
        return load_parts(tmp_path / name.split("/")[0], make_split=False)

    matched = onto(load("new/Pan/a.ply", [3, 1]), trained)
    assert (matched.test.labels.tolist(), matched.test.point_labels(0)[:2].tolist()) == ([1], [4, 2])
    assert matched.category_parts == trained.category_parts
    assert "does not know: 3" in refusal(onto, load("part/cup/a.ply", [1, 3]), trained)
    assert "does not know: 'pot'" in refusal(onto, load("kind/pot/a.ply", [1]), trained)
    sole = onto(load("bare/a.ply", [2]), load("one/pan/a.ply", [1, 2]))
    assert sole.test.point_labels(0)[0] == 1


def test_a_coarse_labelled_mesh_gives_its_surface(tmp_path):
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
    io.write(tmp_path / "train/a.ply", io.Cloud(corners, labels=np.array([4, 9, 9]), faces=np.array([[0, 1, 2]])))
    clouds = load_parts(tmp_path).train
    near_first = clouds[0][:, :2].sum(axis=1) < 0.3
    assert 500 < near_first.sum() < 1000
    assert not clouds.point_labels(0)[near_first].any()
