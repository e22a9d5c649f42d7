"""Figure 8: the local shapes that most excite the first level's neurons."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from pointnet2_tf.errors import InputError
from pointnet2_tf.experiments.output import write_figure
from pointnet2_tf.experiments.rendering import view_matrix
from pointnet2_tf.experiments.subject import Subject
from pointnet2_tf.geometry.axes import turn
from pointnet2_tf.ops import arguments

_EXAMPLES = 100
_CELLS = 13  # Odd, so that a plane through the centre lies in one layer of cells.
_KEPT_VOTES = 0.35
_COLUMNS = 5
_ELEVATION, _AZIMUTH = 22, -55


def find(subject: Subject, neurons: int = 20, seed: int = 0) -> dict[int, np.ndarray]:
    """For each of `neurons` random neurons, its pattern: cells `(n,3)` of a ball whose radius is 1.

    The 100 neighbourhoods that excite a neuron most vote in a grid. The cells with the most votes are kept.
    """
    network = subject.model.network
    if not network.levels or network.dimensions != 3 or not network.levels[0].use_xyz:
        raise InputError(f"{subject.name} has no level that looks at local 3-D shape, so it has no patterns")
    level = network.levels[0]
    arguments.count("neurons", neurons, level.width)
    chosen = np.sort(np.random.default_rng(seed).choice(level.width, neurons, replace=False))
    # As few as possible from each shape, or one large table top would supply them all.
    per_shape = math.ceil(_EXAMPLES / len(subject.clouds))

    clouds, candidates = [], []
    for inputs in subject.network_inputs("Searching"):
        points, lengths = inputs["points"], inputs["lengths"]
        features = points[..., 3:] if network.input_width > 3 else None
        centers, responses = level(points[..., :3], features, lengths=lengths, training=False)
        responses = tf.transpose(tf.gather(responses, chosen, axis=2), [0, 2, 1])
        strongest, places = tf.math.top_k(responses, min(per_shape, responses.shape[2]))
        candidates.append((strongest.numpy(), tf.gather(centers, places, batch_dims=1).numpy()))
        clouds += [cloud[:length, :3] for cloud, length in zip(points.numpy(), lengths.numpy(), strict=True)]

    taken = [of_shape.shape[1] for strongest, _ in candidates for of_shape in strongest]
    owner_of = np.repeat(np.arange(len(clouds)), taken)
    branch_ends = np.cumsum([branch.widths[-1] for branch in level.branches])
    patterns = {}
    for column, neuron in enumerate(chosen.tolist()):
        responses = np.concatenate([strongest[:, column].ravel() for strongest, _ in candidates])
        centers = np.concatenate([places[:, column].reshape(-1, 3) for _, places in candidates])
        best = np.argsort(-responses)[: min(_EXAMPLES, np.count_nonzero(responses > 0))]
        branch = int(np.searchsorted(branch_ends, neuron, "right"))
        patterns[neuron] = _vote([_ball(level, branch, clouds[owner_of[i]] - centers[i]) for i in best])
    return patterns


def _ball(level: Any, branch: int, offsets: np.ndarray) -> np.ndarray:
    """The neighbours in units of the radius, without the centre, which would always win the vote."""
    distances = np.linalg.norm(offsets, axis=1)
    radius = np.sort(distances)[: level.nsamples[branch]][-1] if level.knn else level.radii[branch]
    return offsets[(distances > 0) & (distances <= radius)] / (radius or 1)


def _vote(balls: list[np.ndarray]) -> np.ndarray:
    votes = np.zeros((_CELLS,) * 3)
    for ball in balls:
        votes += np.histogramdd(ball, _CELLS, [(-1, 1)] * 3)[0] > 0
    ranked = np.sort(votes, axis=None)[::-1]
    least = ranked[np.searchsorted(ranked.cumsum(), _KEPT_VOTES * ranked.sum())]
    return (np.argwhere(votes >= max(least, 1)) + 0.5) * 2 / _CELLS - 1


def draw(patterns: dict[int, np.ndarray], subject: Subject, path: Path) -> None:

    columns = min(_COLUMNS, len(patterns))
    rows = math.ceil(len(patterns) / columns)
    figure = Figure((max(2.2 * columns, 6), 2.2 * rows + 0.5), 110, layout="constrained")
    view = view_matrix(_ELEVATION, _AZIMUTH)
    corners = np.array([*itertools.product((-1, 1), repeat=3)])
    edges = [pair for pair in itertools.combinations(corners, 2) if np.count_nonzero(pair[0] != pair[1]) == 1]
    for place, (neuron, cells) in enumerate(patterns.items(), 1):
        axes = figure.add_subplot(rows, columns, place, aspect="equal")
        axes.plot(*(np.array(edges) @ view[:2].T).T, color="0.85", linewidth=0.8, zorder=0)
        seen = turn(cells, subject.model.metadata.up_axis, "z") @ view.T
        across, up, nearness = seen[np.argsort(seen[:, 2])].T
        axes.scatter(across, up, 22, nearness, cmap="turbo", vmin=-1, vmax=1, edgecolors="k", linewidths=0.2)
        axes.set_title(f"neuron {neuron}{'' if len(cells) else ', silent'}", fontsize=9)
        axes.set_axis_off()
    figure.suptitle(f"First level of {subject.name}: red is near, blue is far", parse_math=False)
    write_figure(figure, path)
