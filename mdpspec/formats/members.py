"""The members of an .npz file, each checked as it is read; and the spec that some files carry.

That spec is for rewards that no table can hold: continuous, or too many to list. It reads only the
files that were saved with it, and is compiled only to simulate, so solving never depends on it.
"""

import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from mdpspec.core.grid import Cell
from mdpspec.core.model import Recipe
from mdpspec.lang.check.declarations import Constant
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.diagnostics import Source
from mdpspec.support.limits import limit, require_memory, require_within

Contents = dict[str, Array]  # The members to write, by name.


class Members:
    """Gives each member once it is checked. A fault is a `ValueError`, or one of `zipfile`'s."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path, self._zip = path, zipfile.ZipFile(file)
        self._sizes = {each.filename: each.file_size for each in self._zip.infolist()}
        require_memory(sum(self._sizes.values()), "the archive holds large arrays", path)

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._sizes

    def array(self, name: str, dtype: str, *shape: int | None) -> Array:
        """A member of this shape, where None is any length."""
        require(name in self, f"`{name}` is missing")
        self._check_header(name, dtype, shape)
        with self._zip.open(f"{name}.npy") as file:  # Reading to the end verifies the checksum.
            array = np.ascontiguousarray(npy.read_array(file), dtype)
        require(dtype != "f8" or np.isfinite(array).all(), f"`{name}` is not finite")
        return array

    def _check_header(self, name: str, dtype: str, shape: tuple[int | None, ...]) -> None:
        """NumPy allocates whatever a header asks for."""
        with self._zip.open(f"{name}.npy") as file:
            require(npy.read_magic(file) == (1, 0), f"`{name}` has a strange header")
            found, _, stored = npy.read_array_header_1_0(file)
            left = self._sizes[file.name] - file.tell()
        fits = len(found) == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
        )
        require(fits and np.can_cast(stored, dtype, "same_kind"), f"`{name}` does not fit")
        require(math.prod(found) * stored.itemsize == left, f"`{name}` has the wrong size")
        require_within("transitions", math.prod(found), f"`{name}` has {{}} entries", self.path)

    def content(self, name: str) -> bytes:
        return self.array(name, "u1", None).tobytes()

    def optional(self, name: str, length: int) -> Array | None:
        return self.array(name, "f8", length) if name in self else None

    def indices(self, name: str, length: int | None, lowest: int, highest: int) -> Ints:
        array = self.array(name, "i4", length)
        require(lowest <= array.min() and array.max() <= highest, f"`{name}` is out of range")
        return array

    def offsets(self, name: str, runs: int, shortest: int) -> Ints:
        array = self.indices(name, runs + 1, 0, limit("transitions"))
        require(array[0] == 0 and np.diff(array).min() >= shortest, f"`{name}` is out of order")
        return array

    def distributions(self, name: str, first: Ints) -> Array:
        array = self.array(name, "f8", int(first[-1]))
        sums = np.add.reduceat(array, first[:-1])
        holds = array.min() >= 0 and 1 - 1e-8 < sums.min() <= sums.max() < 1 + 1e-8
        require(holds, f"`{name}` does not sum to 1")
        return array


def as_member(content: bytes) -> Array:
    return np.frombuffer(content, np.uint8)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def texts(items: object) -> tuple[str, ...]:
    if not (isinstance(items, list) and set(map(type, items)) <= {str}):
        raise ValueError("a name is not text")
    return tuple(items)


def recipe_entry(recipe: Recipe, arrays: Contents) -> dict[str, Any]:
    arrays["spec_text"] = as_member(recipe.source.text.encode())
    arrays["spec_drawn"] = recipe.drawn
    arrays |= {f"spec_file_{n}": as_member(each) for n, each in enumerate(recipe.files.values())}
    params = {name: _entry(value) for name, value in recipe.params.items()}
    name = os.path.basename(recipe.source.path)
    return {"name": name, "files": list(recipe.files), "params": params}


def read_recipe(members: Members, entry: Any, clocked: bool) -> Recipe:
    names = enumerate(texts(entry["files"]))
    return Recipe(
        Source(f"{members.path}/{entry['name']}", members.content("spec_text").decode()),
        {name: members.content(f"spec_file_{number}") for number, name in names},
        {name: _value(value) for name, value in entry["params"].items()},
        clocked,
        members.array("spec_drawn", "f8", None),
    )


def _entry(value: Any) -> Any:
    """A parameter's value as JSON. What JSON lacks is an object whose one key names the kind."""
    match value:
        case Constant(text):
            return {"written": text}
        case Cell(row, col):
            return {"cell": [int(row), int(col)]}
        case bool() | int() | float():
            return value
        case str() | PurePath():
            return str(value)
        case Mapping():
            return {"table": [[_entry(key), _entry(each)] for key, each in value.items()]}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case set() | frozenset():
            return {"set": list(map(_entry, value))}
        case list() | tuple():
            return list(map(_entry, value))
    array = np.asarray(value)
    is_numeric = array.ndim and array.size and array.dtype.kind in "biuf"
    return {"array": array.tolist()} if is_numeric else _entry(array.tolist())


def _value(entry: Any) -> Any:
    match entry:
        case {"written": str(text)}:
            return Constant(text)
        case {"cell": [int(row), int(col)]}:
            return Cell(row, col)
        case {"table": pairs}:
            return {_value(key): _value(each) for key, each in pairs}
        case {"range": ends}:
            return range(*ends)
        case {"set": members}:
            return set(map(_value, members))
        case {"array": rows}:
            return np.array(rows)
        case list():
            return list(map(_value, entry))
    require(isinstance(entry, int | float | str), "a parameter has a strange value")
    return entry
