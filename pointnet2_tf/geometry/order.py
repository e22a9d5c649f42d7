"""A pseudo-random order of points that is a pure function of the set."""

from collections.abc import Callable
from typing import Any

import numpy as np

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))


def column_keys(width: int, seed: Any) -> Any:
    """One uint64 for each column, so that swapping two coordinates changes a row's hash."""
    return (seed * np.uint64(width) + np.arange(1, width + 1, dtype=np.uint64)) * _GOLDEN_RATIO


def scramble(bits: Any, shift_right: Callable[[Any, Any], Any], xor: Callable[[Any, Any], Any]) -> Any:
    """SplitMix64's output function, on uint64 arrays of NumPy or TensorFlow.

    Saved models depend on it: another function would change every prediction a little.
    """
    for shift, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
        bits = xor(bits, shift_right(bits, np.uint64(shift))) * multiplier
    return xor(bits, shift_right(bits, np.uint64(31)))


def point_order(points: np.ndarray, seed: int = 0) -> np.ndarray:
    """The indices `(N,)` that put `points` `(N,W)` in the order in which a model takes them."""
    bits = (points.astype(np.float64) + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
    keys = column_keys(points.shape[1], np.uint64(seed))
    hashes = scramble(bits + keys, np.right_shift, np.bitwise_xor).sum(axis=1)
    return np.argsort(~(hashes >> np.uint64(1)), kind="stable")
