import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets, which are not part of the project."""
    folder = Path(os.environ.get("POINTNET2_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set POINTNET2_TEST_DATA to run the tests on real data")
    return folder


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("POINTNET2_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """A test that downloads points these at its own loopback server."""
    monkeypatch.setattr("pointnet2_tf.data.download.MIRRORS", ())
    monkeypatch.setattr("pointnet2_tf.data.digits.URL", "")
