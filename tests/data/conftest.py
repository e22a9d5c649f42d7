import zlib

import h5py
import numpy as np
import pytest

from pointnet2_tf.errors import InputError


@pytest.fixture
def write_clouds(tmp_path):
    """Writes a different small cloud to each name under `tmp_path / "data"`, and returns that folder."""

    def write(*names, points=20):
        for name in names:
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            cloud = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(points, 3))
            with path.open("wb") as file:
                (np.save if path.suffix.lower() == ".npy" else np.savetxt)(file, cloud)
        return tmp_path / "data"

    return write


@pytest.fixture
def write_shard(tmp_path):
    """Writes an HDF5 shard under `tmp_path / "data"`, and returns its arrays."""

    def write(name, labels, points=16, **arrays):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        arrays.setdefault("data", random.standard_normal((len(labels), points, 3), np.float32))
        with h5py.File(path, "w") as shard:
            shard.update(arrays, label=np.reshape(labels, (-1, 1)))
        return arrays["data"]

    return write


@pytest.fixture
def refusal():
    """Calls a function that must refuse its input in one line, and returns that line."""

    def call(function, *arguments, **options):
        with pytest.raises(InputError) as caught:
            function(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return call
