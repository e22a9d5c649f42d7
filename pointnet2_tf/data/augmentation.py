"""Random changes to normalised clouds."""

import dataclasses

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry import rotations
from pointnet2_tf.geometry.axes import axis_index

ROTATIONS = ("none", "up", "any")
# The authors clip each tilt at three deviations, and jitter at five.
_TILT_CLIP, _JITTER_CLIP = 3, 5


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The defaults are the authors', for classification.

    Attributes:
        rotate: "none", "up" for any angle about `up_axis`, or "any".
        tilt: The deviation, in radians, of a small turn about each axis.
        scale: The range of a random factor, which is drawn for each axis if `stretch`.
        shift: The largest move along each axis.
        jitter: The deviation of the noise on each coordinate.
        input_dropout: Each cloud loses a share of its points that is drawn from zero up to this.
        mirror: Whether to negate X, or Y if X is up, in half the clouds.
    """

    rotate: str = "up"
    up_axis: str = "z"
    tilt: float = 0.06
    scale: tuple[float, float] = (0.8, 1.25)
    stretch: bool = False
    shift: float = 0.1
    jitter: float = 0.01
    input_dropout: float = 0.0
    mirror: bool = False

    def __post_init__(self) -> None:
        if self.rotate not in ROTATIONS:
            raise InputError(f"`rotate` must be one of {', '.join(ROTATIONS)}. Received: rotate={self.rotate!r}")
        if not 0 <= self.input_dropout < 1:
            raise InputError(
                f"`input_dropout` must be at least 0 and below 1. Received: input_dropout={self.input_dropout}"
            )

    def matrices(self, rng: np.random.Generator, count: int, dimensions: int) -> np.ndarray:
        """`(count,D,D)`: each cloud's scaling and reflection, then its rotation and tilt."""
        factors = rng.uniform(*self.scale, (count, 1, dimensions if self.stretch else 1))
        matrices = np.eye(dimensions) * factors
        if self.mirror:
            sideways = 1 if axis_index(self.up_axis) == 0 else 0
            matrices[:, sideways] *= rng.choice([-1, 1], (count, 1))
        angles = np.clip(rng.normal(size=(count, 3)), -_TILT_CLIP, _TILT_CLIP) * self.tilt
        if dimensions == 2:
            turn = 0 if self.rotate == "none" else rng.uniform(0, 2 * np.pi, count)
            matrices = matrices @ rotations.about_up(angles[:, 0] + turn, self.up_axis, 2)
        elif dimensions == 3:
            if self.rotate == "up":
                matrices = matrices @ rotations.about_up(rng.uniform(0, 2 * np.pi, count), self.up_axis)
            elif self.rotate == "any":
                matrices = matrices @ rotations.uniform(rng, count)
            matrices = matrices @ rotations.tilts(angles)
        return matrices.astype(np.float32)

    def offsets(self, rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
        """`(B,N,D)`: each cloud's shift plus each point's jitter."""
        noise = np.clip(rng.standard_normal(shape, np.float32), -_JITTER_CLIP, _JITTER_CLIP) * self.jitter
        return noise + rng.uniform(-self.shift, self.shift, (shape[0], 1, shape[2])).astype(np.float32)

    def kept(self, rng: np.random.Generator, lengths: np.ndarray) -> np.ndarray:
        """How many points each cloud keeps. They are in random order, so dropping means keeping a prefix."""
        share = 1 - rng.uniform(0, self.input_dropout, len(lengths))
        return np.maximum(rng.binomial(lengths, share), 1).astype(np.int32)


UNCHANGED = Augmentation("none", tilt=0, scale=(1, 1), shift=0, jitter=0)
