"""Recognises the layout of a folder of shapes."""

import collections
import os
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from pointnet2_tf import io
from pointnet2_tf.data import shards
from pointnet2_tf.data.labels import match_name
from pointnet2_tf.data.layout import (
    SOLE_CLASS,
    SPLIT_WORDS,
    Entry,
    Layout,
    read_class_names,
    read_lines,
    refuse_mixed_splits,
    split_in_name,
)
from pointnet2_tf.errors import InputError

Parts = tuple[str, ...]  # A relative path. Tuples are far quicker than pathlib over 100,000 files.

_PROSE_SUFFIXES = (".txt", ".csv", ".tsv")
_NOTE_NAME = re.compile(r"read_?me|licen[cs]e|copying|credits|notes?\b|info\b|labels\b|metadata", re.I)
_ROW_OF_NUMBERS = re.compile(rb"^[\s\"]*(?:[-+]?[\d.][-+\d.eE]*[ \t,;\"]+){2}[-+]?[\d.]", re.M)


def find_layout(source: Path, classes_optional: bool = False) -> Layout:
    """Says what `source`, a folder or one HDF5 file, holds, without reading any points.

    With `classes_optional`, clouds that lie in no class folder are all of the class `SOLE_CLASS`.
    """
    if not source.exists():
        takes = "a folder or an HDF5 file" if classes_optional else "a folder, an HDF5 file or 'modelnet40'"
        raise InputError(f"{source} does not exist. `--data` takes {takes}")
    if not source.is_dir():
        if source.suffix.lower() in shards.SUFFIXES:
            return shards.file_layout(source)
        raise InputError(f"{source} is neither a folder nor an HDF5 file. If it is an archive, unpack it first")

    root, files = source, list(walk(source))
    while not (release := _resampled_release(root)) and (wrapper := _wrapper(files)):
        root, files = root / wrapper, [parts[1:] for parts in files if parts[0] == wrapper]
    if release:
        return _resampled(root, release)
    shard_files = ["/".join(parts) for parts in files if _is_shard(parts) and all(map(split_of, parts[:-1]))]
    clouds = [parts for parts in files if not _is_shard(parts)]
    if shard_files and (any(map(split_in_name, shard_files)) or all(len(parts) == 1 for parts in clouds)):
        return shards.folder_layout(root, shard_files)
    return _class_or_split_folders(root, clouds) if classes_optional else _class_folders(root, clouds)


def split_folders(root: Path, files: Sequence[Parts], kind: str) -> Layout:
    """Clouds without classes. Folders give the split, or else names such as "train.laz" and "test.laz"."""
    splits = {
        "/".join(parts): next(filter(None, map(split_of, parts[:-1])), None) for parts in without_notes(root, files)
    }
    if not splits:
        raise InputError(f"{root} holds no clouds. These are read: {' '.join(io.SUFFIXES)}")
    if not any(splits.values()):
        named = {file: split_in_name(file) for file in splits}
        splits = named if "train" in named.values() and len(set(named.values()) - {None}) > 1 else splits
    elif len(set(splits.values()) - {None}) > 1:
        splits = {file: split for file, split in splits.items() if split}
    refuse_mixed_splits(root, splits.items())
    entries: dict[str, list[Entry]] = {}
    for file, split in splits.items():
        entries.setdefault(split or "train", []).append(Entry(file, 0))
    return Layout(root, kind, (SOLE_CLASS,), entries, remarks=_ignored(files, splits))


def _class_or_split_folders(root: Path, files: Sequence[Parts]) -> Layout:
    clouds = without_notes(root, files)
    classed = [parts for parts in clouds if not all(map(split_of, parts[:-1]))]
    if not classed:
        return split_folders(root, files, "labelled clouds")
    layout = _class_folders(root, files)
    placed = {entry.file for entries in layout.entries.values() for entry in entries}
    loose = [file for file in map("/".join, clouds) if file not in placed]
    # Files beside a complete split are as likely to be results as data.
    if loose := [file for file in loose if "/" in file or len(layout.entries) == 1]:
        raise InputError(
            f"{root / loose[0]} is in no category folder, unlike {min(placed)}. Put every file in a category, or none"
        )
    return layout


def _ignored(files: Sequence[Parts], used: Container[str]) -> tuple[str, ...]:
    ignored = [file for file in map("/".join, files) if file not in used]
    return (f"ignored {len(ignored)} of the files, such as {ignored[0]}",) if ignored else ()


