"""What a file or a data set holds, and how a network's balls fit it."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointnet2_tf import io, models
from pointnet2_tf.data import digits, folders, shards
from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.data.examples import Blocks, Examples, Shapes
from pointnet2_tf.data.indoor import PICKLE_SUFFIX
from pointnet2_tf.data.reading import CLOUD_SURPLUS, MESH_SURPLUS
from pointnet2_tf.errors import InputError
from pointnet2_tf.evaluation.neighbours import Scale, count_neighbours
from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.geometry.blocks import PAPER_BLOCK_SIZE, suggest_block_size
from pointnet2_tf.models import Normalization, TrainedModel
from pointnet2_tf.models.architectures import Architecture
from pointnet2_tf.training import preparation
from pointnet2_tf.training.plan import make_plan
from pointnet2_tf.training.recipes import RECIPES
from pointnet2_tf.training.settings import Settings

_EXAMPLES, _MEASURED_CLOUDS = 32, 200
_SCENE_SUFFIXES = {".las", ".laz", ".bin", PICKLE_SUFFIX}
_LEAST_SCENE_POINTS = 100_000


@dataclasses.dataclass(frozen=True)
class Report:
    """What `inspect` found. Radii are in the units of `train --radii`.

    Attributes:
        points: the least, median and most in a cloud, with a `remark` on what was counted.
        extent: along each axis; of a data set, the median.
        labels: the number of shapes, or else of points, in each class.
        examples: how many shapes or blocks the `scales` were counted on.
    """

    clouds: int
    points: tuple[int, int, int]
    remark: str
    extent: list[float]
    features: list[str]
    labels: dict[str, int]
    task: str
    model: str
    num_point: int
    block_size: float | None
    examples: int
    scales: list[Scale]
    suggested_radii: list[float]


class _Setup(NamedTuple):
    settings: Any
    examples: Examples
    normalization: Normalization
    architecture: Architecture


def inspect(data: str, task: str | None = None, **flags: Any) -> Report:
    """Reads a file or a data set as training would. `flags` are those of `Settings`.

    With `model_path`, the network, the scale and the blocks are that trained model's.

    >>> radii = inspect("tile.laz", model="msg").suggested_radii

    """
    path = Path(data).expanduser()
    if not path.exists() and data not in ("modelnet40", "mnist"):
        raise InputError(f"{path} does not exist")
    trained = models.load(flags["model_path"]) if flags.get("model_path") else None
    if trained:
        if task not in (None, trained.metadata.task):
            raise InputError(f"--task is {task}, but the model is for {trained.metadata.task}")
        task = trained.metadata.task
        flags = {"block_size": trained.metadata.block_size} | flags
    if path.is_file() and path.suffix.lower() not in (*shards.SUFFIXES, PICKLE_SUFFIX) and not digits.is_digits(path):
        cloud = io.read(path, mesh_points=None, columns=flags.get("columns"))
        large = cloud.faces is None and len(cloud) >= _LEAST_SCENE_POINTS
        settings = Settings(task or ("sem_seg" if large else _likely_task(path)), data, **flags)
        contents, setup = _file_contents(cloud), _file_setup(cloud, settings, trained)
    else:
        contents, setup = _read_data_set(Settings(task or _likely_task(path), data, **flags))

    settings, random = setup.settings, np.random.default_rng(0)
    count = _EXAMPLES if settings.block_size else min(_EXAMPLES, contents["clouds"])
    drawn = [setup.examples.draw(random, 0, position).points for position in range(count)]
    clouds = [
        setup.normalization.apply(points[None]).numpy()[0, :, : setup.normalization.dimensions] for points in drawn
    ]
    unit = settings.block_size / PAPER_BLOCK_SIZE if settings.block_size else 1.0
    scales, suggested = count_neighbours(clouds, setup.architecture, unit)
    return Report(
        **contents,
        **{name: getattr(settings, name) for name in ("task", "num_point", "block_size")},
        model=setup.architecture.get("name", "network"),
        examples=count,
        scales=scales,
        suggested_radii=suggested,
    )


def _likely_task(path: Path) -> str:
    if not path.is_dir():
        return "sem_seg" if path.suffix.lower() in _SCENE_SUFFIXES else "cls"
    files = [Path(*parts) for parts in folders.walk(path, [PICKLE_SUFFIX])]
    in_classes = any({name.lower() for name in file.parent.parts} - {"train", "val", "test"} for file in files)
    return "sem_seg" if not in_classes and any(file.suffix.lower() in _SCENE_SUFFIXES for file in files) else "cls"


def _file_contents(cloud: io.Cloud) -> dict[str, Any]:
    values, counts = np.unique([] if cloud.labels is None else cloud.labels, return_counts=True)
    remarks = [] if cloud.faces is None else [f"the vertices of {len(cloud.faces):,} triangles"]
    if cloud.rows is not None:
        remarks.append("rows with a NaN are left out")
    return {
        "clouds": 1,
        "points": (len(cloud),) * 3,
        "remark": "; ".join(remarks),
        "extent": np.ptp(cloud.xyz, axis=0).tolist(),
        "features": list(cloud.attributes),
        "labels": dict(zip(map(str, values), counts.tolist(), strict=True)),
    }


def _file_setup(cloud: io.Cloud, settings: Settings, trained: TrainedModel | None) -> _Setup:
    """A lone file may have no labels, so it has no training plan."""
    before = trained.metadata if trained else None
    if settings.nonrigid or (before and (before.nonrigid or before.digits)):
        raise InputError(f"For digits and non-rigid shapes, name the whole data set. Received: {cloud.source}")
    cloud.columns(settings.features or ())  # Names any that it lacks.
    num_point = settings.num_point or (before or RECIPES[settings.recipe][settings.task]).num_point
    xyz, block_size = cloud.xyz, settings.block_size
    if cloud.faces is not None and settings.task != "sem_seg":
        xyz = io.read(cloud.source, mesh_points=num_point).xyz
    clouds = Clouds.from_rows(xyz, [len(xyz)], [0], [cloud.source])
    if settings.task == "sem_seg":
        up, paper = (
            axis_index(settings.up_axis or (before.up_axis if before else "z")),
            settings.recipe == "paper",
        )
        block_size = block_size or (PAPER_BLOCK_SIZE if paper else suggest_block_size([xyz], num_point, up))
        examples: Examples = Blocks(clouds, num_point, block_size, up, paper)
        scale: float | None = block_size / PAPER_BLOCK_SIZE
    else:
        examples, scale = Shapes(clouds, num_point), before.normalization.scale if before else None
    settings = dataclasses.replace(settings, num_point=num_point, block_size=block_size, model=settings.model or "ssg")
    architecture = trained.network.architecture if trained else preparation.architecture(settings, shrinking=1)
    return _Setup(settings, examples, Normalization(scale=scale), architecture)


def _read_data_set(settings: Settings) -> tuple[dict[str, Any], _Setup]:
    plan = make_plan(settings)
    clouds, normalization = plan.dataset.train, plan.metadata.normalization
    measured = clouds.select(np.arange(len(clouds))[:: -(-len(clouds) // _MEASURED_CLOUDS)])
    extents = [np.ptp(cloud[:, : normalization.dimensions], axis=0) for cloud in measured]
    counts = np.zeros(len(plan.dataset.class_names), np.int64)
    for index, label in enumerate(clouds.labels):
        labels = clouds.point_labels(index)
        counts += np.bincount([label] if labels is None else labels[labels >= 0], minlength=len(counts))
    capped = {surplus * plan.settings.num_point for surplus in (MESH_SURPLUS, CLOUD_SURPLUS)}
    contents = {
        "clouds": len(clouds),
        "points": tuple(np.quantile(clouds.sizes, [0, 0.5, 1], method="nearest").tolist()),
        "remark": "after any sampling" if clouds.sizes.max() in capped else "",
        "extent": np.median(extents, axis=0).tolist(),
        "features": list(plan.dataset.features),
        "labels": dict(zip(plan.dataset.class_names, counts.tolist(), strict=True)),
    }
    return contents, _Setup(plan.settings, plan.batch_maker.examples, normalization, plan.architecture)
