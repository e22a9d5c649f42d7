"""The on-disk cache that lets each file be parsed once, and data sets be larger than memory.

Each split of each folder has one slot for each way of reading it, and a slot holds one file that is
replaced whole. So editing a folder never adds to the cache, and a reader never sees half a write.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
import numpy as np
import platformdirs
from tqdm import tqdm

from pointnet2_tf import __version__
from pointnet2_tf.errors import InputError
from pointnet2_tf.files import STAGING_PREFIX, replacing

FORMAT = 1
UNUSED_DAYS = 30

# A file holds the rows of every cloud, then a record for each cloud, then the footer.
_RECORD = np.dtype([("key", "S32"), ("size", "<i8")])
_FOOTER = np.dtype([("count", "<i8"), ("width", "<i8")])

Item = TypeVar("Item")


class Stored(NamedTuple):
    """Clouds that lie end to end in the memory-mapped `rows`."""

    keys: list[str]
    sizes: np.ndarray
    rows: np.ndarray


def cache_folder() -> Path:
    return Path(os.environ.get("POINTNET2_CACHE") or platformdirs.user_cache_dir("pointnet2")).expanduser()


def digest(*values: object) -> str:
    """32 hexadecimal digits that identify plain, JSON-like values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def progress(items: Iterable[Item], total: int, title: str, unit: str) -> Iterable[Item]:
    """A bar on standard error, if that is a terminal and the wait is noticeable."""
    return tqdm(items, title, total, leave=False, unit=unit, disable=None, delay=0.3)


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Makes this process the only writer in `folder`, and clears what a killed one left."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            for leftover in folder.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(leftover)
            yield
    except OSError as error:
        raise InputError(
            f"The cache in {cache_folder()} cannot be written: {error.strerror or error}. "
            "Make room there, or set POINTNET2_CACHE to another folder"
        ) from error


def file_digests(root: Path, files: Sequence[str]) -> dict[str, str]:
    """A digest of each file's content. Only those whose size or times have changed are read again."""
    memo = _slot(root, "digests") / "digests.json"
    try:
        known = json.loads(memo.read_bytes())
    except (OSError, ValueError):
        known = {}
    try:
        stamps = {file: _stamp(root / file) for file in files}
        changed = [file for file in stamps if known.get(file, [None])[0] != stamps[file]]
        with ThreadPoolExecutor(4) as pool:
            fresh = pool.map(lambda file: _content_digest(root / file), changed)
            for file, content in zip(changed, progress(fresh, len(changed), "Checking", "file"), strict=True):
                known[file] = [stamps[file], content]
    except OSError as error:
        raise InputError(f"{error.filename or root} cannot be read: {error.strerror}") from None
    if changed:
        with writing_in(memo.parent), replacing(memo) as draft:
            draft.write_text(
                json.dumps({file: known[file] for file in known if file in stamps or (root / file).exists()})
            )
    return {file: known[file][1] for file in files}


def cached_clouds(
    root: Path,
    settings: object,
    keys: list[str],
    dtype: type[np.floating],
    read: Callable[[list[int]], Iterable[np.ndarray]],
) -> Stored:
    """The clouds with these `keys`, memory-mapped.

    Args:
        root, settings: choose the slot. `settings` holds all but the content that a cloud depends on.
        keys: a `digest` of each cloud's content.
        read: yields the clouds at the given positions in `keys`, which are those that the slot lacks.
            If it raises an `InputError`, what it gave so far is kept for the next attempt.
    """
    path = _slot(root, settings, np.dtype(dtype).name) / "clouds.bin"
    if (stored := _mapped(path, dtype)) and stored.keys == keys:
        return stored
    _remove_unused_slots()
    with writing_in(path.parent):
        stored = _mapped(path, dtype)  # Another process may have done the work while this one waited.
        if not stored or stored.keys != keys:
            _rewrite(path, stored, keys, dtype, read)
            stored = _mapped(path, dtype)
    assert stored is not None
    return stored


def remembered(root: Path, settings: object, key: str, compute: Callable[[], object]) -> Any:
    """The plain, JSON-like result of `compute`, which runs again only when `key` has changed."""
    memo = _slot(root, "memo", settings) / "memo.json"
    with contextlib.suppress(OSError, ValueError, KeyError):
        return json.loads(memo.read_bytes())[key]
    result = compute()
    with writing_in(memo.parent), replacing(memo) as draft:
        draft.write_text(json.dumps({key: result}))
    return result


def _slot(root: Path, *settings: object) -> Path:
    slot = cache_folder() / "clouds" / digest(FORMAT, __version__, str(root.resolve()), settings)
    with contextlib.suppress(OSError):
        os.utime(slot)  # Marks it as in use, if it exists and is ours.
    return slot


def _remove_unused_slots() -> None:
    for slot in cache_folder().glob("clouds/" + "[0-9a-f]" * 32):
        with contextlib.suppress(OSError):
            if time.time() - slot.stat().st_mtime > UNUSED_DAYS * 24 * 3600:
                shutil.rmtree(slot)


def _stamp(path: Path) -> list[int]:
    # Unzipping and `cp -p` set the modification time back, but nothing sets the change time back.
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _mapped(path: Path, dtype: type[np.floating]) -> Stored | None:
    """The slot's clouds, or None if its file is absent or damaged."""
    try:
        # A plain view of the map is several times quicker to slice than np.memmap itself.
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        count, width = content[-_FOOTER.itemsize :].view(_FOOTER).item()
        end = len(content) - _FOOTER.itemsize - count * _RECORD.itemsize
        records = content[end : -_FOOTER.itemsize].view(_RECORD)
        rows = content[:end].view(dtype).reshape(records["size"].sum(), width)
        return Stored(records["key"].astype(str).tolist(), records["size"].copy(), rows)
    except (OSError, ValueError):
        return None


def _rewrite(
    path: Path,
    old: Stored | None,
    keys: list[str],
    dtype: type[np.floating],
    read: Callable[[list[int]], Iterable[np.ndarray]],
) -> None:
    reusable = dict(zip(old.keys, np.split(old.rows, np.cumsum(old.sizes)[:-1]), strict=False)) if old else {}
    missing = [position for position, key in enumerate(keys) if key not in reusable]
    fresh = iter(progress(read(missing), len(missing), "Reading", "cloud"))
    records, width, failure = [], 0, None
    with replacing(path) as draft, draft.open("wb") as file:
        for key in keys:
            points = reusable.get(key)
            if points is None and failure is None:
                try:
                    points = next(fresh)
                except InputError as error:
                    failure = error
            if points is not None:
                file.write(np.ascontiguousarray(points, dtype).data)
                records.append((key, len(points)))
                width = points.shape[1]
        next(fresh, None)  # Lets the reader finish and close its bar.
        file.write(np.array(records, _RECORD).tobytes())
        file.write(np.array((len(records), width), _FOOTER).tobytes())
    if failure:
        raise failure
