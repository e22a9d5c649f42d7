"""One file in, one cloud out, and back. Nothing here imports TensorFlow.

>>> cloud = io.read("tile.laz")
>>> points = cloud.columns(["intensity"])  # (N, 4)
>>> io.write_labels("tile.laz", "labelled.laz", labels)
"""

from pointnet2_tf.io.cloud import Cloud
from pointnet2_tf.io.formats import (
    LABEL_SUFFIXES,
    SUFFIXES,
    check_label_destination,
    read,
    write,
    write_labels,
)

__all__ = ["LABEL_SUFFIXES", "SUFFIXES", "Cloud", "check_label_destination", "read", "write", "write_labels"]
