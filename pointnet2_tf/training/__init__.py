"""Recipes, run folders and the training loop behind `pointnet2 train`."""

from pointnet2_tf.training.folds import cross_validate
from pointnet2_tf.training.run import train
from pointnet2_tf.training.settings import Settings

__all__ = ["Settings", "cross_validate", "train"]
