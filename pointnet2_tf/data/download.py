"""Fetches the authors' ModelNet40 archive into the cache, once."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests
from tqdm import tqdm

from pointnet2_tf.data.cache import cache_folder, writing_in
from pointnet2_tf.errors import InputError
from pointnet2_tf.files import STAGING_PREFIX, replacing

RELEASE = "modelnet40_ply_hdf5_2048"
MIRRORS: tuple[str, ...] = (
    f"https://huggingface.co/datasets/Msun/modelnet40/resolve/main/{RELEASE}.zip",
    f"https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset/{RELEASE}.zip",
    f"https://shapenet.cs.stanford.edu/media/{RELEASE}.zip",
)
# A mirror may have zipped the files again, so the members are checked, not the archive.
SHARD_MD5 = {
    "ply_data_train0.h5": "3176385ffc31a7b6b5af22191fd920d1",
    "ply_data_train1.h5": "e3f613fb500559403b34925112754dc4",
    "ply_data_train2.h5": "0c56e233a090ff87c3049d4ce08e7d8b",
    "ply_data_train3.h5": "9d2af465adfa33a3285c369f3ca66c45",
    "ply_data_train4.h5": "dff38de489b2c41bfaeded86c2208984",
    "ply_data_test0.h5": "e9732e6d83b09e79e9a7617df058adee",
    "ply_data_test1.h5": "aba4b12a67c34391cc3c015a6f08ed4b",
}
MAX_BYTES = 2**30  # For the archive, which has 435 MB, and for its unpacked members.
TIMEOUT_SECONDS = 30


class _BadArchive(Exception):
    pass


def modelnet40() -> Path:
    """The folder of the unpacked archive. A zip that the user put in the cache is preferred to a download."""
    folder = cache_folder() / "downloads" / RELEASE
    if not _is_whole(folder):
        with writing_in(folder.parent):
            if not _is_whole(folder):
                _install(folder)
    return folder


def _members() -> list[str]:
    return [*SHARD_MD5, "shape_names.txt"]


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _members())


def _install(folder: Path) -> None:
    by_hand = folder.with_suffix(".zip")
    if by_hand.exists():
        try:
            return _unpack(by_hand, folder)
        except _BadArchive as error:
            raise InputError(f"{by_hand} cannot be used: {error}. Replace it, or delete it to download") from None
    failures = []
    for url in MIRRORS:
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder.parent) as scratch:
            archive = Path(scratch, by_hand.name)
            try:
                _download(url, archive)
                return _unpack(archive, folder)
            except (_BadArchive, requests.RequestException) as error:
                failures.append(f"{urlsplit(url).netloc}: {_cause(error)}")
    raise InputError(
        f"ModelNet40 could not be downloaded ({'; '.join(failures)}). "
        f"Get {by_hand.name} another way, and put it at {by_hand}"
    )


def _cause(error: Exception) -> str:
    if isinstance(error, _BadArchive):
        return str(error)
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code}"
    return "cut off" if isinstance(error, requests.exceptions.ChunkedEncodingError) else type(error).__name__


def _download(url: str, archive: Path) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, archive.open("wb") as file:
        response.raise_for_status()
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdigit() else None
        with tqdm(None, "Downloading ModelNet40", total, leave=False, unit="B", unit_scale=True, disable=None) as bar:
            for chunk in response.iter_content(2**18):
                bar.update(file.write(chunk))
                if max(file.tell(), total or 0) > MAX_BYTES:
                    raise _BadArchive("it is too large to be ModelNet40")


def _unpack(archive: Path, folder: Path) -> None:
    """Writes only the known members, under our own names, so no path in the archive is ever followed."""
    try:
        with zipfile.ZipFile(archive) as source, replacing(folder) as draft:
            found = {PurePosixPath(member.filename).name: member for member in source.infolist()}
            if missing := [name for name in _members() if name not in found]:
                raise _BadArchive(f"it lacks {missing[0]}")
            if sum(found[name].file_size for name in _members()) > MAX_BYTES:
                raise _BadArchive("it is too large to be ModelNet40")
            draft.mkdir()
            for name in _members():
                with source.open(found[name]) as packed, (draft / name).open("w+b") as file:
                    shutil.copyfileobj(packed, file)
                    file.seek(0)
                    checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
                if checksum != SHARD_MD5.get(name, checksum):
                    raise _BadArchive(f"{name} has the wrong checksum")
            shutil.rmtree(folder, ignore_errors=True)  # What is left of a copy that lost a file.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise _BadArchive(f"it is not a whole zip file ({error})") from None
