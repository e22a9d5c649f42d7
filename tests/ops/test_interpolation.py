import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import ops
from tests import oracle

SHAPES = [(2, 7, 11, 3, channels) for channels in (1, 3, 16, 37, 300)] + [(1, 50, 3000, 5, 20)]
EMPTY_SHAPES = [(0, 7, 11, 3, 4), (2, 7, 0, 3, 4), (2, 0, 0, 3, 4), (2, 7, 11, 3, 0)]


def arrays(batch, points, rows, k, channels):
    random = np.random.default_rng(0)
    return (
        random.standard_normal((batch, points, channels), np.float32),
        random.integers(0, max(points, 1), (batch, rows, k), np.int32),
        random.standard_normal((batch, rows, k), np.float32),
        random.standard_normal((batch, rows, k, channels), np.float32),
    )


def with_gradients(op):
    def call(upstream, *arguments):
        arguments = [tf.convert_to_tensor(value) for value in arguments]
        floats = [value for value in arguments if value.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            result = op(*arguments)
        return result, *map(tf.convert_to_tensor, tape.gradient(result, floats, upstream))

    return call


def scattered(points, idx, rows):
    total = np.zeros(points.shape)
    np.add.at(total, (np.arange(len(idx))[:, None, None], idx), rows)
    return total


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_gathers_and_their_gradients(run, shape):
    points, idx, _, upstream = arrays(*shape)
    rows, points_grad = run(with_gradients(ops.group_point), upstream, points, idx)
    np.testing.assert_array_equal(rows, oracle.group_point(points, idx), strict=True)
    assert_close(points_grad, scattered(points, idx, upstream))
    rows, points_grad = run(with_gradients(ops.gather_point), upstream[:, :, 0], points, idx[..., 0])
    np.testing.assert_array_equal(rows, oracle.group_point(points, idx[..., 0]), strict=True)
    assert_close(points_grad, scattered(points, idx[..., :1], upstream[:, :, :1]))


@pytest.mark.parametrize("shape", SHAPES)
def test_interpolation_and_its_gradients(run, shape):
    points, idx, weight, upstream = arrays(*shape)
    upstream = upstream[:, :, :1]
    rows, points_grad, weight_grad = run(with_gradients(ops.three_interpolate), upstream[:, :, 0], points, idx, weight)
    assert_close(rows, oracle.three_interpolate(points, idx, weight))
    assert_close(points_grad, scattered(points, idx, upstream * weight[..., None]))
    assert_close(weight_grad, (oracle.group_point(points, idx).astype(np.float64) * upstream).sum(axis=3))


@pytest.mark.parametrize("shape", EMPTY_SHAPES)
def test_empty_tensors(run, shape):
    points, idx, weight, upstream = arrays(*shape)
    found = run(with_gradients(ops.three_interpolate), upstream[:, :, 0], points, idx, weight)
    for array, like in zip(found, (upstream[:, :, 0], points, weight), strict=True):
        np.testing.assert_array_equal(array, np.zeros_like(like), strict=True)
    assert run(ops.group_point, points, idx).shape == upstream.shape


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_gathers_keep_the_type_of_a_tensor(run, dtype):
    points, idx, *_ = arrays(2, 7, 11, 3, 4)
    points = (points * 100).astype(dtype)
    found = run(ops.group_point, tf.constant(points), idx)
    np.testing.assert_array_equal(found, oracle.group_point(points, idx), strict=True)


def test_sampling_and_search_pass_gradients_only_through_the_gather(run, cloud):
    def centers_and_distances(xyz):
        centers = ops.gather_point(xyz, ops.farthest_point_sample(4, xyz))
        count = tf.cast(ops.query_ball_point(0.5, 3, xyz, centers)[1], tf.float32)
        return centers + ops.three_nn(centers, xyz)[0] + count[..., None]

    xyz, upstream = cloud("random", (2, 9, 3)), np.ones((2, 4, 3), np.float32)
    _, grad = run(with_gradients(centers_and_distances), upstream, xyz)
    np.testing.assert_array_equal(grad, scattered(xyz, oracle.farthest_point_sample(4, xyz)[..., None], 1))


@pytest.mark.parametrize("index", [-1, 7, 2**31 - 1])
def test_a_bad_index_is_an_error_on_a_cpu_and_reads_zeros_on_a_gpu(run, index):
    points, idx, *_ = arrays(2, 7, 11, 3, 4)
    idx[0, 5, 1] = index
    if run.on_gpu:
        assert not run(ops.group_point, points, idx)[0, 5, 1].any()
        return
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"= ?{index}\\b") as raised:
        run(ops.group_point, points, idx)
    assert "idx" in raised.value.message
