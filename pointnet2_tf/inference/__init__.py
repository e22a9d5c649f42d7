"""From raw points to answers: voting, whole scenes, files and the export."""

from pointnet2_tf.inference.export import export
from pointnet2_tf.inference.files import FileOptions, classify_files, segment_file
from pointnet2_tf.inference.predictor import Predictor
from pointnet2_tf.inference.scenes import label_scene

__all__ = ["FileOptions", "Predictor", "classify_files", "export", "label_scene", "segment_file"]
