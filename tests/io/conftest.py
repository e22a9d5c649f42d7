import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud


@pytest.fixture(scope="session")
def mesh():
    shape = trimesh.creation.icosphere(2)
    shape.vertices = (shape.vertices * [1, 2, 3] + [10, 0, 0]).astype(np.float32)
    return shape


@pytest.fixture(scope="session")
def samples(tmp_path_factory, mesh):
    """The vertices of `mesh` in every format, written by other libraries than ours."""
    folder = tmp_path_factory.mktemp("samples")
    xyz = np.array(mesh.vertices, np.float32)
    intensity = np.linspace(0, 1, len(xyz), dtype=np.float32)
    for name in ("mesh.obj", "mesh.off", "binary.stl", "binary.ply"):
        mesh.export(folder / name)
    mesh.export(folder / "text.stl", "stl_ascii")
    mesh.export(folder / "text.ply", encoding="ascii")
    table = np.column_stack([xyz, intensity])
    for encoding in (Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED):
        PointCloud.from_xyzi_points(table).save(folder / f"{encoding.value}.pcd", encoding)
    header = laspy.LasHeader(point_format=3)
    header.scales = np.full(3, 1e-6)
    las = laspy.LasData(header)
    las.xyz = xyz
    las.write(folder / "cloud.las")
    las.write(folder / "cloud.laz")
    np.save(folder / "cloud.npy", xyz)
    np.savez_compressed(folder / "cloud.npz", points=xyz, intensity=intensity)
    table.tofile(folder / "cloud.bin")
    np.savetxt(folder / "cloud.pts", xyz, header=str(len(xyz)), comments="")
    return folder


@pytest.fixture(
    params=[
        *("mesh.obj", "mesh.off", "binary.stl", "text.stl", "binary.ply", "text.ply"),
        *("ascii.pcd", "binary.pcd", "binary_compressed.pcd", "cloud.las", "cloud.laz"),
        *("cloud.npy", "cloud.npz", "cloud.bin", "cloud.pts"),
    ]
)
def sample(request, samples):
    return samples / request.param


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, exactly."""

    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
