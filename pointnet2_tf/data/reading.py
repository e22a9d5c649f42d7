"""From a file to a model's input. Training and prediction share this, so they see the same points.

Worker processes import this module, so nothing here may import TensorFlow.
"""

import collections
import functools
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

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

_FILES_PER_WORKER = 16  # Fewer are read before a worker has started.
_MAX_WORKERS = 16
_READ_AHEAD_PER_WORKER = 16

Outcome = np.ndarray | InputError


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
    features = feature_names(features)
    cloud = io.read(path, mesh_points=MESH_SURPLUS * num_point, columns=columns)
    points = cloud.columns(features)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise InputError(f"{path} has no point that is free of NaN and infinite values")
    vector_starts = [0]
    if "normal" in features:
        vector_starts.append(cloud.columns(features[: features.index("normal")]).shape[1])
    points = turn(points, up_axis, target_up_axis or up_axis, vector_starts)
    return points[:num_point].copy() if farthest_first else thinned(points, num_point)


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
    read = functools.partial(_outcome, options)
    files = list(paths)
    workers = min(loky.cpu_count(), len(files) // _FILES_PER_WORKER, _MAX_WORKERS)
    if workers < 2:
        yield from map(read, files)
    else:
        yield from _read_in_processes(read, files, workers)


def _outcome(options: dict[str, Any], path: str | Path) -> Outcome:
    try:
        return read_shape(path, **options)
    except InputError as error:
        return error
    except OSError as error:
        return InputError(f"{path} cannot be read: {error.strerror or error}")


def _read_in_processes(
    read: Callable[[str | Path], Outcome], paths: Sequence[str | Path], workers: int
) -> Generator[Outcome, None, None]:
    # Loky neither forks, which is unsafe once TensorFlow has threads, nor runs the user's script again.
    done = suspects_end = 0
    while done < len(paths):
        pool = loky.ProcessPoolExecutor(workers, env={"OPENBLAS_NUM_THREADS": "1"})
        pending: collections.deque[Future[Outcome]] = collections.deque()
        try:
            while done < len(paths):
                ahead = 1 if done < suspects_end else _READ_AHEAD_PER_WORKER * workers
                pending.extend(pool.submit(read, path) for path in paths[done + len(pending) : done + ahead])
                yield pending.popleft().result()
                done += 1
        except loky.process_executor.TerminatedWorkerError:
            # Any file in flight may have killed the worker. Reading them one at a time shows which.
            if done < suspects_end:
                yield InputError(
                    f"{paths[done]} crashed its reader: it is corrupt, or too large for the memory"
                )
                done += 1
            else:
                suspects_end = done + _READ_AHEAD_PER_WORKER * workers
        finally:
            for future in pending:
                future.cancel()
            pool.shutdown()
