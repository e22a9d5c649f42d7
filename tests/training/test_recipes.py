import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from pointnet2_tf.errors import InputError
from pointnet2_tf.training import Settings
from pointnet2_tf.training.plan import make_plan
from pointnet2_tf.training.trainer import Trainer


def test_the_paper_recipe_is_the_authors_schedule():
    plan = make_plan(Settings(recipe="paper", num_point=16))
    assert (plan.settings.batch_size, plan.settings.max_epoch) == (16, 251)
    assert (plan.settings.weight_decay, plan.recipe.label_smoothing) == (0, 0)
    expected = {
        0: (1e-3, 0.5),
        12_499: (1e-3, 0.5),
        12_500: (7e-4, 0.75),
        25_000: (4.9e-4, 0.875),
        10**6: (1e-5, 0.99),
    }
    for step, values in expected.items():
        assert plan.schedule(step) == pytest.approx(values)


def test_coarse_steps_are_those_of_the_halved_table_and_leave_the_network_as_it_was():
    settings = Settings(num_point=64, batch_size=4, max_epoch=1, coarse=0.25)
    plan = dataclasses.replace(make_plan(settings), architecture=table(npoint=21, nsample=8))
    assert [plan.is_coarse(step) for step in (0, 19, 20, 79)] == [True, True, False, False]

    def first_step(plan, coarse):
        trainer = Trainer(plan, tf.distribute.get_strategy(), 0)
        loss = trainer.step(1e-3, 0.9, False, coarse)[0]
        assert trainer.network.levels[0].npoint == plan.architecture["levels"][0]["npoint"]
        return loss

    halved = dataclasses.replace(plan, architecture=table(npoint=11, nsample=4))
    assert first_step(plan, True) == first_step(halved, False) != first_step(plan, False)


@pytest.mark.parametrize("optimizer", ["adam", "momentum", "muon"])
def test_weight_decay_shrinks_the_kernels_and_nothing_else(optimizer):
    def first_step(decay):
        plan = make_plan(Settings(num_point=64, batch_size=4, optimizer=optimizer, weight_decay=decay))
        plan = dataclasses.replace(plan, architecture=table(npoint=8, nsample=4))
        trainer = Trainer(plan, tf.distribute.get_strategy(), 0)
        before = trainer.network.get_weights()
        trainer.step(0.1, 0.9, False)
        return before, trainer.network.get_weights()

    for start, plain, decayed in zip(*first_step(0.0), first_step(0.5)[1], strict=True):
        np.testing.assert_allclose(plain - decayed, 0.1 * 0.5 * start * (start.ndim == 2), atol=1e-6)


def test_mirroring_is_off_unless_asked_for():
    assert not make_plan(Settings(num_point=16)).batch_maker.augmentation.mirror
    assert make_plan(Settings(num_point=16, mirror=True)).batch_maker.augmentation.mirror


def test_the_loss_of_mixed_shapes_is_keras_loss_on_their_shares_of_two_classes():
    plan = make_plan(Settings(num_point=64, batch_size=16, cut_mix=True))
    plan = dataclasses.replace(plan, architecture=table(npoint=8, nsample=4) | {"dropout": 0.0})
    plan = dataclasses.replace(plan, class_weights=np.geomspace(1, 50, len(plan.class_weights), dtype=np.float32))
    inputs, labels, shares = next(plan.batch_maker.stream(0, 0, 1).as_numpy_iterator())
    assert shares.any()
    trainer = Trainer(plan, tf.distribute.get_strategy(), 0)
    logits = trainer.network(inputs, training=True, ordered=True)
    # As if each shape came twice: with its own class, and with that of the shape before it.
    classes = np.r_[labels, np.roll(labels, 1)]
    losses = keras.losses.categorical_crossentropy(
        np.eye(len(plan.class_weights))[classes], np.r_[logits, logits], from_logits=True, label_smoothing=0.2
    )
    expected = np.average(losses, weights=np.r_[1 - shares, shares] * plan.class_weights[classes])
    assert trainer.step(1e-3, 0.9, False)[0] == pytest.approx(expected, rel=1e-5)


def test_cut_mix_is_refused_where_a_shape_has_no_partner():
    with pytest.raises(InputError, match="at least 8"):
        make_plan(Settings(num_point=16, batch_size=7, cut_mix=True), 4)


def table(**sizes):
    return {"levels": [sizes | {"radius": 0.6, "mlp": [8]}], "global": [8], "head": [8], "dropout": 0.5}


@pytest.mark.parametrize("epochs", [1, 300])
def test_the_modern_schedule_fits_any_length(epochs):
    plan = make_plan(Settings(max_epoch=epochs, num_point=16))
    rates = np.array([plan.schedule(step)[0] for step in range(plan.steps)]) / plan.settings.learning_rate
    assert rates.max() > 0.99
    assert 0 < rates[-1] < 0.01


def test_input_dropout_is_on_for_the_multi_scale_networks_only():
    shares = {
        name: make_plan(Settings(model=name, num_point=16)).batch_maker.augmentation.input_dropout
        for name in ("pointnet2_cls_ssg", "pointnet2_cls_msg", "mrg")
    }
    assert list(shares.values()) == [0, 0.95, 0.95]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decay_step": 5}, "--decay_step is used only with --recipe paper"),
        ({"momentum": 0.5}, "--momentum is used only with --optimizer momentum"),
        ({"block_size": 2.0}, "--block_size is used only by sem_seg"),
        ({"task": "part_seg", "model": "mrg"}, "one of ssg, msg, pointnet"),
        ({"validation": 1.0}, "validation=1.0"),
        ({"task": "part_seg", "cut_mix": True}, "--cut_mix is used only by cls"),
        ({"weight_decay": -0.1}, "weight_decay=-0.1"),
    ],
)
def test_ignored_and_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Settings(**settings)


def test_coarse_is_refused_where_it_would_change_nothing():
    with pytest.raises(InputError, match="--coarse is not used by pointnet"):
        make_plan(Settings(model="pointnet", num_point=16, coarse=0.5))
