"""The paper's networks, and trained models that take raw points."""

from pointnet2_tf.models.builders import classifier, part_segmenter, scene_segmenter
from pointnet2_tf.models.classification import Classifier
from pointnet2_tf.models.segmentation import Segmenter

__all__ = ["Classifier", "Segmenter", "classifier", "part_segmenter", "scene_segmenter"]
