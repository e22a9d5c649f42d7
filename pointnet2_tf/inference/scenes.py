"""Labels every point of a scene of any size, from overlapping blocks."""

import itertools

import numpy as np

from pointnet2_tf.geometry.axes import axis_index
from pointnet2_tf.geometry.blocks import BlockIndex
from pointnet2_tf.inference.predictor import Predictor
from pointnet2_tf.progress import bar

# A block far denser than those of training is cut into interleaved parts, to bound the memory.
_MOST_BLOCK_POINTS = 2**18


def label_scene(predictor: Predictor, points: np.ndarray) -> np.ndarray:
    """The class `(N,)` of each of the finite `points` `(N,3+C)`.

    The blocks that hold a point vote with their probabilities, and count for less near their edges. A model
    of the paper's recipe takes a plain majority instead.
    """
    metadata = predictor.model.metadata
    index = BlockIndex(points, metadata.block_size or 0, axis_index(metadata.up_axis))
    parts = (
        (block.indices[first::count], block.weights[first::count])
        for block in bar(index.cover(), total=index.count_blocks(), desc="Labelling", unit="block", delay=2)
        for count in [-(-len(block.indices) // _MOST_BLOCK_POINTS)]
        for first in range(count)
    )
    behind, ahead = itertools.tee(parts)
    votes = np.zeros((len(points), len(metadata.class_names)), np.float32)
    answers = predictor.probabilities(points[indices] for indices, _ in ahead)
    for probabilities, (indices, weights) in zip(answers, behind, strict=True):
        if metadata.majority_vote:
            votes[indices, probabilities.argmax(axis=1)] += 1 + 1e-3 * weights  # The weight settles ties.
        else:
            votes[indices] += probabilities * weights[:, None]
    return votes.argmax(axis=1)
