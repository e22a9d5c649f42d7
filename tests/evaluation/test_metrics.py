"""Cases worked out by counting."""

import numpy as np
import pytest

from pointnet2_tf.evaluation import metrics

TRUTH = np.array([0, 0, 0, 1, 1, -1])
PREDICTED = np.array([0, 0, 1, 1, 2, 3])
MATRIX = metrics.confusion_matrix(TRUTH, PREDICTED, 4)


def test_accuracies_leave_out_ignored_points_and_absent_classes():
    scores = metrics.accuracies(MATRIX, "abcd")
    assert scores["accuracy"] == pytest.approx(3 / 5)
    assert scores["class_accuracy"] == pytest.approx({"a": 2 / 3, "b": 1 / 2})
    assert scores["mean_class_accuracy"] == pytest.approx(7 / 12)


def test_a_class_that_is_only_predicted_has_an_iou_of_zero():
    assert metrics.class_ious(MATRIX, "abcd") == pytest.approx({"a": 2 / 3, "b": 1 / 3, "c": 0})


def test_a_part_that_is_absent_and_not_predicted_scores_one():
    assert metrics.shape_iou(MATRIX, [0, 1, 2, 3]) == pytest.approx((2 / 3 + 1 / 3 + 0 + 1) / 4)


def test_each_voxel_takes_its_commonest_label():
    xyz = np.array([[0, 0, 0], [0.5, 0.5, 0.5], [0.9, 0, 0], [0, 0, 1.2], [0, 0.1, 1.3], [7, 0, 0]]) + 5e6
    first, second = metrics.voxel_majorities(xyz, 1, np.array([2, 1, 2, 3, 0, 1]), np.array([0, 4, 4, 1, 1, 2]))
    assert sorted(zip(first, second, strict=True)) == [(0, 1), (1, 2), (2, 4)]
