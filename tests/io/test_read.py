import re
import struct
import subprocess
import sys

import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

from pointnet2_tf import io
from pointnet2_tf.errors import InputError

SQUARE_AND_TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]], float)
TRIANGLES = [[0, 1, 2], [0, 2, 3], [0, 1, 4]]


def test_every_format_gives_the_vertices_in_order(sample, mesh):
    cloud = io.read(sample, mesh_points=None)
    expected = mesh.triangles.reshape(-1, 3) if sample.suffix == ".stl" else mesh.vertices
    assert cloud.xyz.dtype == np.float64 and cloud.rows is None
    np.testing.assert_allclose(cloud.xyz, expected, atol=1e-6)
    if sample.suffix in (".obj", ".off", ".ply", ".stl"):
        np.testing.assert_allclose(cloud.xyz[cloud.faces], mesh.triangles, atol=1e-6)


@pytest.mark.parametrize("name", ["mesh.obj", "mesh.off", "text.stl", "text.ply", "ascii.pcd"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark_change_nothing(samples, save, name, line_end):
    path = save(name, "\ufeff" + (samples / name).read_text().replace("\n", line_end))
    np.testing.assert_array_equal(io.read(path).xyz, io.read(samples / name).xyz)


def test_meshes_are_sampled_on_their_surface(samples):
    cloud = io.read(samples / "mesh.off", mesh_points=300)
    on_sphere = (cloud.xyz - [10, 0, 0]) / [1, 2, 3]
    assert cloud.faces is None and cloud.columns(["normal"]).shape == (300, 6)
    np.testing.assert_allclose(np.linalg.norm(on_sphere, axis=1), 0.99, atol=0.011)
    assert np.all(np.sum(on_sphere * cloud.normals, axis=1) > 0.7)
    assert not np.array_equal(cloud.xyz, io.read(samples / "mesh.off", mesh_points=300, seed=1).xyz)


def test_libraries_load_only_for_their_format(samples):
    code = (
        "import sys; from pointnet2_tf import io; [io.read(path) for path in sys.argv[1:]]; "
        "print({'tensorflow', 'laspy', 'trimesh', 'pypcd4'} & set(sys.modules))"
    )
    files = [samples / "mesh.off", samples / "cloud.pts"]
    assert subprocess.check_output([sys.executable, "-c", code, *files], text=True).strip() == "set()"


def test_a_missing_feature_is_refused_by_name(samples):
    with pytest.raises(InputError, match=r"cloud\.las: has no `color`"):
        io.read(samples / "cloud.las").columns(["color"])  # The file has room for it, all zeros.


@pytest.mark.parametrize("order", "<>")
def test_binary_ply_with_mixed_polygons_colors_and_labels(save, order):
    header = (
        f"ply\r\nformat binary_{'little' if order == '<' else 'big'}_endian 1.0\r\nelement vertex 5\r\n"
        + "".join(f"property double {axis}\r\n" for axis in "xyz")
        + "".join(f"property uchar {name}\r\n" for name in ("red", "green", "blue"))
        + "property ushort label\r\nelement face 2\r\nproperty list uchar int vertex_index\r\nend_header\r\n"
    )
    rows = [struct.pack(f"{order}3d3BH", *xyz, 255, 51, 0, 300 + at) for at, xyz in enumerate(SQUARE_AND_TRIANGLE)]
    faces = struct.pack(f"{order}B4iB3i", 4, 0, 1, 2, 3, 3, 0, 1, 4)
    path = save("scene.ply", header.encode() + b"".join(rows) + faces)
    cloud = io.read(path, mesh_points=None)
    assert cloud.faces.tolist() == TRIANGLES and cloud.labels.tolist() == [300, 301, 302, 303, 304]
    sampled = io.read(path)
    np.testing.assert_allclose(sampled.colors, np.tile([1, 0.2, 0], (2048, 1)), atol=1e-6)
    assert set(sampled.labels[sampled.xyz[:, 2] > 0.5]) == {304}

    io.write_labels(path, path.with_name("copy.ply"), [-1, 0, 1, 2, 70_000])
    copy = io.read(path.with_name("copy.ply"), mesh_points=None)
    assert copy.labels.tolist() == [-1, 0, 1, 2, 70_000] and copy.faces.tolist() == TRIANGLES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glued.off", "OFF5 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n0 0 1\n4 0 1 2 3\n3 0 1 4"),
        (
            "a.OFF",
            "\ufeffOFF\r\n# c\r\n\r\n5 2 0\r\n0 0 0\r\n1 0 0\r\n1 1 0\r\n0 1 0\r\n0 0 1\r\n4 0 1 2 3 9\r\n3 0 1 4",
        ),
        (
            "a.obj",
            "v 0 0 0\nv 1 0 0\nv 1 1 0\nv\t0 1 0\nf -4 -3 -2 \\\n-1\nusemtl b\nv 0 0 1 # c\nf 1/1/1 2//1 5/2\n",
        ),
    ],
)
def test_text_meshes(save, name, text):
    cloud = io.read(save(name, text), mesh_points=None)
    assert cloud.xyz.tolist() == SQUARE_AND_TRIANGLE.tolist() and cloud.faces.tolist() == TRIANGLES


