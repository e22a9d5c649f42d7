import numpy as np
import pytest

from pointnet2_tf.data.shapes import load_shapes, read_shape


def classes_of(dataset, clouds):
    return [dataset.class_names[label] for label in clouds.labels]


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/{split}/{number}.npy",
        "{split}/{label}/{number}.xyz",
        "{label}/{SPLIT}/{number}.NPY",
        "{split}ing/{label}/{number}/points.npy",
        "unzipped/shapes/{label}/{split}/{number}.txt",
    ],
)
@pytest.mark.parametrize("labels", [("bed", "sofa"), ("bus", "train")])
def test_class_folders_with_a_split(write_clouds, pattern, labels):
    root = write_clouds(
        *(
            pattern.format(label=label, split=split, SPLIT=split.upper(), number=number)
            for label in labels
            for number, split in enumerate(["train", "train", "test"])
        )
    )
    dataset = load_shapes(root)
    assert classes_of(dataset, dataset.train) == [labels[0], labels[0], labels[1], labels[1]]
    assert classes_of(dataset, dataset.test) == list(dataset.class_names) == list(labels)
    assert dataset.made_split is None
    assert "2 classes, 4 train and 2 test shapes, Z up" in dataset.description


def test_clutter_is_ignored(write_clouds):
    root = write_clouds("set/a/1.txt", "set/a/2.txt", "set/b/1.txt", "set/b/notes_7.txt")
    clean = load_shapes(root)
    for name in [
        *("__MACOSX/set/a/1.txt", "set/a/._1.txt", "set/.git/x.txt", "set/a/1.png", "README.txt"),
        *("set/names.txt", "set/a/README.txt", "set/b/sources.csv", "set/docs/LICENSE.txt"),
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("Scanned in 2020, 3 times\n")
    write_clouds("set/runs/ssg/history.csv", "set/runs/ssg/model.keras")
    (root / "set/a/loop").symlink_to(root / "set")
    cluttered = load_shapes(root)
    assert len(clean.train) + len(clean.test) == 4
    assert (cluttered.fingerprint, cluttered.train.names) == (clean.fingerprint, clean.train.names)
    assert "ignored 4 of the files" in cluttered.description


def test_linked_class_folders_are_followed(write_clouds, tmp_path):
    root = write_clouds("a/1.npy", "b/1.npy", "c/1.npy")
    (tmp_path / "subset").mkdir()
    for name in "ac":
        (tmp_path / "subset" / name).symlink_to(root / name)
    assert load_shapes(tmp_path / "subset").class_names == ("a", "c")


def test_a_class_may_differ_in_letter_case_between_splits(write_clouds):
    dataset = load_shapes(write_clouds("train/a/1.npy", "train/Bed/1.npy", "test/bed/1.npy"))
    assert classes_of(dataset, dataset.test) == ["Bed"]


def test_validation_folders(write_clouds):
    root = write_clouds("train/a/1.npy", "val/a/2.npy")
    assert load_shapes(root).test.names == ("val/a/2.npy",)
    dataset = load_shapes(write_clouds("test/a/3.npy"))
    assert (dataset.train.names, dataset.test.names) == (("train/a/1.npy", "val/a/2.npy"), ("test/a/3.npy",))
    assert "validation split joins the training data" in dataset.description


@pytest.mark.parametrize("prefix", ["", "train/"])
def test_a_folder_with_no_test_split(write_clouds, prefix):
    root = write_clouds(*(f"{prefix}{label}/{number}.npy" for label in "ab" for number in range(10)))
    dataset = load_shapes(root, seed=3)
    assert classes_of(dataset, dataset.test) == ["a", "a", "b", "b"]
    assert dataset.made_split == dataset.test.names == load_shapes(root, seed=3, splits=["test"]).test.names
    assert dataset.made_split != load_shapes(root, seed=4).made_split
    whole = load_shapes(root, make_split=False)
    assert (len(whole.train), whole.made_split, whole.fingerprint) == (0, None, dataset.fingerprint)
    assert sorted(whole.test.names) == sorted(dataset.train.names + dataset.test.names)
    for name, cloud in zip(dataset.test.names, dataset.test, strict=True):
        np.testing.assert_array_equal(cloud, np.load(root / name))


def test_one_class_can_be_scored_alone(write_clouds):
    dataset = load_shapes(write_clouds("bed/test/1.npy", "bed/test/2.npy"))
    assert (len(dataset.train), classes_of(dataset, dataset.test)) == (0, ["bed", "bed"])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1.npy", "2.npy"], "holds no data set"),
        (["train/1.npy", "test/2.npy"], "holds no data set"),
        (["a/train/1.npy", "a/test/2.npy", "b/3.npy"], "b/3.npy belongs to neither train nor test"),
        (["train/chair/1.npy", "test/chairs/1.npy"], "'chairs', which has no training files"),
        (["train/a/1.npy", "spare/a/1.npy"], "could be a split or a class"),
        (["one/a/train/1.npy", "two/a/train/1.npy"], "folder of one data set"),
    ],
)
def test_unclear_folders_are_refused(write_clouds, refusal, files, cause):
    assert cause in refusal(load_shapes, write_clouds(*files))


def test_bad_sources_and_arguments(tmp_path, refusal):
    assert f"{tmp_path / 'absent'} does not exist" in refusal(load_shapes, tmp_path / "absent")
    (tmp_path / "shapes.zip").touch()
    assert "unpack it" in refusal(load_shapes, tmp_path / "shapes.zip")
    assert "num_point=0" in refusal(load_shapes, None, num_point=0)
    assert "up_axis='up'" in refusal(load_shapes, tmp_path, up_axis="up")
    assert "splits=" in refusal(load_shapes, None, splits=["val"])


@pytest.mark.parametrize("content", ["", "not a cloud\n", "nan nan nan\n" * 3])
def test_a_damaged_text_shape_is_not_taken_for_a_note(write_clouds, refusal, content):
    root = write_clouds("a/1.txt", "b/1.txt")
    (root / "b/2.txt").write_text(content)
    assert str(root / "b/2.txt") in refusal(load_shapes, root)


def test_the_input_axis_is_the_given_one_or_else_the_default(write_clouds):
    root = write_clouds("test/a/1.npy")
    x, y, z = np.load(root / "test/a/1.npy").T
    for options, expected in [
        ({"default_up_axis": "y"}, [x, -z, y]),
        ({"default_up_axis": "y", "up_axis": "z"}, [x, y, z]),
    ]:
        dataset = load_shapes(root, target_up_axis="z", **options)
        assert dataset.up_axis == "z"
        np.testing.assert_array_equal(dataset.test[0].T, expected)


def test_real_raw_modelnet(shared_data):
    root = shared_data / "layouts/ModelNet10"
    dataset = load_shapes(root, num_point=64, features=["normal"], default_up_axis="y", splits=["test"])
    assert "raw ModelNet" in dataset.description
    assert (dataset.class_names, dataset.up_axis) == (("bed", "chair", "table", "toilet"), "z")
    assert dataset.test.sizes.tolist() == [128] * 16
    for name, cloud in zip(dataset.test.names, dataset.test, strict=True):
        np.testing.assert_array_equal(cloud, read_shape(root / name, num_point=64, features=["normal"]))


def test_real_resampled_modelnet(shared_data):
    root = shared_data / "layouts/modelnet40_normal_resampled"
    dataset = load_shapes(root, num_point=100, features=["normal"])
    assert (dataset.up_axis, dataset.test.labels.tolist(), len(dataset.train)) == ("y", [0, 1], 4)
    rows = np.loadtxt(root / "bathtub/bathtub_0107.txt", delimiter=",", max_rows=100)
    np.testing.assert_allclose(dataset.test[1], rows, rtol=1e-6)


def test_resampled_lists_decide_the_split_and_the_class_order(tmp_path, refusal):
    rows = np.random.default_rng(0).normal(size=(30, 6))
    for shape in ("tv_stand_0001", "tv_stand_0002", "bed_0001"):
        folder = tmp_path / shape[:-5]
        folder.mkdir(exist_ok=True)
        np.savetxt(folder / f"{shape}.txt", rows, delimiter=",")
    (tmp_path / "modelnet40_shape_names.txt").write_text("tv_stand\nbed\n")
    (tmp_path / "modelnet40_train.txt").write_text("bed_0001\r\ntv_stand_0001\r\n\r\n")
    (tmp_path / "modelnet40_test.txt").write_text("tv_stand_0002")
    dataset = load_shapes(tmp_path, num_point=4)
    assert (dataset.train.labels.tolist(), dataset.up_axis) == ([1, 0], "y")
    np.testing.assert_array_equal(dataset.test[0], rows[:4, :3])
    (tmp_path / "bed/bed_0001.txt").unlink()
    assert "bed_0001.txt cannot be read" in refusal(load_shapes, tmp_path)
