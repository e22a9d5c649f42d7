"""Collections of labelled point clouds of any sizes."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pointnet2_tf.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Clouds:
    """Labelled clouds, stored end to end in one array that may be memory-mapped.

    Attributes:
        rows: `(total, D+C)` float32 or float64, in the user's own units.
        starts, sizes: `(n,)` int64. Cloud `i` is `rows[starts[i] : starts[i] + sizes[i]]`.
        labels: `(n,)` int32.
        names: a stable name for each cloud, such as "chair/train/a.off" or "train0.h5:17".
        row_labels: `(total,)`, a label for each point, if the data has them.

    Example:
        >>> clouds = Clouds.from_arrays([np.zeros((5, 3)), np.ones((8, 3))], [0, 1])
        >>> clouds[1].shape
        (8, 3)
    """

    rows: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray
    names: tuple[str, ...]
    row_labels: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: np.ndarray, sizes: ArrayLike, labels: ArrayLike, names: Sequence[str]) -> Self:
        """Wraps clouds that already lie end to end, unchecked and without a copy."""
        sizes = np.asarray(sizes, np.int64)
        return cls(rows, np.cumsum(sizes) - sizes, sizes, np.asarray(labels, np.int32), tuple(names))

    @classmethod
    def from_arrays(
        cls,
        points: np.ndarray | Sequence[ArrayLike],
        labels: ArrayLike,
        point_labels: Sequence[ArrayLike] | None = None,
    ) -> Self:
        """Checks and wraps an `(n, N, W)` array or a list of `(N_i, W)` arrays, with `(n,)` class numbers.

        For segmentation, `labels` are the categories and `point_labels` has a class for each point, or -1.
        """
        clouds = [_checked_cloud(cloud, index) for index, cloud in enumerate(points)]
        if not clouds:
            raise InputError("`points` holds no clouds")
        width = clouds[0].shape[1]
        for index, cloud in enumerate(clouds):
            if cloud.shape[1] != width:
                raise InputError(f"`points[{index}]` has {cloud.shape[1]} columns, but `points[0]` has {width}")
        if isinstance(points, np.ndarray) and points.ndim == 3:
            rows = points.reshape(-1, width)
        else:
            rows = np.concatenate(clouds)
        whole = cls.from_rows(
            rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False),
            [len(cloud) for cloud in clouds],
            checked_labels(labels, len(clouds), "`labels`"),
            [str(index) for index in range(len(clouds))],
        )
        if point_labels is None:
            return whole
        each = [np.asarray(own) for own in point_labels]
        if [own.shape for own in each] != [(len(cloud),) for cloud in clouds] or any(
            own.dtype.kind not in "iu" for own in each
        ):
            raise InputError("`point_labels` must hold an integer for each point of each cloud")
        return dataclasses.replace(whole, row_labels=np.concatenate(each, dtype=np.int32))

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls.from_rows(np.empty((0, width), np.float32), [], [], [])

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int | np.integer) -> np.ndarray:
        return self.rows[self._span(index)]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} clouds of {self.width} {self.rows.dtype} columns>"

    def point_labels(self, index: int | np.integer) -> np.ndarray | None:
        """The label of each point of one cloud, or None if only whole clouds are labelled."""
        return None if self.row_labels is None else self.row_labels[self._span(index)]

    def select(self, indices: ArrayLike) -> Self:
        """The clouds at `indices`, or where a mask is true. No point is copied."""
        chosen = np.arange(len(self))[np.asarray(indices) if np.size(indices) else slice(0)]
        return dataclasses.replace(
            self,
            starts=self.starts[chosen],
            sizes=self.sizes[chosen],
            labels=self.labels[chosen],
            names=tuple(self.names[index] for index in chosen),
        )

    def _span(self, index: int | np.integer) -> slice:
        start = self.starts[index]
        return slice(start, start + self.sizes[index])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A data set, ready for a pipeline.

    Attributes:
        train, test: empty when absent or not asked for.
        class_names: indexed by label.
        features: the names of the columns after xyz.
        up_axis: the axis that the points now have.
        description: one line that says what was found.
        made_split: the names of the test clouds if the data came without a split, else None.
        fingerprint: identifies the files' content, wherever they lie and however they were loaded.
        label_values: for segmentation, the integer that the files use for each class.
        category_names: for parts, the kinds of shape, which `Clouds.labels` then indexes.
        category_parts: the classes that belong to each category.
        ignored_values: the integers in the files whose points have the label -1.
    """

    train: Clouds
    test: Clouds
    class_names: tuple[str, ...]
    features: tuple[str, ...]
    up_axis: str
    description: str
    made_split: tuple[str, ...] | None
    fingerprint: str
    label_values: tuple[int, ...] = ()
    category_names: tuple[str, ...] = ()
    category_parts: tuple[tuple[int, ...], ...] = ()
    ignored_values: tuple[int, ...] = ()


def checked_labels(labels: ArrayLike, count: int, subject: str, limit: int = 2**31) -> np.ndarray:
    """`(count,)` int32 from a row or column of whole numbers below `limit`. Errors start with `subject`."""
    labels = np.asarray(labels)
    if labels.shape not in ((count,), (count, 1)) or labels.dtype.kind not in "biuf":
        raise InputError(
            f"{subject} must hold a class number for each of the {count} clouds. "
            f"Received: shape={labels.shape}, dtype={labels.dtype}"
        )
    numbers = labels.ravel().astype(np.float64)
    wrong = np.flatnonzero((numbers < 0) | (numbers >= limit) | (numbers != np.floor(numbers)))
    if wrong.size:
        raise InputError(
            f"{subject} is out of range for cloud {wrong[0]}: "
            f"{labels.flat[wrong[0]]} is not a whole number from 0 to {limit - 1}"
        )
    return numbers.astype(np.int32)


def _checked_cloud(points: ArrayLike, index: int) -> np.ndarray:
    cloud = np.asarray(points)
    if cloud.ndim != 2 or cloud.size == 0 or cloud.dtype.kind not in "iuf":
        raise InputError(
            f"`points[{index}]` must be a cloud of numbers with shape (points, columns). "
            f"Received: shape={cloud.shape}, dtype={cloud.dtype}"
        )
    if not np.isfinite(cloud).all():
        raise InputError(f"`points[{index}]` holds a NaN or infinite value")
    return cloud
