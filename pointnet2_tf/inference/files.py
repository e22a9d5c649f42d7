"""Applies a trained model to the user's files."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pointnet2_tf import io
from pointnet2_tf.data import digits, parts, reading, shapenet
from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.data.intrinsic import read_nonrigid_shapes
from pointnet2_tf.data.labels import match_name
from pointnet2_tf.data.projection import Projection
from pointnet2_tf.errors import InputError
from pointnet2_tf.inference.predictor import Predictor
from pointnet2_tf.inference.scenes import label_scene
from pointnet2_tf.models import Metadata


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """What the files do not say themselves. `up_axis` is theirs, and by default the model's."""

    up_axis: str | None = None
    columns: Sequence[str] | None = None
    category: str | None = None


def classify_files(
    predictor: Predictor, paths: Sequence[Path], options: FileOptions
) -> Iterator[np.ndarray | InputError]:
    """For each file, in order: the probability of each class, or the reason why it cannot be read."""
    waiting: collections.deque[InputError | None] = collections.deque()

    def readable() -> Iterator[np.ndarray]:
        for outcome in _read_shapes(predictor.model.metadata, paths, options):
            waiting.append(outcome if isinstance(outcome, InputError) else None)
            if not isinstance(outcome, InputError):
                yield outcome

    for probabilities in predictor.probabilities(readable()):
        while error := waiting.popleft():
            yield error
        yield probabilities
    yield from filter(None, waiting)


def segment_file(predictor: Predictor, source: Path, destination: Path, options: FileOptions) -> np.ndarray:
    """Writes a copy of `source` with a label for every point, and returns the classes `(N,)`.

    A mesh is labelled at its vertices.
    """
    metadata = predictor.model.metadata
    io.check_label_destination(source, destination)
    points, rows = _points_to_label(metadata, source, options)
    finite = np.isfinite(points).all(axis=1)
    points = reading.finite_rows(points, source)
    classes = np.full(len(finite), -1, np.int32)
    if metadata.task == "sem_seg":
        classes[finite] = label_scene(predictor, points)
    else:
        category = _category(metadata, source, options.category)
        classes[finite] = next(predictor.probabilities([points], [category])).argmax(axis=1)
    del points
    # A point with a NaN among its features has the class -1, and keeps its place with the label 0.
    io.write_labels(source, destination, np.array([*metadata.label_values, 0])[classes[rows]], columns=options.columns)
    return classes[rows]


def _read_shapes(metadata: Metadata, paths: Sequence[Path], options: FileOptions) -> Iterator[np.ndarray | InputError]:
    if metadata.digits:
        return (_read_digit(metadata, path) for path in paths)
    if metadata.nonrigid:
        projection = Projection.from_config(metadata.projection) if metadata.projection else None
        return read_nonrigid_shapes(paths, mode=metadata.nonrigid, num_point=metadata.num_point, projection=projection)
    return reading.read_shapes(
        paths,
        num_point=metadata.num_point,
        features=metadata.features,
        up_axis=options.up_axis or metadata.up_axis,
        target_up_axis=metadata.up_axis,
        columns=options.columns,
    )


def _read_digit(metadata: Metadata, path: Path) -> np.ndarray | InputError:
    try:
        points = digits.read_digit(path)
    except InputError as error:
        return error
    if metadata.padded_digits:
        return digits.pad_with_jitter(Clouds.from_arrays([points], [0]), metadata.num_point)[0]
    return points


def _points_to_label(metadata: Metadata, source: Path, options: FileOptions) -> tuple[np.ndarray, np.ndarray | slice]:
    """The model's input, and which of its rows answer for the file's points."""

    def upright(cloud: io.Cloud) -> np.ndarray:
        return reading.upright_points(cloud, metadata.features, options.up_axis or metadata.up_axis, metadata.up_axis)

    cloud = io.read(source, mesh_points=None, columns=options.columns)
    if cloud.faces is None or metadata.task == "sem_seg":
        return upright(cloud), slice(None)
    surface = io.read(source, mesh_points=parts.MESH_POINTS, columns=options.columns)
    return upright(surface), KDTree(surface.xyz).query(cloud.xyz)[1]


def _category(metadata: Metadata, source: Path, given: str | None) -> int:
    """By name, or else from the folders that the file is in."""
    known = metadata.category_names
    if len(known) < 2 and given is None:
        return 0
    synsets = {synset: name for name, synset, _ in shapenet.CATEGORIES}
    for name in [given] if given else [folder.name for folder in source.resolve().parents[:2]]:
        if match := match_name(name, known) or match_name(synsets.get(name, name), known):
            return known.index(match)
    raise InputError(f"{source}: name its category with --category, one of {', '.join(known)}")
