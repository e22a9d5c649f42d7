"""Table 5: the single-scale classifier, trained with nearest neighbours and with balls."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pointnet2_tf.errors import InputError
from pointnet2_tf.experiments.output import Row
from pointnet2_tf.training import Settings, train


def measure(
    settings: Settings, folder: Path, ks: Sequence[int] = (16, 64), radii: Sequence[float] = (0.1, 0.2)
) -> list[Row]:
    """Trains a run inside `folder` for each of `ks` and `radii`. Calling it again continues them.

    A k holds at both levels. A radius is the first level's, and the second has twice that.
    """
    variants = {f"knn_{k}": dataclasses.replace(settings, knn=k) for k in ks}
    variants |= {f"radius_{r:g}": dataclasses.replace(settings, radii=(r, 2 * r)) for r in radii}
    if not variants:
        raise InputError("There is nothing to train: give --k or --radius a value")
    rows = []
    for name, variant in variants.items():
        scores = train(dataclasses.replace(variant, log_dir=str(folder / name))) or {}
        if "accuracy" not in scores:
            raise InputError(f"{settings.data} has nothing to test on")
        kept = {key: scores[key] for key in ("steps", "clouds", "accuracy", "mean_class_accuracy")}
        rows.append({"grouping": name} | kept)
    return rows
