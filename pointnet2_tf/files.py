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

    The block may write a file there, or a folder if `path` does not exist yet.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=path.parent) as staging:
        draft = Path(staging, path.name)
        try:
            yield draft
            for written in [draft] if draft.is_file() else filter(Path.is_file, draft.rglob("*")):
                with written.open("rb") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            if error.errno is None or error.filename not in (None, str(draft)):
                raise
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        draft.replace(path)