def walk(root: Path, more_suffixes: Sequence[str] = ()) -> Iterator[Parts]:
    """The visible files that might hold points, in sorted order, through links."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    suffixes = {*io.SUFFIXES, *shards.SUFFIXES, *more_suffixes}
    for folder, children, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder).relative_to(root)
        if here.parts and "model.keras" in files:  # A run folder, whose tables are not shapes.
            children.clear()
            continue
        above = {(root / parent).resolve() for parent in (here, *here.parents)}
        children[:] = sorted(
            child
            for child in children
            if not child.startswith(".") and child != "__MACOSX" and Path(folder, child).resolve() not in above
        )
        yield from (
            (*here.parts, file) for file in sorted(files) if not file.startswith(".") and _suffix(file) in suffixes
        )


def _suffix(file: str) -> str:
    return file[file.rfind(".") :].lower()


def _is_shard(parts: Parts) -> bool:
    return _suffix(parts[-1]) in shards.SUFFIXES


def split_of(folder: str) -> str | None:
    return SPLIT_WORDS.get(folder.lower())


def _wrapper(files: Sequence[Parts]) -> str | None:
    """The folder that holds the whole data set, as unzipping leaves one."""
    if any(len(parts) == 1 and _is_shard(parts) for parts in files):
        return None
    inside = [parts for parts in files if len(parts) > 1]
    folders = {parts[0] for parts in inside}
    if "main_split" in folders:  # ScanObjectNN's official split, which comes beside its other ones.
        return "main_split"
    if len(folders) != 1 or split_of(inside[0][0]):
        return None
    is_class = not any(_is_shard(parts) or not all(map(split_of, parts[1:-1])) for parts in inside)
    return None if is_class else inside[0][0]


def _resampled_release(root: Path) -> str | None:
    return next((name for name in ("modelnet40", "modelnet10") if (root / f"{name}_train.txt").exists()), None)


def _resampled(root: Path, release: str) -> Layout:
    names_file = root / f"{release}_shape_names.txt"
    class_names = read_class_names(names_file)
    entries: dict[str, list[Entry]] = {"train": [], "test": []}
    for split, found in entries.items():
        listing = root / f"{release}_{split}.txt"
        for shape in read_lines(listing):
            name = shape.rpartition("_")[0]
            if name not in class_names:
                raise InputError(f"{listing} lists {shape!r}, whose class is not in {names_file.name}")
            found.append(Entry(f"{name}/{shape}.txt", class_names.index(name)))
    return Layout(
        root,
        f"{release}_normal_resampled",
        class_names,
        entries,
        up_axis="y",
        farthest_first=True,
        columns=("x", "y", "z", "nx", "ny", "nz"),
    )


def _class_folders(root: Path, files: Sequence[Parts]) -> Layout:
    places = _places(root, without_notes(root, [parts for parts in files if len(parts) > 1]))
    if not places:
        raise InputError(
            f"{root} holds no data set. Put each class's files in a folder of its own, "
            f"such as {root / 'chair'}. These are read: {' '.join(sorted(io.SUFFIXES))}"
        )
    refuse_mixed_splits(root, ((file, split) for file, (split, _) in places.items()))

    trained = {name for split, name in places.values() if split == "train"}
    class_names = tuple(sorted(trained or {name for _, name in places.values()}))
    numbers = {name: number for number, name in enumerate(class_names)}
    entries: dict[str, list[Entry]] = {}
    for file, (split, name) in places.items():
        if (match := match_name(name, numbers)) is None:
            raise InputError(f"{root / file} is of class {name!r}, which has no training files")
        entries.setdefault(split or "train", []).append(Entry(file, numbers[match]))

    modelnet = all(re.fullmatch(r"(\w+)/(train|test)/\1_\d{4}\.off", file) for file in places)
    return Layout(
        root,
        "raw ModelNet" if modelnet else "class folders",
        class_names,
        entries,
        up_axis="z" if modelnet else None,
        remarks=_ignored(files, places),
    )


def without_notes(root: Path, files: Sequence[Parts]) -> list[Parts]:
    """Drops text that is not about points.

    Where the shapes themselves are text, only a file named like a note is dropped: any other may be a
    damaged shape, which the user must hear about.
    """
    counts = collections.Counter(_suffix(parts[-1]) for parts in files if not _NOTE_NAME.match(parts[-1]))
    usual = max(counts, key=lambda suffix: (counts[suffix], suffix not in _PROSE_SUFFIXES), default=None)

    def is_note(parts: Parts) -> bool:
        suffix = _suffix(parts[-1])
        if suffix not in _PROSE_SUFFIXES or (suffix == usual and not _NOTE_NAME.match(parts[-1])):
            return False
        try:
            with root.joinpath(*parts).open("rb") as file:
                return not _ROW_OF_NUMBERS.search(file.read(4096))
        except OSError:
            return False  # Reading it as a shape will name the cause.

    return [parts for parts in files if not is_note(parts)]


def _places(root: Path, files: Sequence[Parts]) -> dict[str, tuple[str | None, str]]:
    """The split and class of each file that has a class. Folders further down only group files."""
    top = {parts[0] for parts in files}
    # A folder named "train" may well be a class, among cars and buses.
    outer_splits = {parts[0] for parts in files if split_of(parts[0]) and len(parts) > 2 and not split_of(parts[1])}
    if len(outer_splits) == 1 and not all(map(split_of, top)):
        raise InputError(
            f"{root / min(outer_splits)} could be a split or a class, since "
            f"{min(name for name in top if not split_of(name))!r} lies beside it. Rename or move one of them"
        )
    split_first = bool(outer_splits) or all(map(split_of, top))

    places: dict[str, tuple[str | None, str]] = {}
    for parts in files:
        file, folders = "/".join(parts), parts[:-1]
        if split_first and not split_of(folders[0]):
            continue
        if any(map(split_of, folders[2:])):
            raise InputError(f"{root / file} lies too deep for its split. Pass the folder of one data set")
        if not split_first:
            places[file] = (split_of(folders[1]) if len(folders) > 1 else None, folders[0])
        elif len(folders) > 1:
            places[file] = (split_of(folders[0]), folders[1])
    return places