def test_a_nan_vertex_takes_its_faces_with_it(save):
    cloud = io.read(save("a.obj", "v nan 0 0\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 2 3 4\n"), mesh_points=None)
    assert cloud.rows.tolist() == [1, 2, 3] and cloud.faces.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("spelling", ["16724736", "2.34363469e-38"])
def test_packed_pcd_colors(save, spelling):
    header = "VERSION .6\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nPOINTS 1\nDATA ascii\n"
    np.testing.assert_allclose(io.read(save("a.pcd", f"{header}1 2 3 {spelling}\n")).colors, [[1, 0.2, 0]])


@pytest.mark.parametrize("white", [255, 65535])
def test_las_colors_of_either_depth(tmp_path, white):
    las = laspy.create(point_format=2)
    las.xyz = np.eye(3)
    las.red, las.green, las.blue = np.eye(3, dtype=int) * white
    las.write(tmp_path / "a.las")
    np.testing.assert_array_equal(io.read(tmp_path / "a.las").colors, np.eye(3))


def test_numpy_layouts(tmp_path):
    xyz, labels = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50)
    np.save(tmp_path / "first.npy", xyz.T)
    np.save(tmp_path / "batch.npy", xyz[None])
    np.save(tmp_path / "named.npy", np.rec.fromarrays([labels, *xyz.T[::-1]], names="Label,Z,Y,X"))
    np.savez(tmp_path / "keys.npz", coord=xyz, normals=-xyz, labels=labels[:, None], note={"pickled": 1})
    np.savez(tmp_path / "axes.npz", x=xyz[:, 0], y=xyz[:, 1], z=xyz[:, 2])
    np.savez(tmp_path / "only.npz", scan=xyz)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(io.read(path).xyz, xyz)
    np.testing.assert_array_equal(io.read(tmp_path / "named.npy").labels, labels)
    np.testing.assert_array_equal(io.read(tmp_path / "keys.npz").labels, labels)
    np.testing.assert_array_equal(io.read(tmp_path / "keys.npz").normals, -xyz)


def lidar(random, count, width):
    columns = [*random.normal(0, 20, (2, count)), random.normal(-1, 1, count), random.random(count)]
    return np.column_stack([*columns, random.integers(0, 32, count)])[:, :width].astype(np.float32)


@pytest.mark.parametrize("width", [3, 4, 5])
@pytest.mark.parametrize("count", [200, 1200, 1201, 24_000])
def test_bin_width_follows_from_the_values(save, width, count):
    table = lidar(np.random.default_rng(count), count, width)
    cloud = io.read(save("sweep.bin", table.tobytes()))
    np.testing.assert_array_equal(cloud.columns(["intensity"] if width > 3 else []), table[:, :4])


@pytest.mark.parametrize("count", [4, 8, 20, 64, 1000])
def test_five_columns_are_never_read_as_four(save, count):
    for seed in range(20):
        random = np.random.default_rng(seed)
        for table in (lidar(random, count, 5), random.random((count, 5), np.float32)):
            path = save("sweep.bin", table.tobytes())
            try:
                np.testing.assert_array_equal(io.read(path).xyz, table[:, :3])
            except InputError as error:
                assert "ambiguous" in str(error) and "--columns" in str(error)
    np.testing.assert_array_equal(io.read(path, columns=["x", "y", "z", "_", "intensity"]).intensity, table[:, 4])


def independent_reading(path):
    suffix = path.suffix.lower()
    if suffix in (".las", ".laz"):
        return laspy.read(path).xyz
    if suffix == ".bin":
        return np.fromfile(path, np.float32).reshape(-1, 4)[:, :3]
    if suffix == ".pcd" and b"DATA ascii" not in path.read_bytes():
        xyz = PointCloud.from_path(path).numpy(("x", "y", "z"))
        return xyz[~np.isnan(xyz).any(axis=1)]
    if suffix in (".pcd", ".pts", ".xyz"):
        rows = path.read_text().split("DATA ascii\n")[-1].splitlines()
        return np.array([[float(cell) for cell in row.split()[:3]] for row in rows if row.strip()])
    if suffix == ".stl" and b"endsolid" in path.read_bytes():
        return np.array(re.findall(r"vertex\s+(\S+)\s+(\S+)\s+(\S+)", path.read_text()), float)
    if suffix == ".stl":
        return np.fromfile(path, "3f4, (3,3)f4, u2", offset=84)["f1"].reshape(-1, 3)
    options = {"process": False, "maintain_order": True, "skip_materials": True, "fix_texture": False}
    return np.concatenate([each.vertices for each in trimesh.load_scene(path, **options).geometry.values()])


def test_real_files_match_an_independent_reading(shared_data):
    paths = sorted((shared_data / "formats").iterdir())
    assert len(paths) >= 19
    for path in paths:
        cloud, expected = io.read(path, mesh_points=None), independent_reading(path)
        np.testing.assert_allclose(cloud.xyz, expected, atol=1e-5, rtol=0, err_msg=path.name)
        if cloud.faces is not None:
            area = trimesh.load_mesh(path, process=False, skip_materials=True).area
            assert trimesh.Trimesh(cloud.xyz, cloud.faces).area == pytest.approx(area, rel=1e-3), path.name
    assert len(io.read(shared_data / "formats/capture0001.pcd")) == 307_200 - 57_553
