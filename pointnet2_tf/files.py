"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

STAGING_PREFIX = ".partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path of the same name, which becomes `path` only if the block succeeds.

    The block may write a file there, or a folder if `path` does not exist yet. A symbolic link is followed,
    and a device or a pipe is written to directly.
    """
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with blaming(path), tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=target.parent) as staging:
        draft = Path(staging, path.name)
        yield draft
        for written in [draft] if draft.is_file() else filter(Path.is_file, draft.rglob("*")):
            with written.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(target)


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Names `path` in an `OSError` that names a scratch path, or none, as that of a full disk does."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and STAGING_PREFIX not in str(error.filename)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
