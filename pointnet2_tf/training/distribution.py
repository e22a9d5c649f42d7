"""Picks the devices that train, and keeps several workers in step."""

import contextlib
import json
import logging
import os
import signal
import threading
import zlib
from collections.abc import Iterator

import tensorflow as tf

from pointnet2_tf.errors import InputError

log = logging.getLogger(__name__)

#: The signals that ask a run to stop.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_JOBS = ("chief", "worker")
_BROKEN_CLUSTER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


def strategy_for(num_gpus: int) -> tf.distribute.Strategy:
    """All the workers of `TF_CONFIG` if that is set, or else `num_gpus` devices of this machine."""
    if cluster := _cluster():
        if num_gpus not in (1, len(tf.config.get_visible_devices("GPU"))):
            raise InputError("With TF_CONFIG a worker uses every GPU that it sees: leave out --num_gpus")
        return _join(*cluster)
    if num_gpus == 1:
        return tf.distribute.get_strategy()
    gpus = tf.config.list_logical_devices("GPU")
    # A program may have split its CPU into logical devices.
    devices = gpus or tf.config.list_logical_devices("CPU")
    if len(devices) < num_gpus:
        raise InputError(f"--num_gpus is {num_gpus}, but TensorFlow sees {len(gpus)}")
    return tf.distribute.MirroredStrategy(devices[:num_gpus])


def _cluster() -> tuple[str, int] | None:
    """This worker's address and the number of workers, if `TF_CONFIG` names any."""
    if not os.environ.get("TF_CONFIG", "").strip():
        os.environ.pop("TF_CONFIG", None)  # Even `MirroredStrategy` would fail to parse it.
        return None
    try:
        description = json.loads(os.environ["TF_CONFIG"])
        if not description.get("cluster"):
            return None
        cluster, task = tf.train.ClusterSpec(description["cluster"]), description["task"]
        if others := set(cluster.jobs) - set(_JOBS):
            raise ValueError(f"the jobs must be {' and '.join(_JOBS)}. Received: {min(others)}")
        return cluster.task_address(task["type"], int(task["index"])), sum(map(cluster.num_tasks, cluster.jobs))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"TF_CONFIG does not describe a cluster and this task in it: {cause}") from error


def _join(address: str, workers: int) -> tf.distribute.Strategy:
    log.info("Waiting at %s for all %d workers of TF_CONFIG", address, workers)
    # Python's handler of Ctrl-C cannot run during this wait. Leaving the block also undoes TensorFlow's handler of
    # SIGTERM, which ignores it.
    with handling_stop_signals(signal.SIG_DFL):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (tf.errors.OpError, ValueError) as error:
            raise InputError(
                f"The worker at {address} could not join the cluster of TF_CONFIG: {_first_line(error)}. "
                "Check that its port is free, and start all workers afresh"
            ) from error


@contextlib.contextmanager
def handling_stop_signals(handler: "signal._HANDLER") -> Iterator[None]:
    """Does nothing outside the main thread, which alone may handle signals."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the one process that writes and evaluates."""
    return strategy.cluster_resolver is None or bool(strategy.extended.should_checkpoint)


def _all_agree(strategy: tf.distribute.Strategy, value: object) -> bool:
    """Whether every worker has the same JSON-like `value`. It returns only when they all have called it."""
    if strategy.cluster_resolver is None:
        return True
    checksum = zlib.crc32(json.dumps(value, sort_keys=True).encode())
    checksums = strategy.gather(strategy.run(lambda: tf.constant([checksum], tf.int64)), 0)
    return bool((checksums.numpy() == checksum).all())


def require_agreement(strategy: tf.distribute.Strategy, value: object, complaint: str) -> None:
    if not _all_agree(strategy, value):
        leave_together(strategy)  # Or the first to complain would keep the others from learning why.
        raise InputError(complaint)


def leave_together(strategy: tf.distribute.Strategy) -> None:
    """Waits for every worker, because one that exits takes the others down."""
    _all_agree(strategy, None)
    # The first to leave may cut off the last message of a round, so that round must not matter.
    with contextlib.suppress(*_BROKEN_CLUSTER):
        _all_agree(strategy, None)


@contextlib.contextmanager
def reporting_lost_workers(strategy: tf.distribute.Strategy) -> Iterator[None]:
    try:
        yield
    except _BROKEN_CLUSTER as error:
        if strategy.cluster_resolver is None:
            raise
        raise InputError(
            "Another worker has stopped or cannot be reached. "
            "Start all workers again to continue from the last checkpoint"
        ) from error


def _first_line(error: Exception) -> str:
    return getattr(error, "message", str(error)).strip().partition("\n")[0].rstrip(".")
