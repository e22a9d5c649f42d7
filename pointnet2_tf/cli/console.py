"""What the commands print, and what they keep off the screen."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pointnet2_tf.errors import InputError

_HEADLINES = {
    "accuracy": "Accuracy",
    "mean_class_accuracy": "Mean class accuracy",
    "mean_iou": "Mean IoU",
    "mean_category_iou": "Mean IoU over categories",
    "voxel_accuracy": "Voxel accuracy",
}


def start_tensorflow(gpu: int | None = None) -> None:
    """Imports TensorFlow without its start-up chatter, some of which no setting turns off."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    chatty = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3"
    with contextlib.nullcontext() if chatty else _stderr_discarded():
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
    if not chatty:
        tf.get_logger().setLevel(logging.ERROR)
        logging.getLogger("absl").setLevel(logging.ERROR)
    # The authors' scripts pass --gpu 0 on any machine.
    if gpu is not None and (gpus or gpu):
        if not 0 <= gpu < len(gpus):
            raise InputError(f"--gpu is {gpu}, but TensorFlow sees {len(gpus)} GPUs, counted from 0")
        tf.config.set_visible_devices(gpus[gpu], "GPU")


@contextlib.contextmanager
def _stderr_discarded() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if sys.stderr.isatty():
            tqdm.write(record.getMessage(), sys.stderr)
        else:
            print(record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Standard output holds results alone. Remarks and warnings go to standard error, a line each."""
    logger, handler = logging.getLogger("pointnet2_tf"), _AboveProgressBars()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: logger.warning("pointnet2: warning: %s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


@contextlib.contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if isinstance(error, MemoryError) or (tf and isinstance(error, tf.errors.ResourceExhaustedError)):
            raise InputError("Out of memory. Try a lower --batch_size or --num_point, or smaller files") from error
        raise


def print_error(error: object) -> None:
    print("pointnet2: error:", " ".join(str(error).splitlines()), file=sys.stderr)


def print_scores(scores: dict[str, Any], details: bool = False) -> None:
    if details:
        for key, title in (("class_accuracy", "accuracy"), ("class_iou", "IoU"), ("category_iou", "IoU")):
            width = max(map(len, scores.get(key, ())), default=0)
            for name, value in scores.get(key, {}).items():
                print(f"{name:{width}}  {title} {value:7.2%}")
    if "clouds" in scores:
        votes = f", {scores['num_votes']} votes" if scores["num_votes"] > 1 else ""
        print(f"Scored on {scores['clouds']:,} test {'cloud' if scores['clouds'] == 1 else 'clouds'}{votes}")
    for key, title in _HEADLINES.items():
        if key in scores:
            print(f"{title}: {scores[key]:.2%}")


def print_folds(folds: list[dict[str, Any]]) -> None:
    for key, title in _HEADLINES.items():
        if values := [scores[key] for scores in folds if key in scores]:
            each = ", ".join(f"{value:.2%}" for value in values)
            print(f"{title}: {sum(values) / len(values):.2%}, the mean of {len(values)} folds ({each})")
