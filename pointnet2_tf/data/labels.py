"""Splitting by class, and matching classes by name."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pointnet2_tf.data.clouds import Clouds, Dataset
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


def relabel(dataset: Dataset, class_names: Sequence[str]) -> Dataset:
    """Renumbers the labels so that they index a model's `class_names`. Unknown classes are refused."""
    numbers = {name: number for number, name in enumerate(class_names)}
    matches = [match_name(name, numbers) for name in dataset.class_names]
    table = np.array([-1 if match is None else numbers[match] for match in matches], np.int32)
    used = np.union1d(dataset.train.labels, dataset.test.labels)
    if unknown := [dataset.class_names[label] for label in used if table[label] < 0]:
        raise InputError(
            f"The data has classes that the model does not know: {_listed(unknown)}. "
            f"It knows {_listed(class_names)}"
        )

    def renumbered(clouds: Clouds) -> Clouds:
        return dataclasses.replace(clouds, labels=table[clouds.labels])

    return dataclasses.replace(
        dataset,
        train=renumbered(dataset.train),
        test=renumbered(dataset.test),
        class_names=tuple(class_names),
    )


def _listed(names: Sequence[str], shown: int = 10) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest
