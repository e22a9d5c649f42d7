"""The published layouts of indoor scenes: ScanNet (Dai et al. 2017) and S3DIS (Armeni et al. 2016)."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pointnet2_tf import io
from pointnet2_tf.data import cache, labelled
from pointnet2_tf.data.folders import Parts
from pointnet2_tf.data.layout import Entry, Layout, read_lines
from pointnet2_tf.data.loading import Options
from pointnet2_tf.data.pickles import read_array_lists
from pointnet2_tf.errors import InputError

PICKLE_SUFFIX = ".pickle"

# In the order of the pickles' labels 1 to 20, each with the NYU40 id that ScanNet v2 gives it.
_SCANNET_CLASSES = {
    **{"wall": 1, "floor": 2, "chair": 5, "table": 7, "desk": 14, "bed": 4, "bookshelf": 10, "sofa": 6},
    **{"sink": 34, "bathtub": 36, "toilet": 33, "curtain": 16, "counter": 12, "door": 8, "window": 9},
    **{"shower curtain": 28, "refrigerator": 24, "picture": 11, "cabinet": 3, "otherfurniture": 39},
}
_SCANNET_PICKLE = re.compile(r"scannet_(train|test)\.pickle")
_SCANNET_LABELS = "_vh_clean_2.labels.ply"
_S3DIS_CLASSES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
_S3DIS_LABELS = {name: number for number, name in enumerate(_S3DIS_CLASSES)} | {"stairs": 12}
_S3DIS_OBJECT = re.compile(r"([a-z]+)_\d+\.txt")


@dataclasses.dataclass(frozen=True)
class Release:
    """A layout of scenes, and what its makers say about it.

    Attributes:
        read_cloud: reads the files of one scene. None for the pickles, each of which holds many.
        classes: names by label value, if the release fixes them.
        ignored: the label values that are never trained on or scored.
        features: those that its files may have.
    """

    layout: Layout
    read_cloud: labelled.CloudReader | None
    classes: Mapping[int, str] | None = None
    ignored: Sequence[int] = ()
    features: tuple[str, ...] = ()


def find_release(root: Path, files: Sequence[Parts]) -> Release | None:
    return _scannet_pickles(root, files) or _scannet_v2(root, files) or _s3dis(root, files)


def read_pickled(root: Path, entries: list[Entry], options: Options) -> Iterator[np.ndarray]:
    for file, group in itertools.groupby(entries, lambda entry: entry.file):
        scenes = _pickled_scenes(root / file)
        for row in (entry.row for entry in group if entry.row is not None):
            name = f"{root / file}:{row}"
            try:
                cloud = io.Cloud(scenes[row][0], labels=scenes[row][1], source=name)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            yield labelled.labelled_rows(cloud, options)


def place_of(name: str) -> str:
    """The place that a scene shows. ScanNet has several scans of many rooms, which must share a split."""
    return re.sub(rf".*(scene\d+)_\d+{re.escape(_SCANNET_LABELS)}", r"\1", name)


def _layout(root: Path, kind: str, found: Sequence[tuple[str, Entry]], *remarks: str) -> Layout:
    entries: dict[str, list[Entry]] = {}
    for split, entry in found:
        entries.setdefault(split, []).append(entry)
    return Layout(root, kind, (), entries, up_axis="z", remarks=remarks)


def _pickled_scenes(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    points, labels = read_array_lists(path, 2)
    if len(points) != len(labels):
        raise InputError(f"{path} holds {len(points):,} scenes, but labels for {len(labels):,}")
    return [scene for scene in zip(points, labels, strict=True) if scene[0].size]


def _count_scenes(path: Path) -> int:
    return len(_pickled_scenes(path))


def _scannet_pickles(root: Path, files: Sequence[Parts]) -> Release | None:
    splits = {"/".join(parts): match[1] for parts in files if (match := _SCANNET_PICKLE.fullmatch(parts[-1]))}
    if not splits:
        return None
    found = []
    for file, content in cache.file_digests(root, list(splits)).items():
        count = cache.remembered(root, file, content, functools.partial(_count_scenes, root / file))
        found += [(splits[file], Entry(file, 0, row)) for row in range(count)]
    return Release(_layout(root, "the ScanNet pickles", found), None, dict(enumerate(_SCANNET_CLASSES, 1)), [0])


def _scannet_v2(root: Path, files: Sequence[Parts]) -> Release | None:
    present = set(map("/".join, files))
    scans = sorted(file for file in present if file.endswith(_SCANNET_LABELS))
    if not scans:
        return None
    # Its test scans have no public labels, so everyone scores on the validation list.
    listed = {
        scan: split
        for word, split in (("train", "train"), ("val", "test"))
        for folder in [
            root / ".." if root.resolve().name == "scans" else root,
            *_folders_of_lists(root, files),
        ]
        if (listing := folder / f"scannetv2_{word}.txt").exists()
        for scan in read_lines(listing)
    }
    found = []
    for file in scans:
        mesh = file.replace(".labels.ply", ".ply")
        split = listed.get(Path(file).name.removesuffix(_SCANNET_LABELS)) if listed else "train"
        if split:
            found.append((split, Entry(file, 0, pieces=(file, mesh) if mesh in present else ())))
    remarks = [f"ignored {len(scans) - len(found):,} unlisted scans"] if len(found) < len(scans) else []
    if listed and len(found) < len(listed):
        remarks.append(f"it lacks {len(listed) - len(found):,} of the scans that it lists")
    classes = {value: name for name, value in _SCANNET_CLASSES.items()}
    ignored = [value for value in range(41) if value not in classes]
    return Release(_layout(root, "ScanNet v2", found, *remarks), _read_scan, classes, ignored, ("color",))


def _folders_of_lists(root: Path, files: Sequence[Parts]) -> list[Path]:
    return [root.joinpath(*parts[:-1]) for parts in files if parts[-1].startswith("scannetv2_")]


def _read_scan(files: Sequence[Path], columns: Sequence[str] | None) -> io.Cloud:
    # The labelled mesh is painted by class. Its colours would hand a model the answers.
    scan = labelled.read_labelled(files, columns)
    assert scan.labels is not None
    labels = np.where(scan.labels > 40, 0, scan.labels)  # A few scans have ids that NYU40 lacks.
    mesh_path = str(files[0]).replace(".labels.ply", ".ply")
    if len(files) == 1:
        return io.Cloud(scan.xyz, labels=labels, source=f"{files[0]} (without {Path(mesh_path).name})")
    mesh = io.read(mesh_path, mesh_points=None)
    if len(mesh) != len(scan):
        raise InputError(f"{mesh_path} has {len(mesh):,} vertices, but {files[0].name} has {len(scan):,}")
    return dataclasses.replace(mesh, labels=labels)


def _s3dis(root: Path, files: Sequence[Parts]) -> Release | None:
    rooms: dict[Parts, list[str]] = {}
    for parts in files:
        if parts[-2:-1] == ("Annotations",) and _S3DIS_OBJECT.fullmatch(parts[-1]):
            rooms.setdefault(parts[:-2], []).append("/".join(parts))
    if not rooms:
        return None
    above = root.resolve().parts
    found = [
        (
            "test" if (*above, *room)[-2] == "Area_5" else "train",
            Entry("/".join(room) or ".", 0, pieces=tuple(objects)),
        )
        for room, objects in rooms.items()
    ]
    return Release(_layout(root, "S3DIS", found), _read_room, dict(enumerate(_S3DIS_CLASSES)), (), ("color",))


def _read_room(files: Sequence[Path], columns: Sequence[str] | None) -> io.Cloud:
    objects, labels = [], []
    for file in files:
        name = file.name.rpartition("_")[0]
        if name not in _S3DIS_LABELS:
            raise InputError(f"{file}: {name!r} is none of the classes of S3DIS: {', '.join(_S3DIS_LABELS)}")
        # Under other names they stay unscaled: `read` would take a black object's 1 for white.
        cloud = io.read(file, columns=["x", "y", "z", "byte1", "byte2", "byte3"])
        objects.append(cloud.columns(list(cloud.attributes)))
        labels.append(np.full(len(cloud), _S3DIS_LABELS[name]))
    points = np.concatenate(objects)
    colors = points[:, 3:].astype(np.float32) / 255
    return io.Cloud(points[:, :3], {"color": colors}, np.concatenate(labels), source=str(files[0].parents[1]))
