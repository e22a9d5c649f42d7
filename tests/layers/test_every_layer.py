"""What every layer must do, whatever its options."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf import layers, ops

# How to make each layer, and how it takes a cloud and its features.
PLAIN = lambda xyz, features: (xyz, features)  # noqa: E731
CASES = {
    "ball": (lambda **k: layers.SetAbstraction(12, 0.6, 6, [8, 9], **k), PLAIN),
    "no features": (lambda **k: layers.SetAbstraction(12, 0.6, 6, [8], **k), lambda xyz, _: (xyz,)),
    "knn": (lambda **k: layers.SetAbstraction(12, None, 9, [8], knn=True, mlp2=[5], **k), PLAIN),
    "weighted": (lambda **k: layers.SetAbstraction(12, 0.6, 6, [8], pooling="weighted_avg", **k), PLAIN),
    "bias": (lambda **k: layers.SetAbstraction(12, 0.6, 6, [8, 8], batch_norm=False, **k), PLAIN),
    "msg": (lambda **k: layers.SetAbstractionMSG(12, [0.4, 0.8], [4, 8], [[8], [6, 7]], **k), PLAIN),
    "mrg": (
        lambda **k: layers.SetAbstractionMRG(6, 0.8, 4, [8], 9, [7], **k),
        lambda xyz, features: (xyz[:, :16], features[:, :16], xyz),
    ),
    "global": (lambda **k: layers.GlobalSetAbstraction([8, 9], pooling="max_and_avg", **k), PLAIN),
    "propagation": (
        lambda **k: layers.FeaturePropagation([8, 9], k=4, p=1, **k),
        lambda xyz, features: (xyz, xyz[:, :10] * 0.9, features, features[:, :10]),
    ),
    "broadcast": (
        lambda **k: layers.FeaturePropagation([8], **k),
        lambda xyz, features: (xyz, None, xyz, features[:, 0]),
    ),
}
every_layer = pytest.mark.parametrize(("make", "arrange"), CASES.values(), ids=CASES)


@pytest.fixture
def cloud():
    keras.utils.set_random_seed(0)
    points = np.random.default_rng(0).uniform(-1, 1, (3, 40, 5)).astype("float32")
    return tf.constant(points[..., :3]), tf.constant(points[..., 3:])


def features_of(output):
    return output[1] if isinstance(output, tuple) else output


def functional(layer, arrange):
    inputs = keras.Input((None, 3)), keras.Input((None, 2))
    return keras.Model(inputs, features_of(layer(*arrange(*inputs))))


@every_layer
def test_functional_model_equals_eager_use_and_reloads(make, arrange, cloud, tmp_path):
    layer = make()
    model = functional(layer, arrange)
    model(cloud, training=True)
    expected = features_of(layer(*arrange(*cloud)))
    assert model.output.shape[-1] == expected.shape[-1]
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(reloaded.predict_on_batch(cloud), expected, atol=1e-6)


@every_layer
@pytest.mark.parametrize("training", [False, True])
def test_backends_agree_on_outputs_gradients_and_moving_statistics(make, arrange, cloud, training):
    results = []
    for backend in ("native", "portable"):
        keras.utils.set_random_seed(0)
        layer = make()
        with ops.use_backend(backend), tf.GradientTape() as tape:
            tape.watch(cloud)
            output = features_of(layer(*arrange(*cloud), lengths=tf.constant([40, 7, 23]), training=training))
            loss = tf.reduce_sum(tf.sin(output))
        grads = tape.gradient(loss, [cloud[0], *layer.trainable_weights])
        results.append([output, *map(tf.convert_to_tensor, grads), *layer.get_weights()])
    assert np.abs(results[0][1]).max() > 0, "coordinates get a gradient"
    for native, portable in zip(*results, strict=True):
        np.testing.assert_allclose(native, portable, atol=2e-4, rtol=1e-4)


@every_layer
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("backend", ["native", "portable"])
def test_padding_changes_nothing(make, arrange, cloud, training, backend):
    results = []
    for padded in (False, True):
        keras.utils.set_random_seed(0)
        layer = make()
        inputs = [part[:, :8] for part in cloud]
        if padded:
            inputs = [tf.pad(part, [[0, 0], [0, 32], [0, 0]], constant_values=np.nan) for part in inputs]
        lengths = tf.constant([8 if padded else 1000] * 3)
        with ops.use_backend(backend), tf.GradientTape() as tape:
            output = features_of(layer(*arrange(*inputs), lengths=lengths, training=training))
            loss = tf.reduce_sum(tf.sin(output))
        if output.shape.rank == 3:
            assert not np.any(output[:, 8:])
            output = output[:, :8]
        results.append([output, *tape.gradient(loss, layer.trainable_weights), *layer.get_weights()])
    for plain, padded in zip(*results, strict=True):
        assert np.isfinite(padded).all()
        np.testing.assert_allclose(plain, padded, atol=2e-4, rtol=1e-4)


@every_layer
def test_a_frozen_layer_does_not_change(make, arrange, cloud):
    layer = make(trainable=False)
    expected = features_of(layer(*arrange(*cloud)))
    before = layer.get_weights()
    np.testing.assert_array_equal(features_of(layer(*arrange(*cloud), training=True)), expected)
    np.testing.assert_equal(layer.get_weights(), before)
    assert not layer.trainable_weights


@every_layer
@pytest.mark.parametrize("backend", ["native", "portable"])
def test_mixed_precision_keeps_coordinates_in_float32(make, arrange, cloud, backend):
    full, mixed = make(), make(dtype="mixed_bfloat16")
    with ops.use_backend(backend):
        mixed(*arrange(*cloud), training=True)
        full(*arrange(*cloud))
        full.set_weights(mixed.get_weights())
        expected, output = full(*arrange(*cloud)), mixed(*arrange(*cloud))
    assert features_of(output).dtype == tf.bfloat16
    np.testing.assert_allclose(tf.cast(features_of(output), tf.float32), features_of(expected), atol=0.1)
    if isinstance(output, tuple):
        np.testing.assert_array_equal(output[0], expected[0])
