import collections
import pickle
import struct
import zlib

import laspy
import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.data.scenes import load_scenes, relabel


def write_scene(path, values, features=(), count=60):
    random = np.random.default_rng(zlib.crc32(path.name.encode()))
    attributes = {
        name: random.random((count, 3)) if name == "color" else random.integers(1, 5, count) for name in features
    }
    cloud = io.Cloud(random.random((count, 3)) * [10, 40, 3] + [5e5, 5e6, 0], attributes, np.resize(values, count))
    path.parent.mkdir(parents=True, exist_ok=True)
    io.write(path, cloud)
    return cloud


def names_of(dataset, clouds, index):
    return [dataset.class_names[label] if label >= 0 else None for label in clouds.point_labels(index)]


def test_airborne_tiles_match_laspy(shared_data):
    dataset = load_scenes(shared_data / "ahn")
    assert (dataset.label_values, dataset.class_names) == ((1, 2, 6), ("unclassified", "ground", "building"))
    assert dataset.features == ("intensity", "return_number", "number_of_returns")
    tile = laspy.read(shared_data / "ahn" / dataset.test.names[0])
    np.testing.assert_array_equal(
        dataset.test[0], np.column_stack([tile.xyz, *(tile[name] for name in dataset.features)])
    )
    np.testing.assert_array_equal(np.take(dataset.label_values, dataset.test.point_labels(0)), tile.classification)
    assert not dataset.test[0].flags.writeable

    ground = load_scenes(shared_data / "isprs_ground")
    assert (len(ground.train), len(ground.test), ground.label_values) == (10, 5, (1, 2))


def test_any_integers_in_any_format_with_one_ignored(tmp_path):
    written = [
        write_scene(tmp_path / name, [900, -7, 0, 2**40]) for name in ("Train/a.laz", "Train/b.ply", "val/c.csv")
    ]
    write_scene(tmp_path / "predicted.ply", [5])
    dataset = load_scenes(tmp_path, ignore_label=0)
    assert (dataset.label_values, dataset.class_names[:2]) == ((-7, 900, 2**40), ("-7", "900"))
    assert dataset.train.point_labels(0)[:4].tolist() == dataset.test.point_labels(0)[:4].tolist() == [1, 0, -1, 2]
    np.testing.assert_array_equal(dataset.train[1], written[1].xyz)
    assert "predicted.ply" in dataset.description


def test_features_are_those_that_every_training_file_has(tmp_path, refusal, monkeypatch):
    write_scene(tmp_path / "train/a.ply", [1, 2], ["color", "intensity", "return_number"])
    second = write_scene(tmp_path / "train/b.ply", [1, 2], ["color", "intensity"])
    write_scene(tmp_path / "test/c.ply", [1, 2], ["color"])
    assert "c.ply: has no `intensity`" in refusal(load_scenes, tmp_path)
    write_scene(tmp_path / "test/c.ply", [1, 2], ["color", "intensity", "return_number"])
    assert load_scenes(tmp_path).features == ("intensity", "color")

    monkeypatch.setattr(io, "read", None)  # Nothing is parsed again.
    dataset = load_scenes(tmp_path)
    np.testing.assert_allclose(dataset.train[1][:, 3:], second.columns(dataset.features)[:, 3:], atol=1 / 255)


def test_workers_report_a_missing_feature_too(tmp_path):
    for index in range(34):
        write_scene(tmp_path / f"{index:02}.ply", [1, 2], ["color", "intensity"][: 1 + (index != 20)])
    dataset = load_scenes(tmp_path, seed=1)
    assert (dataset.features, len(dataset.train), len(dataset.test)) == (("color",), 27, 7)
    assert dataset.made_split == dataset.test.names != load_scenes(tmp_path, seed=2).made_split


def test_file_names_give_the_split_only_if_they_give_both(tmp_path):
    write_scene(tmp_path / "test_site.ply", [1, 2])
    assert len(load_scenes(tmp_path).train) == 1
    write_scene(tmp_path / "train_site.ply", [1, 2])
    dataset = load_scenes(tmp_path)
    assert (dataset.test.names, dataset.made_split) == (("test_site.ply",), None)


def test_sole_scene_is_cut_across_its_longer_side(tmp_path):
    cloud = write_scene(tmp_path / "site.ply", [1, 2], count=1000)
    dataset = load_scenes(tmp_path / "site.ply")
    beyond = cloud.xyz[:, 1] >= np.sort(cloud.xyz[:, 1])[800]
    for clouds, mask in ((dataset.train, ~beyond), (dataset.test, beyond)):
        np.testing.assert_array_equal(clouds[0], cloud.xyz[mask])
        np.testing.assert_array_equal(clouds.point_labels(0) + 1, cloud.labels[mask])
    assert len(load_scenes(tmp_path, make_split=False).test[0]) == 1000


def test_scenes_without_labels_are_refused(tmp_path, refusal):
    assert "holds no clouds" in refusal(load_scenes, tmp_path)
    write_scene(tmp_path / "train/a.las", [2, 6])
    write_scene(tmp_path / "test/b.las", [2, 6])
    assert "nothing to train on" in refusal(load_scenes, tmp_path, ignore_label=[2, 6])
    write_scene(tmp_path / "train/raw.las", [0])
    assert "raw.las has no labels" in refusal(load_scenes, tmp_path)
    assert load_scenes(tmp_path, ignore_label=0).class_names == ("ground", "building")


def test_labels_that_training_never_saw(tmp_path, refusal):
    write_scene(tmp_path / "train/a.ply", [3, 5, 8])
    write_scene(tmp_path / "test/b.ply", [8, 9])
    assert "no training point is of 9" in load_scenes(tmp_path).description
    model = load_scenes(tmp_path, splits=["train"])

    def matched(**options):
        dataset = load_scenes(tmp_path, splits=["test"], **options)
        return relabel(dataset, model.class_names, label_values=model.label_values)

    assert "b.ply has labels that the model does not know: 9" in refusal(matched)
    assert matched(ignore_label=9).test.point_labels(0)[:2].tolist() == [2, -1]


