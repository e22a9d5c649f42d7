"""Cross-validation, by which SHREC15 is scored."""

import dataclasses
from pathlib import Path
from typing import Any

from pointnet2_tf.data.intrinsic import FOLDS
from pointnet2_tf.training import distribution
from pointnet2_tf.training.run import train
from pointnet2_tf.training.settings import Settings


def cross_validate(settings: Settings) -> list[dict[str, Any]]:
    """Trains a run for each fold, in `log_dir/fold0` and so on, or else in each fold's default folder.

    Returns their metrics, or nothing on a worker that is not the chief.
    """
    runs = [
        dataclasses.replace(
            settings, fold=fold, log_dir=settings.log_dir and str(Path(settings.log_dir, f"fold{fold}"))
        )
        for fold in range(FOLDS)
    ]
    strategy = distribution.strategy_for(settings.num_gpus)
    return [metrics for run in runs if (metrics := train(run, strategy))]
