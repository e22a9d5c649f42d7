"""Ball query and kNN in built-in ops."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pointnet2_tf.ops.padding import size, valid_slots
from pointnet2_tf.ops.portable_distance import squared_distances

# Bounds the memory, and keeps the distances in cache on a CPU.
_DISTANCES_AT_ONCE = 2**20

Pair = tuple[tf.Tensor, tf.Tensor]


def query_ball_point(
    radius: float, nsample: int, xyz: tf.Tensor, new_xyz: tf.Tensor, lengths: tf.Tensor | None
) -> Pair:
    with np.errstate(over="ignore"):
        limit = np.float32(radius) * np.float32(radius)

    def search(distances: tf.Tensor) -> Pair:
        rows, points = tf.unstack(tf.shape(distances, tf.int64))
        hits = tf.reshape(tf.where(tf.reshape(distances < limit, [-1])), [-1])
        bounds = tf.searchsorted(hits, tf.range(rows + 1) * points)
        first, count = bounds[:-1, None], tf.minimum(bounds[1:] - bounds[:-1], nsample)[:, None]
        slots = tf.range(nsample)
        idx = tf.gather(tf.pad(hits, [[0, 1]]), first + tf.where(slots < count, slots, 0))
        return tf.where(count > 0, tf.cast(idx - tf.range(rows)[:, None] * points, tf.int32), 0), count

    idx, count = _in_chunks(search, xyz, new_xyz, lengths, [(tf.int32, nsample), (tf.int32, 1)])
    return idx, count[..., 0]


def knn_point(k: int, xyz: tf.Tensor, new_xyz: tf.Tensor, lengths: tf.Tensor | None) -> Pair:
    def search(distances: tf.Tensor) -> Pair:
        closeness = tf.where(distances < np.inf, -distances, -np.inf)
        closeness, idx = tf.math.top_k(closeness, k)
        return -closeness, tf.where(closeness > -np.inf, idx, idx[:, :1])

    # `top_k` needs k points.
    xyz = tf.pad(xyz, [[0, 0], [0, tf.maximum(k - size(xyz, 1), 0)], [0, 0]], constant_values=np.inf)
    return _in_chunks(search, xyz, new_xyz, lengths, [(tf.float32, k), (tf.int32, k)])


def _in_chunks(
    search: Callable[[tf.Tensor], Pair],
    xyz: tf.Tensor,
    queries: tf.Tensor,
    lengths: tf.Tensor | None,
    results: list[tuple[tf.DType, int]],
) -> Pair:
    """Applies `search` to the distances `(rows,N)` of a few queries at a time. Results are `(B,M,width)`."""
    if lengths is not None:
        xyz = tf.where(valid_slots(xyz, lengths)[..., None], xyz, np.inf)
    batch, points, total = size(xyz, 0), size(xyz, 1), size(queries, 1)
    axes = [axis[:, None] for axis in tf.unstack(xyz, axis=2, num=queries.shape[2])]
    step = tf.maximum(_DISTANCES_AT_ONCE // tf.maximum(batch * points, 1), 1)
    chunks = tf.maximum((total + step - 1) // step, 1)

    def search_chunk(chunk: tf.Tensor, *found: tf.TensorArray) -> tuple:
        some = queries[:, chunk * step : (chunk + 1) * step]
        count = tf.shape(some)[1]
        distances = squared_distances(axes, tf.split(some, len(axes), axis=2))
        parts = search(tf.reshape(distances, [batch * count, points]))
        return chunk + 1, *(
            array.write(chunk, tf.transpose(tf.reshape(part, [batch, count, width]), [1, 0, 2]))
            for array, part, (_, width) in zip(found, parts, results, strict=True)
        )

    empty = [tf.TensorArray(dtype, chunks, infer_shape=False) for dtype, _ in results]
    _, *found = tf.while_loop(lambda chunk, *_: chunk < chunks, search_chunk, (0, *empty), parallel_iterations=4)
    first, second = (
        tf.ensure_shape(tf.transpose(array.concat(), [1, 0, 2]), [*queries.shape[:2], width])
        for array, (_, width) in zip(found, results, strict=True)
    )
    return first, second
