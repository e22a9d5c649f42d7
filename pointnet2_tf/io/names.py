"""The many spellings of a column's name, and the one we use."""

import re
from collections.abc import Iterable

XYZ = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")
COLOR = ("red", "green", "blue")
VECTORS = {"normal": NORMAL, "color": COLOR}
# Where a file has several of these, the first holds its labels.
LABELS = ("label", "classification", "class")

UNNAMED = re.compile(r"column\d+")
UNIT = re.compile(r"\s*(\(.*?\)|\[.*?\])")
COLUMNS_HINT = "name the columns in order, as in --columns x,y,z,intensity,label"


def _axis_spellings(axis: str, index: int) -> str:
    return f"pos{axis} position{axis} point{axis} points{index} coord{axis} {axis}coord {axis}coordinate {axis}m"


_SPELLINGS = {
    "x": f"{_axis_spellings('x', 0)} easting east",
    "y": f"{_axis_spellings('y', 1)} northing north",
    "z": _axis_spellings("z", 2),
    "nx": "normalx normals0",
    "ny": "normaly normals1",
    "nz": "normalz normals2",
    "red": "r rf diffusered colorr",
    "green": "g gf diffusegreen colorg",
    "blue": "b bf diffuseblue colorb",
    "normal": "normals",
    "color": "colors colour colours rgb",
    "intensity": "intensities reflectance reflectivity remission",
    "return_number": "returnnum",
    "number_of_returns": "numreturns",
    "label": "labels semanticlabel",
    "classification": "",
    "class": "classes classid",
}
_CANONICAL = {
    spelling: name for name, spellings in _SPELLINGS.items() for spelling in [name.replace("_", ""), *spellings.split()]
}
_HEIGHTS = ("elevation", "elev", "height", "altitude")


def canonical(name: str) -> str:
    """Turns `"X (m)"` into `"x"` and `"scalar_Intensity"` into `"intensity"`; lower-cases the rest."""
    name = name.strip().lower()
    letters = re.sub(r"[\W_]", "", UNIT.sub("", name)).removeprefix("scalar")
    return _CANONICAL.get(letters, name)


def unnamed(index: int) -> str:
    return f"column{index + 1}"


def canonical_names(names: Iterable[str]) -> list[str]:
    """Gives each column a distinct canonical name. Of two that mean the same, the plainer one gets it."""
    given = [name.strip().lower() for name in names]
    result: list[str] = []
    for index, name in enumerate(given):
        meaning = canonical(name)
        if meaning != name and (meaning in given or meaning in result):
            meaning = name
        result.append(unnamed(index) if meaning in ("", "_", *result) else meaning)
    heights = [index for index, name in enumerate(result) if UNIT.sub("", name) in _HEIGHTS]
    if heights and "z" not in result:
        result[heights[0]] = "z"
    return result


def has_xyz(names: Iterable[str]) -> bool:
    return set(XYZ) <= set(names)


def label_column(names: Iterable[str]) -> int | None:
    """The place of the column that holds the labels, if one does."""
    meanings = canonical_names(names)
    return next((meanings.index(name) for name in LABELS if name in meanings), None)


def is_known(name: str) -> bool:
    """Whether a canonical name is one that we give a meaning."""
    return name in _SPELLINGS
