"""From a file to a model's input. Training and prediction share this, so they see the same points.

Worker processes import this module, so nothing here may import TensorFlow.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import loky
import numpy as np

from pointnet2_tf import io
from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.axes import turn
from pointnet2_tf.geometry.order import point_order
from pointnet2_tf.io.names import canonical

# Clouds keep more points than a model takes, so that each epoch sees a fresh subset.
MESH_SURPLUS = 2
CLOUD_SURPLUS = 4

SMALL_FILES_PER_WORKER = 16  # Fewer are read before a worker has started.
_MAX_WORKERS = 16

Outcome = np.ndarray | InputError
Source = TypeVar("Source")


class MissingFeatureError(InputError):
    """A file lacks a feature that was asked for. `missing` names each such feature."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = tuple(missing)


def read_shape(
    path: str | Path,
    *,
    num_point: int = 1024,
    features: Sequence[str] = (),
    up_axis: str = "z",
    target_up_axis: str | None = None,
    columns: Sequence[str] | None = None,
    farthest_first: bool = False,
) -> np.ndarray:
    """Reads a mesh or a cloud as `(n, 3+C)` float64, in the file's own units.

    A mesh gives `2 * num_point` points, and a cloud at most `4 * num_point`. Rows that hold a NaN are
    left out.

    Args:
        features: the columns after xyz, such as `("normal",)`.
        up_axis: the file's. Points and normals are turned to `target_up_axis`, if that is given.
        columns: names the columns of a file that does not say what they are.
        farthest_first: the file is in farthest-point order, so take its first `num_point` rows.

    Example:
        >>> read_shape("chair.off", features=["normal"]).shape
        (2048, 6)
    """
    cloud = io.read(path, mesh_points=MESH_SURPLUS * num_point, columns=columns)
    points = finite_rows(upright_points(cloud, features, up_axis, target_up_axis), path)
    return points[:num_point].copy() if farthest_first else thinned(points, num_point)


def upright_points(cloud: io.Cloud, features: Sequence[str], up_axis: str, target_up_axis: str | None) -> np.ndarray:
    """Every point of `cloud` as `(N, 3+C)` float64, with xyz and normals turned to `target_up_axis`."""
    features = feature_names(features)
    try:
        points = cloud.columns(features)
    except InputError as error:
        missing = [name for name in features if name not in cloud.attributes]
        raise MissingFeatureError(str(error), missing) from None
    vector_starts = [0]
    if "normal" in features:
        vector_starts.append(cloud.columns(features[: features.index("normal")]).shape[1])
    return turn(points, up_axis, target_up_axis or up_axis, vector_starts)


def finite_rows(points: np.ndarray, source: object) -> np.ndarray:
    finite = np.isfinite(points).all(axis=1)
    if not finite.any():
        raise InputError(f"{source} has no point that is free of NaN and infinite values")
    return points if finite.all() else points[finite]


def feature_names(features: Iterable[str]) -> tuple[str, ...]:
    """Gives normals their one name, since they must turn with the points however they were spelled."""
    return tuple("normal" if canonical(name) == "normal" else name for name in features)


def thinned(points: np.ndarray, num_point: int) -> np.ndarray:
    """Cuts a large cloud to a prefix of the order in which trained models take their own subsample."""
    keep = CLOUD_SURPLUS * num_point
    return points if len(points) <= keep else points[point_order(points)[:keep]]


def read_shapes(paths: Iterable[str | Path], **options: Any) -> Generator[Outcome, None, None]:
    """`read_shape(path, **options)` on every core.

    Yields, in order, each file's points or the `InputError` that it caused. Only a few files are read
    ahead of the caller, so memory does not grow with their number.
    """
    return read_each(functools.partial(read_shape, **options), list(paths))


def read_each(
    read: Callable[[Source], np.ndarray], sources: Sequence[Source], per_worker: int = SMALL_FILES_PER_WORKER
) -> Generator[Outcome, None, None]:
    """`read` of each source, or its `InputError`, in order. A worker has `per_worker` of them in hand."""
    attempt = functools.partial(_outcome, read)
    workers = min(loky.cpu_count(), len(sources) // per_worker, _MAX_WORKERS)
    if workers < 2:
        yield from map(attempt, sources)
    else:
        yield from _read_in_processes(attempt, sources, workers, per_worker)


def until_error(outcomes: Generator[Outcome, None, None]) -> Iterator[np.ndarray]:
    """Stops the workers and raises at the first file that could not be read."""
    with contextlib.closing(outcomes):
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                raise outcome
            yield outcome


def _outcome(read: Callable[[Source], np.ndarray], source: Source) -> Outcome:
    try:
        return read(source)
    except InputError as error:
        return error
    except OSError as error:
        return InputError(f"{source} cannot be read: {error.strerror or error}")


def _read_in_processes(
    read: Callable[[Source], Outcome],
    paths: Sequence[Source],
    workers: int,
    per_worker: int = SMALL_FILES_PER_WORKER,
) -> Generator[Outcome, None, None]:
    # Loky neither forks, which is unsafe once TensorFlow has threads, nor runs the user's script again.
    done = suspects_end = 0
    while done < len(paths):
        pool = loky.ProcessPoolExecutor(workers, env={"OPENBLAS_NUM_THREADS": "1"})
        pending: collections.deque[Future[Outcome]] = collections.deque()
        try:
            while done < len(paths):
                ahead = 1 if done < suspects_end else per_worker * workers
                pending.extend(pool.submit(read, path) for path in paths[done + len(pending) : done + ahead])
                yield pending.popleft().result()
                done += 1
        except loky.process_executor.TerminatedWorkerError:
            # Any file in flight may have killed the worker. Reading them one at a time shows which.
            if done < suspects_end:
                yield InputError(f"{paths[done]} crashed its reader: it is corrupt, or too large for the memory")
                done += 1
            else:
                suspects_end = done + per_worker * workers
        finally:
            for future in pending:
                future.cancel()
            pool.shutdown()
