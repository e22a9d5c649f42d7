"""The SHREC15 release: meshes named `T<number>.off`, and their classes in `test.cla`."""

import itertools
import re
from pathlib import Path

from pointnet2_tf.data.folders import walk
from pointnet2_tf.data.layout import Entry, Layout, read_lines
from pointnet2_tf.errors import InputError

KIND = "SHREC15"
CLASS_FILE = "test.cla"

_MESH_NAME = re.compile(r"T(\d+)\.off", re.IGNORECASE)


def shrec15_layout(root: Path) -> Layout | None:
    """The release that lies anywhere under `root`, or None if `root` holds something else."""
    files = list(walk(root)) if root.is_dir() else []
    meshes = [(int(match[1]), parts) for parts in files if (match := _MESH_NAME.fullmatch(parts[-1]))]
    if not meshes:
        return None
    listings = sorted(path for path in root.rglob("*") if path.name.lower() == CLASS_FILE)
    if not listings:
        if len(meshes) == len(files) and len({parts[:-1] for parts in files}) == 1:
            raise InputError(f"{root} has SHREC15's meshes but not {CLASS_FILE}, which gives their classes")
        return None
    if len(listings) > 1:
        raise InputError(f"{listings[0]} and {listings[1]} both give classes. Pass the folder of one of them")

    paths: dict[int, str] = {}
    for number, parts in meshes:
        if paths.setdefault(number, file := "/".join(parts)) != file:
            raise InputError(f"{root / file} and {paths[number]} are both model {number}. Remove one of them")
    classes = read_classes(listings[0])
    class_names = tuple(sorted(classes))
    entries = []
    for label, name in enumerate(class_names):
        for number in sorted(classes[name]):
            if number not in paths:
                raise InputError(f"{listings[0]} lists model {number}, but {root} holds no T{number}.off")
            entries.append(Entry(paths.pop(number), label))
    remarks = [f"ignored {len(paths)} that {CLASS_FILE} omits, such as {min(paths.values())}"] if paths else []
    return Layout(root, KIND, class_names, {"train": entries}, remarks=tuple(remarks))


def read_classes(path: Path) -> dict[str, list[int]]:
    """The model numbers of each class that has any, from a Princeton Shape Benchmark `.cla` file."""
    header, *lines = read_lines(path) or [""]
    if not header.upper().startswith("PSB"):
        raise InputError(f"{path} is not a class file: it does not start with PSB")
    words = iter(" ".join(lines).split())
    classes: dict[str, list[int]] = {}
    try:
        _, total = map(int, itertools.islice(words, 2))
        for name in words:
            _parent, count = itertools.islice(words, 2)
            for number in itertools.islice(words, int(count)):
                classes.setdefault(name, []).append(int(number))
    except ValueError:
        raise InputError(
            f"{path} is damaged: each class needs a name, a parent and a count, then that many model numbers"
        ) from None
    numbers = list(itertools.chain.from_iterable(classes.values()))
    if not 0 < total == len(numbers) == len(set(numbers)):
        raise InputError(
            f"{path} is damaged: it announces {total} models, "
            f"and lists {len(numbers)}, of which {len(set(numbers))} are distinct"
        )
    return classes
