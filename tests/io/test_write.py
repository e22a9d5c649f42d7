import errno

import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud

from pointnet2_tf import io
from pointnet2_tf.errors import InputError
from pointnet2_tf.io import las as las_format


@pytest.fixture
def cloud():
    random = np.random.default_rng(0)
    attributes = {
        "normal": random.normal(size=(40, 3)),
        "color": random.integers(0, 256, (40, 3)) / 255,
        "intensity": random.random(40),
        "return_number": random.integers(1, 4, 40),
        "depth": random.random(40).astype(np.float32),
    }
    return io.Cloud(random.normal(size=(40, 3)) * 500 + [665e3, 5648e3, 0], attributes, random.integers(0, 9, 40))


@pytest.mark.parametrize("suffix", io.LABEL_SUFFIXES)
def test_a_written_cloud_reads_back(tmp_path, cloud, suffix):
    io.write(tmp_path / f"a{suffix.upper()}", cloud)
    again = io.read(tmp_path / f"a{suffix.upper()}")
    features = list(cloud.attributes)
    np.testing.assert_allclose(again.columns(features), cloud.columns(features), atol=1e-6, rtol=0)
    np.testing.assert_array_equal(again.labels, cloud.labels)


def test_other_libraries_read_what_we_write(tmp_path, cloud):
    for suffix in (".ply", ".laz", ".xyz", ".npz"):
        io.write(tmp_path / f"a{suffix}", cloud)
    np.testing.assert_array_equal(trimesh.load(tmp_path / "a.ply").vertices, cloud.xyz)
    np.testing.assert_array_equal(laspy.read(tmp_path / "a.laz").classification, cloud.labels)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.xyz")[:, :3], cloud.xyz)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["points"], cloud.xyz)


@pytest.mark.parametrize("shift", [0, -3, 100_000])
def test_every_format_gets_a_labelled_copy(tmp_path, sample, shift):
    before, original = sample.read_bytes(), io.read(sample, mesh_points=None)
    source = sample
    for step in range(2):  # The second copy replaces the first one's labels.
        labels = (np.arange(len(original)) + step) % 7 + shift
        destination = tmp_path / f"{step}{sample.suffix if sample.suffix in io.LABEL_SUFFIXES else '.ply'}"
        io.write_labels(source, destination, labels)
        copy = io.read(source := destination, mesh_points=None)
        np.testing.assert_array_equal(copy.labels, labels)
        np.testing.assert_array_equal(copy.faces, original.faces)
        features = list(original.attributes)
        np.testing.assert_array_equal(copy.columns(features), original.columns(features))
    assert sample.read_bytes() == before


@pytest.mark.parametrize(
    ("point_format", "largest", "field"),
    [(3, 31, "classification"), (3, 32, "label"), (7, 255, "classification"), (7, 256, "label")],
)
def test_a_las_copy_changes_nothing_else(tmp_path, monkeypatch, point_format, largest, field):
    monkeypatch.setattr(las_format, "CHUNK_POINTS", 16)
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = np.array([0.001, 0.002, 0.01]), np.array([665e3, 5648e3, 7])
    header.add_extra_dim(laspy.ExtraBytesParams("echo", "u2", scales=np.array([0.1]), offsets=np.array([0])))
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
    noise = np.random.default_rng(0).bytes(50 * header.point_format.size)
    original = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(bytearray(noise), header.point_format))
    original.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 1, record_data=b"notes")])
    original.write(tmp_path / "a.las")
    labels = np.linspace(0, largest, 50).astype(int)

    io.write_labels(tmp_path / "a.las", tmp_path / "b.laz", labels)
    copy = laspy.read(tmp_path / "b.laz")
    np.testing.assert_array_equal(copy[field], labels)
    for name in {*original.point_format.dimension_names, "x", "y", "z"} - {field}:
        np.testing.assert_array_equal(copy[name], original[name], err_msg=name)
    assert copy.header.are_points_compressed and copy.evlrs[0].record_data == b"notes"
    assert copy.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["UTM 32N"]'


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_a_pcd_copy_keeps_its_grid_and_nan_rows(tmp_path, encoding):
    table = np.arange(400, dtype=np.float32).reshape(100, 4) % 8
    table[::2, :3] = np.nan
    grid = PointCloud.from_xyzi_points(table)
    grid.metadata = grid.metadata.derive(width=20, height=5, viewpoint=(1, 2, 3, 1, 0, 0, 0))
    grid.save(tmp_path / "a.pcd", encoding)
    io.write_labels(tmp_path / "a.pcd", tmp_path / "b.pcd", np.arange(50))
    copy = PointCloud.from_path(tmp_path / "b.pcd")
    np.testing.assert_array_equal(copy.numpy(grid.fields), table)
    np.testing.assert_array_equal(copy.pc_data["label"][1::2], np.arange(50))
    assert (copy.metadata.height, copy.metadata.viewpoint[:3], copy.metadata.data) == (5, (1, 2, 3), encoding)

    io.write_labels(tmp_path / "a.pcd", tmp_path / "b.las", np.arange(50))
    np.testing.assert_array_equal(io.read(tmp_path / "b.las").labels, np.arange(50))


def test_real_files_get_labelled_copies(shared_data, tmp_path):
    for path in (shared_data / "formats").iterdir():
        original = io.read(path, mesh_points=None)
        destination = tmp_path / (path.name if path.suffix in io.LABEL_SUFFIXES else "copy.ply")
        io.write_labels(path, destination, np.arange(len(original)) % 5)
        copy = io.read(destination, mesh_points=None)
        np.testing.assert_array_equal(copy.labels, np.arange(len(original)) % 5)
        np.testing.assert_equal((copy.xyz, copy.rows, copy.faces), (original.xyz, original.rows, original.faces))
        for name, values in original.attributes.items():
            np.testing.assert_allclose(copy.attributes[name], values, atol=1e-6, err_msg=path.name)


def test_refusals_write_nothing(save, tmp_path):
    source = save("a.xyz", "1 2 3\n4 5 6\n")
    (tmp_path / "link.xyz").symlink_to(source)
    for name, labels, cause in [
        ("a.xyz", [1, 2], "never overwritten"),
        ("link.xyz", [1, 2], "never overwritten"),
        ("b.obj", [1, 2], r"cannot hold labels; these can:.*\.ply"),
        ("b.xyz", [1], "each of 2 points"),
        ("b.xyz", [0.5, 1], "an integer"),
    ]:
        with pytest.raises(InputError, match=cause):
            io.write_labels(source, tmp_path / name, labels)
    assert {path.name for path in tmp_path.iterdir()} == {"a.xyz", "link.xyz"}


def test_a_failed_write_leaves_the_earlier_file(save, samples, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(laspy.LasWriter, "write_points", fail)
    earlier = save("b.las", "earlier")
    with pytest.raises(OSError, match=r"No space.*b\.las"):
        io.write_labels(samples / "cloud.las", earlier, np.zeros(162))
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize("suffix", [".laz", ".las", ".ply", ".pcd", ".npz", ".csv"])
def test_a_write_that_runs_out_of_room_names_its_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    io.write(tmp_path / f"a{suffix}", io.Cloud(np.random.default_rng(0).random((5000, 3))))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=rf"b\{suffix}"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        try:
            io.write_labels(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}", np.zeros(5000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]