def python2_pickle(arrays):
    """A list of arrays in the opcodes of Python 2, which stores their bytes as `str`."""

    def text(content):
        return b"T" + struct.pack("<I", len(content)) + content

    items = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01("
        + b"".join(b"K" + bytes([size]) for size in array.shape)
        + b"tcnumpy\ndtype\n"
        + text(array.dtype.str[1:].encode())
        + b"K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89"
        + text(array.tobytes())
        + b"tb"
        for array in arrays
    )
    return b"\x80\x02](" + b"".join(items) + b"e."


@pytest.mark.parametrize("protocol", ["python2", 2, 4, 5])
def test_scannet_pickles(tmp_path, protocol):
    points = [np.random.default_rng(size).random((3, size), np.float32).T for size in (4, 9)]
    labels = [np.array([0, 1, 3, 20], np.uint8), np.full(9, 2)]
    dump = python2_pickle if protocol == "python2" else lambda arrays: pickle.dumps(arrays, protocol)
    np.testing.assert_array_equal(pickle.loads(dump(points), encoding="bytes")[1], points[1])
    (tmp_path / "scannet_train.pickle").write_bytes(dump(points) + dump(labels))
    (tmp_path / "scannet_test.pickle").write_bytes(dump(points[:1]) + dump(labels[:1]))
    dataset = load_scenes(tmp_path)
    assert (len(dataset.train), len(dataset.class_names), dataset.features) == (2, 20, ())
    np.testing.assert_array_equal(dataset.train[1], points[1])
    assert names_of(dataset, dataset.test, 0) == [None, "wall", "chair", "otherfurniture"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([collections.OrderedDict()]) * 2, "collections.OrderedDict"),
        (pickle.dumps([np.array([None])]) * 2, "array of type 'O8'"),
        (pickle.dumps({"a": 1}) * 2, "something else"),
        (pickle.dumps([np.zeros((5, 3))]), "whole pickled lists"),
        (pickle.dumps([np.zeros((5, 3))]) + pickle.dumps([np.zeros(4)]), "each of 5 points"),
        (pickle.dumps([np.zeros((5, 3))]) + pickle.dumps([np.full(5, 21)]), "has the label 21"),
    ],
    ids=range(6),
)
def test_pickle_of_anything_else_is_refused(tmp_path, refusal, content, cause):
    (tmp_path / "scannet_test.pickle").write_bytes(content)
    message = refusal(load_scenes, tmp_path)
    assert cause in message and "scannet_test.pickle" in message


def test_scannet_v2_never_reads_the_colours_of_the_labels(tmp_path):
    scans = [f"scene000{room}_0{scan}" for room in range(3) for scan in range(2)]
    xyz, faces = np.random.default_rng(0).random((5, 3)), np.array([[0, 1, 2]])
    paths = [tmp_path / "scans" / scan / f"{scan}_vh_clean_2.ply" for scan in scans]
    for path in paths:
        path.parent.mkdir(parents=True)
        painted = io.Cloud(xyz, {"color": np.ones((5, 3))}, np.array([0, 5, 13, 39, 149]), faces)
        io.write(path.with_suffix(".labels.ply"), painted)
    unlisted = load_scenes(tmp_path)
    assert unlisted.features == ()
    assert len(unlisted.test) == 2 and len({name.split("_")[0] for name in unlisted.test.names}) == 1

    for path in paths:
        io.write(path, io.Cloud(xyz, {"color": np.full((5, 3), 0.2)}, faces=faces))
    (tmp_path / "scannetv2_train.txt").write_text("\n".join(scans[:4]))
    (tmp_path / "scannetv2_val.txt").write_text("\n".join(scans[5:]))
    for source in (tmp_path, tmp_path / "scans"):
        dataset = load_scenes(source)
        assert (len(dataset.train), len(dataset.test), len(dataset.class_names)) == (4, 1, 20)
    np.testing.assert_allclose(dataset.test[0], np.column_stack([xyz, np.full((5, 3), 0.2)]), rtol=1e-6)
    assert names_of(dataset, dataset.test, 0) == [None, "chair", None, "otherfurniture", None]

    backwards = relabel(dataset, dataset.class_names[::-1], label_values=range(1, 21))
    assert names_of(backwards, backwards.test, 0) == names_of(dataset, dataset.test, 0)


def test_s3dis(tmp_path):
    for room in ("Area_1/office_1", "Area_5/hallway_6", "Area_6/WC_1"):
        folder = tmp_path / "Stanford3dDataset_v1.2" / room / "Annotations"
        folder.mkdir(parents=True)
        (folder.parent / "room.txt").write_text("0 0 0 0 0 0\n")
        (folder / "ceiling_1.txt").write_text("1.5 2.5 3.0 255 51 0\n" * 3 + "1.5 2.5 3.0 255 5\x101 0\n")
        (folder / "stairs_1.txt").write_text("0.5 0.5 0.0 1 1 1\n")
    dataset = load_scenes(tmp_path)
    assert (len(dataset.train), len(dataset.class_names), dataset.features) == (2, 13, ("color",))
    assert dataset.test.names == ("Stanford3dDataset_v1.2/Area_5/hallway_6",)
    assert names_of(dataset, dataset.test, 0) == ["ceiling"] * 4 + ["clutter"]
    np.testing.assert_allclose(dataset.test[0][3:, 3:], [[1, 0.2, 0], [1 / 255] * 3], rtol=1e-6)
