"""The shared MLP as one native CPU op, and its gradient."""

from typing import Any

import tensorflow as tf

from pointnet2_tf.ops.library import load
from pointnet2_tf.ops.mlp_types import Groups, Mlp, MlpOutput
from pointnet2_tf.ops.padding import clipped_lengths, size, valid_slots

# Each op's inputs start with xyz, features, centers, idx and count. A list for each kind of weight follows.
_GROUP_INPUTS = 5


def pooled_mlp(mlp: Mlp, groups: Groups, features: tf.Tensor | None, use_xyz: bool) -> MlpOutput:
    xyz, centers, idx, count = groups.xyz, groups.centers, groups.idx, groups.count
    if idx is None:
        batch = size(xyz, 0)
        centers = tf.zeros([batch, 1, xyz.shape[2]])
        idx = tf.broadcast_to(tf.range(size(xyz, 1)), [batch, 1, size(xyz, 1)])
        count = clipped_lengths(xyz, groups.lengths)[:, None]
    if features is None:
        features = _no_channels(xyz)
    if not use_xyz:
        xyz, centers = _no_channels(xyz), _no_channels(centers)
    return _run(mlp, [xyz, tf.cast(features, tf.float32), centers, idx, count], groups.idx is not None)


def point_mlp(mlp: Mlp, features: tf.Tensor, lengths: tf.Tensor | None) -> MlpOutput:
    """Each point is a group of its own."""
    count = tf.cast(valid_slots(features, clipped_lengths(features, lengths)), tf.int32)
    idx = tf.broadcast_to(tf.range(size(features, 1)), tf.shape(count))[..., None]
    nothing = _no_channels(features)
    return _run(mlp, [nothing, tf.cast(features, tf.float32), nothing, idx, count], False)


def _no_channels(like: tf.Tensor) -> tf.Tensor:
    return tf.zeros([size(like, 0), size(like, 1), 0])


def _run(mlp: Mlp, groups: list[tf.Tensor], padded_with_first: bool) -> MlpOutput:
    inputs = [*groups, *map(list, zip(*mlp.layers, strict=True))]
    options = {"epsilon": mlp.epsilon, "padded_with_first": padded_with_first}
    if not mlp.batch_statistics:
        return MlpOutput(tf.cast(load().ops.point_net2_pooled_mlp(*inputs, **options), mlp.dtype), [])
    pooled, _, _, means, variances = load().ops.point_net2_pooled_mlp_forward(*inputs, **options, batch_statistics=True)
    statistics = [tuple(map(tf.stop_gradient, pair)) for pair in zip(means, variances, strict=True)]
    return MlpOutput(tf.cast(pooled, mlp.dtype), statistics)


def _arguments(op: tf.Operation) -> tuple[list[Any], dict[str, Any]]:
    inputs, depth = list(op.inputs), op.get_attr("depth")
    weights = [inputs[start : start + depth] for start in range(_GROUP_INPUTS, len(inputs), depth)]
    return inputs[:_GROUP_INPUTS] + weights, {name: op.get_attr(name) for name in ("epsilon", "padded_with_first")}


def _backward(op: tf.Operation, outputs: list[tf.Tensor], pooled_grad: tf.Tensor, batch_statistics: bool) -> list:
    inputs, options = _arguments(op)
    depth = op.get_attr("depth")
    _, values, slots, *statistics = outputs
    # A gradient tape says which inputs it does not watch.
    unwatched = set(getattr(op, "skip_input_indices", None) or ())
    xyz, features, centers, kernels, gammas, betas = load().ops.point_net2_pooled_mlp_backward(
        *inputs[:-2],
        statistics[:depth],
        statistics[depth:],
        values,
        slots,
        pooled_grad,
        **options,
        batch_statistics=batch_statistics,
        coordinate_grads=not unwatched >= {0, 2},
    )
    return [xyz, features, centers, None, None, *kernels, *gammas, *betas, *[None] * len(statistics)]


@tf.RegisterGradient("PointNet2PooledMlpForward")
def _forward_grad(op: tf.Operation, pooled_grad: tf.Tensor, *_: tf.Tensor) -> list:
    return _backward(op, list(op.outputs), pooled_grad, op.get_attr("batch_statistics"))


@tf.RegisterGradient("PointNet2PooledMlp")
def _inference_grad(op: tf.Operation, pooled_grad: tf.Tensor) -> list:
    # Inference keeps no tape, so the rare caller that wants its gradient pays for a second pass.
    inputs, options = _arguments(op)
    outputs = load().ops.point_net2_pooled_mlp_forward(*inputs, **options, batch_statistics=False)
    return _backward(op, tf.nest.flatten(outputs), pooled_grad, False)
