"""The fused op and the composed formula against the textbook padded network, in float64."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import ops
from pointnet2_tf.ops import library
from pointnet2_tf.ops.mlp import point_mlp, pooled_mlp
from pointnet2_tf.ops.mlp_types import DenseWeights, Groups, Mlp
from tests import oracle

EPSILON = 1e-5


@pytest.fixture(params=["portable", *library.load().simd_targets])
def formula(request):
    if request.param == "portable":
        with ops.use_backend("portable"):
            yield
    else:
        with ops.use_backend("native"), library.load().use_simd_target(request.param):
            yield


def random_layers(rng, inputs, widths):
    layers = []
    for width in widths:
        gamma = rng.uniform(0.5, 1.5, width) * rng.choice([-1, 1, 1], width)
        weights = rng.normal(size=(inputs, width)) / inputs**0.5, gamma, *rng.normal(0, 0.3, (2, width))
        layers.append([tf.constant(w, tf.float32) for w in (*weights, rng.uniform(0.5, 2, width))])
        inputs = width
    return layers


def textbook(rows, counted, layers, batch_statistics):
    """`rows` (B,M,K,C), of which those `counted` (B,M,K) exist."""
    statistics = []
    for layer in layers:
        kernel, gamma, beta, mean, variance = (tf.cast(w, tf.float64) for w in layer)
        rows = rows @ kernel
        if batch_statistics:
            mean, variance = tf.nn.moments(tf.boolean_mask(rows, counted), [0])
            statistics.append((mean, variance))
        rows = tf.nn.relu((rows - mean) / tf.sqrt(variance + EPSILON) * gamma + beta)
    return tf.reduce_max(rows * counted[..., None], axis=2), statistics


def assert_same(ours, reference, inputs, layers):
    watched = [*inputs, *(weight for layer in layers for weight in layer[:3])]
    results = []
    for function in (ours, reference):
        with tf.GradientTape() as tape:
            tape.watch(watched)
            values, statistics = function()
            upstream = np.random.default_rng(0).normal(size=values.shape)
            loss = tf.reduce_sum(tf.cast(values, tf.float64) * upstream)
        grads = tape.gradient(loss, watched, unconnected_gradients="zero")
        results.append([values, *tf.nest.flatten(statistics), *map(tf.convert_to_tensor, grads)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * max(np.abs(expected).max(), 1))


def padded_cloud(rng, shape, lengths):
    clean = rng.uniform(-1, 1, shape).astype("float32")
    clean[np.arange(shape[1]) >= np.array(lengths)[:, None]] = 0
    return tf.constant(clean), tf.where(tf.sequence_mask(lengths, shape[1])[..., None], 0.0, np.nan)


def make_mlp(layers, batch_statistics):
    return Mlp([DenseWeights(*layer) for layer in layers], EPSILON, batch_statistics)


@pytest.mark.parametrize("batch_statistics", [True, False])
@pytest.mark.parametrize(
    ("dims", "channels", "use_xyz", "k", "widths"),
    [
        (3, 0, True, 16, [32, 32, 64]),
        (3, 7, True, 24, [17, 70, 100, 9]),
        (2, 5, False, 8, [20, 300]),
        (1, 3, True, 120, [33]),
        (8, 2, True, 1, [5, 6, 7]),
    ],
)
def test_balls(formula, batch_statistics, dims, channels, use_xyz, k, widths):
    rng = np.random.default_rng(k)
    lengths = [150, 61, 0]
    xyz, nan = padded_cloud(rng, (3, 150, dims), lengths)
    features = padded_cloud(rng, (3, 150, channels), lengths)[0]
    centers = rng.uniform(-1, 1, (3, 23, dims)).astype("float32")
    centers[:, 4] = 50  # an empty ball
    idx, count = oracle.query_ball_point(0.2 * dims + 0.5, k, xyz.numpy(), centers, lengths)
    centers = tf.constant(centers)
    layers = random_layers(rng, dims * use_xyz + channels, widths)

    def ours():
        groups = Groups(xyz + nan, tf.constant(lengths), centers, tf.constant(idx), tf.constant(count))
        return pooled_mlp(make_mlp(layers, batch_statistics), groups, features + nan if channels else None, use_xyz)

    def reference():
        offsets = [tf.gather(xyz, idx, batch_dims=1) - centers[:, :, None]] * use_xyz
        rows = tf.cast(tf.concat([*offsets, tf.gather(features, idx, batch_dims=1)], -1), tf.float64)
        return textbook(rows, np.broadcast_to(count[..., None] > 0, idx.shape), layers, batch_statistics)

    assert_same(ours, reference, [xyz, centers, *[features] * bool(channels)], layers)


@pytest.mark.parametrize("batch_statistics", [True, False])
@pytest.mark.parametrize("lengths", [[1000], [700, 3, 0, 201]])
def test_whole_clouds_that_span_several_tasks(formula, batch_statistics, lengths):
    rng = np.random.default_rng(1)
    points, nan = padded_cloud(rng, (len(lengths), 1000, 5), lengths)
    layers = random_layers(rng, 5, [24, 130, 40])

    def ours():
        groups = Groups((points + nan)[..., :3], tf.constant(lengths))
        return pooled_mlp(make_mlp(layers, batch_statistics), groups, (points + nan)[..., 3:])

    def reference():
        counted = tf.sequence_mask(lengths, 1000)[:, None].numpy()
        return textbook(tf.cast(points, tf.float64)[:, None], counted, layers, batch_statistics)

    assert_same(ours, reference, [points], layers)


@pytest.mark.parametrize("batch_statistics", [True, False])
@pytest.mark.parametrize("widths", [[19], [40, 16, 21]])
def test_single_points(formula, batch_statistics, widths):
    rng = np.random.default_rng(2)
    lengths = [300, 17]
    points, nan = padded_cloud(rng, (2, 300, 11), lengths)
    layers = random_layers(rng, 11, widths)
    counted = tf.sequence_mask(lengths, 300)[..., None].numpy()
    assert_same(
        lambda: point_mlp(make_mlp(layers, batch_statistics), points + nan, tf.constant(lengths)),
        lambda: textbook(tf.cast(points, tf.float64)[:, :, None], counted, layers, batch_statistics),
        [points],
        layers,
    )


def test_a_large_mean_does_not_swamp_the_variance(formula):
    features = np.random.default_rng(3).normal(30_000, 10, (1, 5000, 1)).astype("float32")
    one, zero = tf.ones(1), tf.zeros(1)
    _, [(_, variance)] = point_mlp(make_mlp([[tf.ones((1, 1)), one, zero, zero, one]], True), tf.constant(features))
    np.testing.assert_allclose(variance, features.astype("float64").var(), rtol=1e-4)


def test_results_do_not_depend_on_the_number_of_threads():
    script = """
import hashlib, sys, keras, numpy as np, tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
from pointnet2_tf.layers import SetAbstraction
keras.utils.set_random_seed(0)
points = tf.constant(np.random.rand(5, 500, 9), tf.float32)
layer = SetAbstraction(100, 0.3, 32, [32, 48, 64])
with tf.GradientTape() as tape:
    tape.watch(points)
    pooled = layer(points[..., :3], points[..., 3:], training=True)[1]
results = [pooled, *tape.gradient(pooled, [points, *layer.trainable_weights], pooled), *layer.weights]
print(hashlib.sha256(b"".join(np.array(result).tobytes() for result in results)).hexdigest())
"""
    runs = [subprocess.Popen([sys.executable, "-c", script, n], stdout=subprocess.PIPE) for n in "17"]
    one, many = (run.communicate()[0] for run in runs)
    assert len(one) > 64
    assert one == many
