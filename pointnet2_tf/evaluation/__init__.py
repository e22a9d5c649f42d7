"""Metrics and plots."""

from pointnet2_tf.evaluation.scoring import load_test_split, score

__all__ = ["load_test_split", "score"]
