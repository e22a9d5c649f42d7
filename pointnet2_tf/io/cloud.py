"""The points of one file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.io.names import COLUMNS_HINT, UNNAMED, canonical


@dataclass(frozen=True, eq=False)
class Cloud:
    """N points and what is known about each.

    Attributes:
        xyz: float64 `(N,3)`, in the file's own units. Subtract an origin before narrowing it.
        attributes: `"normal"` `(N,3)`, `"color"` `(N,3)` in 0..1, and `(N,)` arrays such as `"intensity"`,
            `"return_number"` and `"number_of_returns"` under their lower-case names. A column whose
            meaning is unknown is named by its place, as in `"column4"`.
        labels: int64 `(N,)`, or None.
        faces: `(F,3)` indices into `xyz` for a mesh that was not sampled, else None.
        rows: `(N,)`, the row of the file that each point came from; None if no row was left out.
        source: the file, for messages.
    """

    xyz: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    labels: np.ndarray | None = None
    faces: np.ndarray | None = None
    rows: np.ndarray | None = None
    source: str = "the cloud"

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyz", np.asarray(self.xyz, np.float64))
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3:
            raise InputError(f"`xyz` must have shape (N, 3). Received: shape {self.xyz.shape}")
        if self.labels is not None:
            object.__setattr__(self, "labels", as_labels(self.labels, len(self)))
        for name, values in self.attributes.items():
            if np.shape(values)[:1] != (len(self),):
                raise InputError(
                    f"`{name}` must have a row for each of {len(self)} points. Received: shape {np.shape(values)}"
                )

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def normals(self) -> np.ndarray | None:
        return self.attributes.get("normal")

    @property
    def colors(self) -> np.ndarray | None:
        return self.attributes.get("color")

    @property
    def intensity(self) -> np.ndarray | None:
        return self.attributes.get("intensity")

    def columns(self, features: Sequence[str] = ()) -> np.ndarray:
        """Returns float64 `(N,3+C)`: xyz, then the named attributes. A missing one is an error.

        >>> cloud.columns(["color", "intensity"]).shape
        (110000, 7)
        """
        return np.column_stack([self.xyz, *map(self._feature, features)])

    def _feature(self, name: str) -> np.ndarray:
        values = self.attributes.get(name, self.attributes.get(canonical(name)))
        if values is None:
            held = ", ".join(["x, y, z", *self.attributes])
            hint = f"; {COLUMNS_HINT}" if any(map(UNNAMED.fullmatch, self.attributes)) else ""
            raise InputError(f"{self.source}: has no `{name}`, only {held}{hint}")
        return values


def is_whole(values: np.ndarray) -> bool:
    """Whether every value is an integer, whatever its type."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "biu"
    return bool(np.all((np.rint(values) == values) & (np.abs(values) < np.float64(2**63))))


def as_labels(labels: np.ndarray | Sequence[int], count: int) -> np.ndarray:
    """Checks that there is an integer for each of `count` points, and returns them as int64."""
    labels = np.asarray(labels)
    if labels.shape != (count,) or not is_whole(labels):
        raise InputError(
            f"`labels` must hold an integer for each of {count} points. "
            f"Received: {labels.dtype} of shape {labels.shape}"
        )
    return labels.astype(np.int64, copy=False)
