"""The releases of ShapeNetPart (Yi et al. 2016)."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf import io
from pointnet2_tf.data.labelled import Key
from pointnet2_tf.data.layout import Entry, Layout, read_lines
from pointnet2_tf.errors import InputError

# Name, WordNet synset and number of parts.
CATEGORIES = (
    ("Airplane", "02691156", 4),
    ("Bag", "02773838", 2),
    ("Cap", "02954340", 2),
    ("Car", "02958343", 4),
    ("Chair", "03001627", 4),
    ("Earphone", "03261776", 3),
    ("Guitar", "03467517", 3),
    ("Knife", "03624134", 2),
    ("Lamp", "03636649", 4),
    ("Laptop", "03642806", 2),
    ("Motorbike", "03790512", 6),
    ("Mug", "03797390", 2),
    ("Pistol", "03948459", 3),
    ("Rocket", "04099429", 3),
    ("Skateboard", "04225987", 3),
    ("Table", "04379243", 3),
)
CATEGORY_NAMES = tuple(name for name, _, _ in CATEGORIES)
_PARTS = [(category, part) for category, (_, _, count) in enumerate(CATEGORIES) for part in range(count)]
PART_NAMES = tuple(f"{CATEGORY_NAMES[category]} part {part + 1}" for category, part in _PARTS)

PLAIN, WITH_NORMALS, SHARDS = "ShapeNetPart", "ShapeNetPart with normals", "ShapeNetPart in HDF5"
_MARKER = "synsetoffset2category.txt"


def part_keys(kind: str) -> list[Key] | None:
    """The 50 parts as the files of a release label them, or None if `kind` is no release."""
    if kind == PLAIN:
        return [(category, part + 1) for category, part in _PARTS]
    if kind in (WITH_NORMALS, SHARDS):
        return [(category, number) for number, (category, _) in enumerate(_PARTS)]
    return None


def text_layout(source: Path) -> Layout | None:
    """Either text release, in `source` or in the one folder there."""
    markers = [*source.glob(_MARKER)] or [*source.glob(f"*/{_MARKER}")]
    if not markers:
        return None
    if len(markers) > 1:
        raise InputError(f"{source} holds several data sets. Pass one, such as {min(markers).parent}")
    root = markers[0].parent
    plain = any(root.glob("*/points_label"))
    listed = {
        split: [_entry(listing, shape, plain) for shape in _read_listing(listing)]
        for split in ("train", "val", "test")
        if (listing := root / "train_test_split" / f"shuffled_{split}_file_list.json").exists()
    }
    if not listed:
        raise InputError(f"{root / 'train_test_split'} lacks the lists of ShapeNetPart's splits")
    entries = {split: [entry for entry in found if (root / entry.file).exists()] for split, found in listed.items()}
    absent = sum(map(len, listed.values())) - sum(map(len, entries.values()))
    return Layout(
        root,
        PLAIN if plain else WITH_NORMALS,
        CATEGORY_NAMES,
        entries,
        up_axis="y",
        columns=("x", "y", "z") if plain else ("x", "y", "z", "nx", "ny", "nz", "label"),
        remarks=(f"it lacks {absent:,} of the shapes that it lists",) if absent else (),
    )


def recognised_shards(layout: Layout) -> Layout:
    """Gives the HDF5 release that came with PointNet its categories. Other shards stay as they are."""
    listing = layout.root / "all_object_categories.txt"
    numbers = [str(number) for number in range(len(CATEGORIES))]
    if not listing.exists() or not set(layout.class_names) <= set(numbers):
        return layout
    if tuple(line.split()[0] for line in read_lines(listing)) != CATEGORY_NAMES:
        return layout
    entries = {
        split: [entry._replace(label=int(layout.class_names[entry.label])) for entry in found]
        for split, found in layout.entries.items()
    }
    return dataclasses.replace(
        layout, kind=SHARDS, class_names=CATEGORY_NAMES, entries=entries, up_axis="y", remarks=()
    )


def read_points_and_labels(files: Sequence[Path], columns: Sequence[str] | None) -> io.Cloud:
    """A `.pts` file with its `.seg`."""
    cloud = io.read(files[0], columns=columns)
    try:
        labels = np.array(read_lines(files[1]), np.int64)
    except (ValueError, OverflowError):
        raise InputError(f"{files[1]} must hold one whole number to a line") from None
    if len(labels) != len(cloud):
        raise InputError(f"{files[1]} has {len(labels):,} labels for {len(cloud):,} points")
    return dataclasses.replace(cloud, labels=labels)


def _read_listing(path: Path) -> list[str]:
    try:
        shapes = json.loads("".join(read_lines(path)))
    except json.JSONDecodeError:
        shapes = None
    if not isinstance(shapes, list):
        raise InputError(f"{path} must hold a JSON list of shapes")
    return sorted(map(str, shapes))


def _entry(listing: Path, shape: str, plain: bool) -> Entry:
    folder, _, name = shape.rpartition("/")
    synset = folder.rpartition("/")[2]
    category = next((number for number, known in enumerate(CATEGORIES) if known[1] == synset), None)
    if category is None:
        raise InputError(f"{listing} lists {shape!r}, which is in none of ShapeNetPart's 16 categories")
    if not plain:
        return Entry(f"{synset}/{name}.txt", category)
    points = f"{synset}/points/{name}.pts"
    return Entry(points, category, pieces=(points, f"{synset}/points_label/{name}.seg"))
