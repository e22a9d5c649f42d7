"""Reads pickled lists of arrays without running anything that the file chooses.

NumPy's own unpickling trusts a file's types, and an array of objects is an array of raw pointers. So the
file only ever reaches these stand-ins, which can build nothing but numbers from bytes.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from pointnet2_tf.errors import InputError


def _text(value: str | bytes) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


class _Type:
    def __init__(self, code: str | bytes, *_: object) -> None:
        if not re.fullmatch(r"[biuf]\d", _text(code)):
            raise pickle.UnpicklingError(f"it holds an array of type {_text(code)!r}")
        self.dtype = np.dtype(_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if _text(state[1]) == ">" else "<")


class _Array:
    values: np.ndarray

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, content = state
        self.values = np.frombuffer(content, kind.dtype).reshape(shape, order="F" if fortran else "C")


def _from_buffer(content: bytes, kind: _Type, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, kind, order == "F", content))
    return array


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # Python 3's bytes in protocol 2.
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("._core", ".core"), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
        return lambda *arguments: stand_in(*arguments)  # A file can set attributes of what it is handed.


def read_array_lists(path: Path, count: int) -> list[list[np.ndarray]]:
    """The `count` consecutive pickles of a file, from Python 2 or 3, each a list of arrays of numbers."""
    try:
        with path.open("rb") as file:
            lists = [_Unpickler(file, encoding="bytes").load() for _ in range(count)]
        if not all(type(items) is list and all(type(item) is _Array for item in items) for items in lists):
            raise pickle.UnpicklingError("it holds something else")
        return [[item.values for item in items] for items in lists]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except Exception as error:  # A damaged pickle may raise nearly anything.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path} is not {count} whole pickled lists of arrays of numbers: {cause}") from None
