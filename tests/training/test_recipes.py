import numpy as np
import pytest

from pointnet2_tf.errors import InputError
from pointnet2_tf.training import Settings
from pointnet2_tf.training.plan import make_plan


def test_the_paper_recipe_is_the_authors_schedule():
    plan = make_plan(Settings(recipe="paper", num_point=16))
    assert (plan.settings.batch_size, plan.settings.max_epoch) == (16, 251)
    assert (plan.recipe.weight_decay, plan.recipe.label_smoothing) == (0, 0)
    expected = {
        0: (1e-3, 0.5),
        12_499: (1e-3, 0.5),
        12_500: (7e-4, 0.75),
        25_000: (4.9e-4, 0.875),
        10**6: (1e-5, 0.99),
    }
    for step, values in expected.items():
        assert plan.schedule(step) == pytest.approx(values)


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
    ],
)
def test_ignored_and_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Settings(**settings)
