"""How many points the balls of a network hold, and which radii would suit the data."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from pointnet2_tf import ops
from pointnet2_tf.models.architectures import Architecture

#: With so few, the centre included, a ball tells nothing about the shape of a surface.
NEARLY_EMPTY = 3


@dataclasses.dataclass(frozen=True)
class Scale:
    """Quantiles of the points in one scale's balls, before `nsample` cuts them, and shares of the balls."""

    level: int
    searches: str
    radius: float
    nsample: int
    p10: int
    median: int
    p90: int
    full: float
    nearly_empty: float


def count_neighbours(
    clouds: Sequence[np.ndarray], architecture: Architecture, unit: float = 1.0
) -> tuple[list[Scale], list[float]]:
    """A row for each scale that uses balls, and a suggested radius for each such level.

    At the suggested radius, the median ball of the level's middle scale holds `nsample` points, or half of
    the cloud if that is fewer.

    Args:
        clouds: `(n,D)` each, as the network gets them: normalised, and in random order.
        unit: what to multiply radii by for the answer.
    """
    levels = architecture["levels"]
    if not levels:
        return [], []
    # Later levels take a prefix, since the first leaves its centroids in farthest-point order.
    sampled = [
        cloud[ops.farthest_point_sample(min(levels[0]["npoint"], len(cloud)), cloud[None])[0].numpy()]
        for cloud in clouds
    ]
    trees = {"points": [KDTree(cloud) for cloud in clouds]}
    below, scales, suggested = "points", [], []
    for number, level in enumerate(levels, 1):
        sampled = [centers[: level["npoint"]] for centers in sampled]
        if not level.get("knn"):
            balls = list(_balls(level, below))
            for searches, radius, nsample in balls:
                counts = np.concatenate(
                    [
                        tree.query_ball_point(centers, np.nextafter(radius, 0), return_length=True)
                        for tree, centers in zip(trees[searches], sampled, strict=True)
                    ]
                )
                p10, median, p90 = np.quantile(counts, [0.1, 0.5, 0.9], method="nearest").tolist()
                shares = float(np.mean(counts >= nsample)), float(np.mean(counts <= NEARLY_EMPTY))
                scales.append(Scale(number, searches, radius * unit, nsample, p10, median, p90, *shares))
            _, radius, nsample = balls[len(level.get("radii", ())) // 2]
            suggested.append(float(f"{(_filling_radius(trees[below], sampled, nsample) or radius) * unit:.3g}"))
        below = f"level {number}"
        trees[below] = [KDTree(centers) for centers in sampled]
    return scales, suggested


def _balls(level: Architecture, below: str) -> Iterator[tuple[str, float, int]]:
    if "radii" in level:
        yield from ((below, *scale) for scale in zip(level["radii"], level["nsamples"], strict=True))
    else:
        yield below, level["radius"], level["nsample"]
    if "raw_nsample" in level:
        yield "points", level["radius"], level["raw_nsample"]


def _filling_radius(trees: Sequence[KDTree], centers: Sequence[np.ndarray], nsample: int) -> float:
    # A ball ends just short of the first point that it leaves out.
    distances = [
        tree.query(queries, [min(nsample, tree.n // 2) + 1])[0] for tree, queries in zip(trees, centers, strict=True)
    ]
    return float(np.median(np.concatenate(distances)))
