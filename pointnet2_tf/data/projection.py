"""The principal components that reduce 300 intrinsic signatures to a model's 64 features."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry.intrinsic import BLOCKS, SCALES, SIGNATURE_WIDTH

FEATURE_WIDTH = 64

_LEAST_VARIANCE = 1e-5  # Much below this lies the rounding of the cache, which must not be magnified.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """The map `(signatures - mean) @ components`, with float32 `mean` `(300,)` and `components` `(300,64)`.

    >>> Projection.from_config(json.loads(json.dumps(projection.to_config())))(signatures).shape
    (250, 64)
    """

    mean: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, shapes: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Fits to each shape's signatures `(n,300)` and their weights `(n,)`, one shape at a time."""
        total, sums, products = 0.0, np.zeros(SIGNATURE_WIDTH), np.zeros((SIGNATURE_WIDTH, SIGNATURE_WIDTH))
        for signatures, weights in shapes:
            roots = np.sqrt(weights, dtype=np.float64)
            weighted = signatures * roots[:, None]
            total += roots @ roots
            sums += roots @ weighted
            products += weighted.T @ weighted
        mean = sums / total
        covariance = products / total - np.outer(mean, mean)

        # Each block gets the same variance, whatever its units.
        block_variances = covariance.diagonal().reshape(len(BLOCKS), SCALES).sum(axis=1)
        scales = np.repeat(np.maximum(block_variances, _LEAST_VARIANCE) ** -0.5, SCALES)
        variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
        variances, axes = variances[::-1][:FEATURE_WIDTH], axes[:, ::-1][:, :FEATURE_WIDTH]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(FEATURE_WIDTH)])
        # Halfway to whitening: unscaled, a network sees only the first few; whitened, the last are noise.
        components = scales[:, None] * axes * np.maximum(variances, _LEAST_VARIANCE) ** -0.25
        return cls(mean.astype(np.float32), components.astype(np.float32))

    def __call__(self, signatures: np.ndarray) -> np.ndarray:
        return (signatures - self.mean) @ self.components

    def to_config(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "components": self.components.tolist()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        try:
            return cls(
                np.array(config["mean"], np.float32).reshape(SIGNATURE_WIDTH),
                np.array(config["components"], np.float32).reshape(SIGNATURE_WIDTH, FEATURE_WIDTH),
            )
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"The stored projection is damaged: it needs a `mean` of {SIGNATURE_WIDTH} numbers "
                f"and {SIGNATURE_WIDTH} by {FEATURE_WIDTH} `components`"
            ) from None
