import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.errors import InputError

CAPPED_READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)
from pointnet2_tf import errors, io
for path in sys.argv[1:]:
    try:
        io.read(path)
    except errors.InputError as error:
        print(error)
"""


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_empty_files(save, suffix):
    with pytest.raises(InputError, match=rf"a\{suffix}: is empty"):
        io.read(save(f"a{suffix}", ""))


def test_paths_that_are_no_cloud(save, tmp_path):
    for path, cause in [
        (tmp_path / "a.ply", "no such file"),
        (tmp_path, "folder"),
        (save("a.e57", "?"), r"\.laz"),
    ]:
        with pytest.raises(InputError, match=cause):
            io.read(path)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_truncated_files(sample, save, share):
    data = sample.read_bytes()
    cut = int(len(data) * share)
    # These two formats state no count, so only a cut within a row shows.
    if sample.suffix == ".obj":
        cut = data.index(b" ", data.index(b"\n", cut) + 3)
    if sample.suffix == ".bin":
        cut = cut // 16 * 16 + 8
    with pytest.raises(InputError, match=f"{sample.name}: .*truncated"):
        io.read(save(sample.name, data[:cut]))


def test_damage_never_gives_another_error(sample, save):
    random = np.random.default_rng(0)
    data = np.frombuffer(sample.read_bytes(), np.uint8)
    for _ in range(int(os.environ.get("POINTNET2_DAMAGE_ROUNDS", 40))):
        damaged = data[: random.choice([len(data), len(data), random.integers(1, 400)])].copy()
        damaged[random.integers(min(len(damaged), random.choice([350, len(data)])), size=2)] = random.integers(
            256, size=2
        )
        try:
            assert np.isfinite(io.read(save(sample.name, damaged.tobytes()), mesh_points=8).xyz).all()
        except InputError as error:
            assert sample.name in str(error) and "\n" not in str(error)


def inflated(path, count):
    """The bytes of a small file whose header claims `count` points."""
    data = bytearray(path.read_bytes())
    if path.suffix in (".las", ".laz", ".stl"):
        struct.pack_into("<I", data, 80 if path.suffix == ".stl" else 107, count)
        return data
    if path.suffix == ".npy":
        return data.replace(b"(162, 3), }" + b" " * 7, f"({count:10}, 3), }}".encode())
    return data.replace(b"162", str(count).encode(), 2 if path.suffix == ".pcd" else 1)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_huge_claims_are_refused_under_a_memory_cap(samples, tmp_path):
    names = ["cloud.las", "cloud.laz", "binary.stl", "cloud.npy", "binary.ply", "text.ply", "mesh.off"]
    names += ["binary.pcd", "binary_compressed.pcd", "ascii.pcd", "cloud.pts"]
    for count in (2_000_000_000, 900_000_000):  # Past the limit, and within it.
        for name in names:
            (tmp_path / f"{count}{name}").write_bytes(inflated(samples / name, count))
        with zipfile.ZipFile(tmp_path / f"{count}.npz", "w") as archive:
            archive.write(tmp_path / f"{count}cloud.npy", "points.npy")
    paths = sorted(tmp_path.iterdir())
    lines = subprocess.check_output([sys.executable, "-c", CAPPED_READER, *paths], text=True, timeout=60)
    for path, line in zip(paths, lines.splitlines(), strict=True):
        assert line.startswith(f"{path}: ") and ("limit" if path.name[0] == "2" else "truncated") in line


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(str(tmp_path / "sprung"))])
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", points=trap)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="pickled"):
            io.read(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_a_float64_bin_is_refused(save):
    with pytest.raises(InputError, match="float32"):
        io.read(save("a.bin", np.random.default_rng(0).normal(size=(100, 4)).tobytes()))


@pytest.mark.parametrize(("face", "cause"), [("1 2 4", "not among its 3"), ("1 2 2", "area is 0")])
def test_bad_meshes(save, face, cause):
    with pytest.raises(InputError, match=rf"a\.obj: .*{cause}"):
        io.read(save("a.obj", f"v 0 0 0\nv 1 0 0\nv 0 1 0\nf {face}\n"))
