import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.data.cache import cache_folder
from pointnet2_tf.data.shapes import load_shapes


@pytest.fixture
def root(write_clouds):
    return write_clouds("train/a/1.npy", "train/a/2.npy", "train/b/3.npy", "test/a/4.npy")


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that were parsed."""
    names, read = [], io.read
    monkeypatch.setattr(io, "read", lambda path, **options: names.append(path.name) or read(path, **options))
    return names


def cache_size():
    return sum(path.stat().st_size for path in cache_folder().rglob("clouds.bin"))


def assert_current(root):
    train = load_shapes(root).train
    assert list(train.names) == sorted(str(path.relative_to(root)) for path in root.glob("train/*/*"))
    for name, cloud in zip(train.names, train, strict=True):
        np.testing.assert_array_equal(cloud, np.load(root / name))


def test_each_file_is_parsed_once_and_only_when_asked_for(root, parsed):
    load_shapes(root, splits=["test"])
    assert parsed == ["4.npy"]
    with ThreadPoolExecutor(3) as pool:
        datasets = list(pool.map(load_shapes, [root] * 3))
    assert parsed == ["4.npy", "1.npy", "2.npy", "3.npy"]
    assert not datasets[0].train[0].flags.writeable


def test_edits_are_noticed_and_do_not_grow_the_cache(root, parsed, write_clouds):
    before = load_shapes(root)
    size, path = cache_size(), root / "train/a/2.npy"
    original, status = np.load(path), path.stat()
    time.sleep(0.02)  # File times tick in steps of a few milliseconds.
    np.save(path, -original)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_current(root)
    (root / "train/a/1.npy").unlink()
    write_clouds("train/b/5.npy")
    assert_current(root)
    assert parsed[4:] == ["2.npy", "5.npy"]
    assert cache_size() == size
    np.testing.assert_array_equal(before.train[1], original)


def test_the_fingerprint_follows_the_content_alone(root, tmp_path):
    fingerprint = load_shapes(root).fingerprint
    copy = shutil.copytree(root, tmp_path / "elsewhere/copy", copy_function=shutil.copy)
    assert load_shapes(copy.parent, num_point=2, up_axis="y", splits=["test"]).fingerprint == fingerprint
    (copy / "train/a/2.npy").rename(copy / "train/b/2.npy")
    np.save(root / "train/a/2.npy", np.ones((5, 3)))
    assert len({fingerprint, load_shapes(copy).fingerprint, load_shapes(root).fingerprint}) == 3


def test_work_before_a_corrupt_file_is_kept(root, parsed, refusal, write_clouds):
    (root / "train/b/3.npy").write_bytes(b"junk")
    for _ in range(2):
        assert str(root / "train/b/3.npy") in refusal(load_shapes, root)
    write_clouds("train/b/3.npy")
    assert_current(root)
    assert parsed == ["1.npy", "2.npy", "3.npy", "3.npy", "3.npy", "4.npy"]


@pytest.mark.parametrize("size", [0, 7, 100, -16, -1])
def test_a_damaged_cache_is_rebuilt(root, size):
    load_shapes(root)
    for path in [*cache_folder().rglob("*.bin"), *cache_folder().rglob("*.json")]:
        path.write_bytes(path.read_bytes()[:size])
    assert_current(root)


def test_a_full_disk_is_named_and_leaves_the_cache_whole(root, monkeypatch, refusal):
    load_shapes(root)
    before = {path: path.read_bytes() for path in cache_folder().rglob("*") if path.is_file()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    message = refusal(load_shapes, root, num_point=2)
    assert "No space left" in message and "POINTNET2_CACHE" in message
    assert {path: path.read_bytes() for path in cache_folder().rglob("*.[bj]*")}.items() <= before.items()
    assert_current(root)


def test_unused_slots_and_leftovers_are_removed(root, write_clouds):
    load_shapes(root, num_point=2)
    abandoned = [path.parent for path in cache_folder().rglob("clouds.bin")]
    load_shapes(root)
    for slot in (cache_folder() / "clouds").iterdir():
        (slot / ".partial-killed").mkdir()
        os.utime(slot, (0, 0))
    load_shapes(root)
    load_shapes(write_clouds("train/a/8.npy", "test/a/9.npy"))
    assert not any(slot.exists() for slot in abandoned)
    assert not list(cache_folder().rglob(".partial-*"))
