"""Splitting by class, and matching classes by name."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pointnet2_tf.data.clouds import Clouds, Dataset
from pointnet2_tf.data.layout import SOLE_CLASS
from pointnet2_tf.errors import InputError


def stratified_split(labels: ArrayLike, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Holds out `fraction` of each class. Returns the sorted indices `(kept, held_out)`.

    Every class keeps at least one example, and gives at least one if it has two and `fraction` is not 0.
    """
    if not 0 <= fraction < 1:
        raise InputError(f"`fraction` must be at least 0 and below 1. Received: fraction={fraction}")
    if seed < 0:
        raise InputError(f"`seed` must not be negative. Received: seed={seed}")
    labels = np.asarray(labels)
    # Unlike Generator's, RandomState's streams stay the same in every NumPy release.
    shuffled = np.random.RandomState(np.random.PCG64(seed)).permutation(len(labels))
    held_out = np.zeros(len(labels), bool)
    for label in np.unique(labels) if fraction else ():
        members = shuffled[labels[shuffled] == label]
        held_out[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def match_name(name: str, known: Collection[str]) -> str | None:
    """`name` if it is known, else the one known name that differs only in letter case, else None."""
    if name in known:
        return name
    alike = [other for other in known if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def relabel(
    dataset: Dataset,
    class_names: Sequence[str],
    *,
    label_values: Sequence[int] = (),
    category_names: Sequence[str] = (),
    category_parts: Sequence[Sequence[int]] = (),
) -> Dataset:
    """Renumbers the labels so that they index a model's `class_names`. Unknown classes are refused.

    The arguments are those of the data set that the model was trained on. Classes of shapes and categories
    are matched by name, parts by category and label value, and the classes of scenes by label value.

    Example:
        >>> test = relabel(test, trained.class_names, label_values=trained.label_values)
    """
    if not dataset.label_values:
        dataset = _with_cloud_labels(dataset, dataset.class_names, class_names, "classes")
        return dataclasses.replace(dataset, class_names=tuple(class_names))

    keys = _point_keys(dataset.label_values, dataset.category_parts)
    if names := dataset.category_names:
        # Files in no category folder can only be of the one category that the other side has.
        if len(names) == len(category_names) == 1 and SOLE_CLASS in (*names, *category_names):
            names = tuple(category_names)
        dataset = _with_cloud_labels(dataset, names, category_names, "categories")
        categories = _name_table(names, category_names)
        keys = [(int(categories[category]), value) for category, value in keys]
    if set(dataset.class_names) <= set(class_names):  # Two releases may number the same classes differently.
        table = _name_table(dataset.class_names, class_names)
    else:
        numbers = {key: number for number, key in enumerate(_point_keys(label_values, category_parts))}
        table = np.array([numbers.get(key, -1) for key in keys])
    return dataclasses.replace(
        dataset,
        train=_with_point_labels(dataset.train, table, dataset, class_names),
        test=_with_point_labels(dataset.test, table, dataset, class_names),
        class_names=tuple(class_names),
        label_values=tuple(label_values),
        category_names=tuple(category_names),
        category_parts=tuple(map(tuple, category_parts)),
    )


def _name_table(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """The place of each name among `known`, or -1."""
    numbers = {name: number for number, name in enumerate(known)}
    matches = [match_name(name, numbers) for name in names]
    return np.array([-1 if match is None else numbers[match] for match in matches], np.int32)


def _with_cloud_labels(dataset: Dataset, names: Sequence[str], known: Sequence[str], noun: str) -> Dataset:
    table = _name_table(names, known)
    used = np.union1d(dataset.train.labels, dataset.test.labels)
    if unknown := [names[label] for label in used if table[label] < 0]:
        raise InputError(
            f"The data has {noun} that the model does not know: {_listed(unknown)}. It knows {_listed(known)}"
        )
    train, test = (dataclasses.replace(clouds, labels=table[clouds.labels]) for clouds in (dataset.train, dataset.test))
    return dataclasses.replace(dataset, train=train, test=test)


def _point_keys(values: Sequence[int], category_parts: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """The category and label value of each class. Scenes are all of category 0."""
    categories = {part: category for category, parts in enumerate(category_parts) for part in parts}
    return [(categories.get(number, 0), value) for number, value in enumerate(values)]


def _with_point_labels(clouds: Clouds, table: np.ndarray, dataset: Dataset, known: Sequence[str]) -> Clouds:
    if clouds.row_labels is None:
        return clouds
    table = np.append(table, -1).astype(clouds.row_labels.dtype)  # An ignored point's -1 reads the last.
    renumbered = table[clouds.row_labels]
    for name, start, size in zip(clouds.names, clouds.starts, clouds.sizes, strict=True):
        old, new = clouds.row_labels[start : start + size], renumbered[start : start + size]
        if (unknown := np.unique(old[(new < 0) & (old >= 0)])).size:
            values = ", ".join(str(dataset.label_values[number]) for number in unknown[:10])
            fix = "" if dataset.category_names else ". To leave their points out, pass --ignore_label"
            raise InputError(
                f"{name} has labels that the model does not know: {values}. It knows {_listed(known)}{fix}"
            )
    return dataclasses.replace(clouds, row_labels=renumbered)


def _listed(names: Sequence[str], shown: int = 10) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest
