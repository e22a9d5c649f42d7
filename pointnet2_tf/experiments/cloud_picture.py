"""A picture of a cloud, a mesh or a labelled result. It needs neither TensorFlow nor a display."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pointnet2_tf import io
from pointnet2_tf.data.scenes import ASPRS_NAMES
from pointnet2_tf.errors import InputError
from pointnet2_tf.experiments.output import add_legend, write_figure
from pointnet2_tf.experiments.rendering import point_spacing, rasterize, view_matrix
from pointnet2_tf.geometry.axes import axis_index, turn
from pointnet2_tf.io.names import canonical

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")

_MESH_POINTS, _SURVEYED_POINTS = 1_000_000, 200_000
_DPI = 110
# Elevation and azimuth, in degrees.
_ABOVE, _FRONT = ("from above", (90, -90)), ("from the front", (0, -90))
_SCENE_VIEWS, _SCENE_PIXELS = dict([_ABOVE, ("oblique", (35, -60))]), 900
_SHAPE_VIEWS, _SHAPE_PIXELS = dict([("oblique", (22, -55)), _FRONT, _ABOVE]), 560
_MOST_LISTED_LABELS, _LEGEND_COLUMNS = 40, 4

_TAB20 = np.array(matplotlib.colormaps["tab20"](range(20)))[:, :3]
_PALETTE = np.vstack([_TAB20[::2], _TAB20[1::2], matplotlib.colormaps["tab20b"](range(20))[:, :3]])

#: From the indices of points to their colours `(n,3)`. Only the points that show are ever coloured.
Painter = Callable[[np.ndarray], np.ndarray]


def draw_file(
    source: Path,
    destination: Path,
    color: str | None = None,
    up_axis: str = "z",
    names: Mapping[int, str] | None = None,
    columns: Sequence[str] | None = None,
) -> None:
    """Draws a file that `io.read` takes. A flat scene gets two views, and a shape three.

    Args:
        color: "label", "color", "height" or an attribute. By default, the first of those that varies.
        names: of the labels. By default those of a LAS file's classification are the standard ones.

    >>> draw_file(Path("tile_labelled.laz"), Path("tile.png"))
    """
    if destination.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must end in one of {' '.join(SUFFIXES)}. Received: {destination}")
    cloud = io.read(source, mesh_points=None, columns=columns)
    title = f"{source.name}: {len(cloud):,} points"
    triangles = 0 if cloud.faces is None else len(cloud.faces)
    if triangles:
        title = f"{source.name}: {len(cloud):,} vertices, {triangles:,} triangles"
        cloud = io.read(source, mesh_points=_MESH_POINTS)
    if names is None and source.suffix.lower() in (".las", ".laz") and "classification" not in cloud.attributes:
        names = dict(enumerate(ASPRS_NAMES))
    write_figure(cloud_figure(cloud, title, color, up_axis, names or {}, triangles > 0), destination)


def cloud_figure(
    cloud: io.Cloud, title: str, color: str | None, up_axis: str, names: Mapping[int, str], is_mesh: bool
) -> Figure:
    """With `is_mesh`, the points are dense samples of a surface, and are lit by their normals."""
    if not is_mesh and (strays := _strays(cloud.xyz)).any():
        title += f", of which {strays.sum():,} far from the rest {'is' if strays.sum() == 1 else 'are'} not drawn"
        cloud = _without(cloud, strays)
    sides = np.array([np.ptp(column) for column in cloud.xyz.T])
    flat = sides[axis_index(up_axis)] < 0.5 * sides.max()
    views, pixels = (_SCENE_VIEWS, _SCENE_PIXELS) if flat else (_SHAPE_VIEWS, _SHAPE_PIXELS)
    pixel = (sides.max() or 1) / pixels
    radius = point_spacing(cloud.xyz) * (1.8 if is_mesh else 0.75)
    if is_mesh or len(cloud) < pixels**2 / 8:  # In a denser cloud, larger points would hide the ground.
        radius = max(radius, 1.5 * pixel)
    # In the file's own axes, so that the ticks give its coordinates.
    matrices = [view_matrix(*angles) @ turn(np.eye(3), up_axis, "z").T for angles in views.values()]
    rasters = [rasterize(cloud.xyz, matrix, pixel, radius) for matrix in matrices]

    heights, widths = np.array([raster.points.shape for raster in rasters]).T
    size = max(widths.sum() / _DPI + len(views), 9), max(heights.max() / _DPI, 2.5) + 1.6
    figure = Figure(size, _DPI, layout="constrained")
    panels = figure.subplots(1, len(views), width_ratios=widths)
    paint = _painter(cloud, color, up_axis, names, figure)
    for axes, name, matrix, raster in zip(panels, views, matrices, rasters, strict=True):
        image, shown = np.ones((*raster.points.shape, 3)), raster.points >= 0
        indices, light = raster.points[shown], raster.light[shown]
        if is_mesh:
            lamp = np.array([-0.3, 0.5, 0.81]) @ matrix
            light = np.sqrt(light) * (0.5 + 0.5 * abs(cloud.attributes["normal"][indices] @ lamp))
        image[shown] = np.clip(paint(indices) * light[:, None], 0, 1)
        _show(axes, image, matrix, raster.extent)
        axes.set_title(name, fontsize=10)
    figure.suptitle(title, parse_math=False)
    return figure


def _strays(xyz: np.ndarray) -> np.ndarray:
    """A single return from the sky, or a zero among map coordinates, would shrink all else to a dot."""
    low, high = np.quantile(_survey(xyz), [0.002, 0.998], axis=0, method="nearest")
    margin = (high - low).max() or np.inf
    return ((xyz < low - margin) | (xyz > high + margin)).any(axis=1)


def _without(cloud: io.Cloud, dropped: np.ndarray) -> io.Cloud:
    return dataclasses.replace(
        cloud,
        xyz=cloud.xyz[~dropped],
        attributes={name: values[~dropped] for name, values in cloud.attributes.items()},
        labels=None if cloud.labels is None else cloud.labels[~dropped],
    )


def _survey(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // _SURVEYED_POINTS)]


def _show(axes: Any, image: np.ndarray, view: np.ndarray, extent: Sequence[float]) -> None:
    columns = abs(view[:2]).argmax(axis=1)
    signs = view[[0, 1], columns]
    if not np.allclose(abs(signs), 1):
        axes.imshow(image)
        axes.set_axis_off()
        return
    axes.imshow(image, extent=np.repeat(signs, 2) * extent)
    axes.set(xlabel="xyz"[columns[0]], ylabel="xyz"[columns[1]])
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(labelsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(min(image.shape[1] // 90 + 1, 8), min_n_ticks=1, steps=[1, 2, 5, 10]))


def _painter(cloud: io.Cloud, color: str | None, up_axis: str, names: Mapping[int, str], figure: Figure) -> Painter:
    """Also gives `figure` its legend or colour bar."""
    fields = {"height": cloud.xyz[:, axis_index(up_axis)], **cloud.attributes}
    if cloud.labels is not None:
        fields["label"] = cloud.labels
    if color is None:
        varied = (name for name in ("label", "color") if name in fields and (fields[name] != fields[name][0]).any())
        color = next(varied, "height")
    name = color if color in fields else canonical(color)
    name = "label" if name in ("class", "classification") and name not in fields else name
    if name not in fields:
        raise InputError(f"{cloud.source}: has no `{color}` to colour by, only {', '.join(fields)}")
    values = fields[name]
    if name == "label":
        return _label_painter(values, names, figure)
    if name in ("color", "normal"):
        return lambda indices: np.nan_to_num(values[indices] if name == "color" else values[indices] / 2 + 0.5)
    if values.ndim > 1:
        raise InputError(f"{cloud.source}: `{color}` has several values for each point, so it gives no colour")

    surveyed = _survey(values).astype(np.float64)
    surveyed = surveyed[np.isfinite(surveyed)]
    scale = ScalarMappable(Normalize(*np.quantile(surveyed, [0.005, 0.995]) if surveyed.size else ()), "viridis")
    bar = figure.colorbar(scale, ax=figure.axes, shrink=0.6, pad=0.01)
    if name == "height" and up_axis.startswith("-"):
        scale.set_cmap("viridis_r")
        bar.ax.invert_yaxis()
    bar.set_label(up_axis[-1] if name == "height" else name, parse_math=False)
    return lambda indices: scale.to_rgba(values[indices])[:, :3]


def _label_painter(labels: np.ndarray, names: Mapping[int, str], figure: Figure) -> Painter:
    values, counts = np.unique(labels, return_counts=True)
    # Where it can, a label keeps its colour from file to file, so that a result and its truth compare.
    slots = values % len(_PALETTE)
    colors = _PALETTE[slots if len(set(slots)) == len(slots) else np.arange(len(values)) % len(_PALETTE)]
    listed = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LISTED_LABELS])
    entries = [
        " ".join(filter(None, [str(values[i]), names.get(values[i]), f"({counts[i] / len(labels):.1%})"]))
        for i in listed
    ]
    add_legend(
        figure,
        [Patch(color=colors[i]) for i in listed],
        entries,
        title=f"the commonest of {len(values):,} labels" if len(listed) < len(values) else None,
        loc="outside lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
    )
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(listed) // _LEGEND_COLUMNS))
    return lambda indices: colors[np.searchsorted(values, labels[indices])]
