"""What a data folder holds, as known before any point is read."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointnet2_tf.errors import InputError

SOLE_CLASS = "shape"  # Of clouds that come in no class folders.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Entry(NamedTuple):
    """One cloud: a file, given relative to the layout's root, or a row of a file that holds many.

    A cloud that is put together from several files lists them as `pieces`.
    """

    file: str
    label: int
    row: int | None = None
    pieces: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        return self.pieces or (self.file,)

    @property
    def name(self) -> str:
        return self.file if self.row is None else f"{self.file}:{self.row}"


@dataclasses.dataclass(frozen=True)
class Layout:
    """A recognised data set.

    Attributes:
        kind: its name, for people.
        entries: by "train", "val" and "test". Data with no split is all "train".
        up_axis: the release's own, if it is a known one.
        farthest_first: points are stored in farthest-point order, so a prefix is the best subsample.
        columns: what the columns of its text files mean, if the release says.
        dtype: the narrowest type that holds its points.
        remarks: what the user should know about how it was read.
    """

    root: Path
    kind: str
    class_names: tuple[str, ...]
    entries: Mapping[str, list[Entry]]
    up_axis: str | None = None
    farthest_first: bool = False
    columns: tuple[str, ...] | None = None
    dtype: type[np.floating] = np.float64
    remarks: tuple[str, ...] = ()


def split_in_name(name: str) -> str | None:
    """The split that the last such word of a name gives: "test" for "ply_data_test0.h5"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next((SPLIT_WORDS[word] for word in map(str.lower, reversed(words)) if word in SPLIT_WORDS), None)


def read_lines(path: Path) -> list[str]:
    """The lines of a list of names, without blank ones."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return [line.strip() for line in lines if line.strip()]


def read_class_names(path: Path) -> tuple[str, ...]:
    names = read_lines(path)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{path} must name each class once, one to a line")
    return tuple(names)


def refuse_mixed_splits(root: Path, splits: Iterable[tuple[str, str | None]]) -> None:
    """Refuses (file, split) pairs of which only some have a split, since the rest could belong to either."""
    examples = {split is None: file for file, split in splits}
    if len(examples) == 2:
        raise InputError(
            f"{root / examples[True]} belongs to neither train nor test, unlike {examples[False]}. "
            "Put every file in a split, or none"
        )
