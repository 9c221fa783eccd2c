"""The arrays inside an .npz file, moved between the disk and memory with no second copy."""

import math
import zipfile
from collections.abc import Callable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from mdpspec.support.arrays import Array, Ints
from mdpspec.support.limits import limit, require_memory, require_within
from mdpspec.support.threads import in_parallel

BYTES_AT_ONCE = 2**18  # So few are still in the cache when their checksum is taken.
ALIGNMENT, WORTH_THREADS = 64, 2**21  # Bytes.


def write_members(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            array = np.ascontiguousarray(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8).data)


class Members:
    """Gives each member once it is checked. A fault is a `ValueError`, or one of `zipfile`'s."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path, self._zip = path, zipfile.ZipFile(file)
        # One block for all: the system gives that in large pages, which fill several times faster.
        self._places, size = {}, 0
        for member in self._zip.infolist():
            self._places[member.filename] = size
            size += member.file_size + -member.file_size % ALIGNMENT
        require_memory(size, "the archive holds large arrays", path)
        self._room = np.empty(size, np.uint8)

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._places

    def together(self, **jobs: Callable[[], Any]) -> dict[str, Any]:
        """Read and check several members, on all cores if they are large."""
        if len(self._room) < WORTH_THREADS:
            return {name: job() for name, job in jobs.items()}
        within_limits = [partial(copy_context().run, job) for job in jobs.values()]
        return dict(zip(jobs, in_parallel(within_limits), strict=True))

    def array(self, name: str, dtype: str, *shape: int | None) -> Array:
        """A member of this shape, where None is any length. Its header is checked first."""
        require(name in self, f"`{name}` is missing")
        with self._zip.open(f"{name}.npy") as file:
            require(npy.read_magic(file) == (1, 0), f"`{name}` has a strange header")
            found, by_columns, stored = npy.read_array_header_1_0(file)
            fits = len(found) == len(shape) and all(
                wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
            )
            require(fits and np.can_cast(stored, dtype, "same_kind"), f"`{name}` does not fit")
            size = math.prod(found)
            left = self._zip.getinfo(file.name).file_size - file.tell()
            require(size * stored.itemsize == left, f"`{name}` has the wrong size")
            require_within("transitions", size, f"`{name}` has {{}} entries", self.path)
            content = self._room[self._places[file.name] :][:left]
            for low in range(0, left, BYTES_AT_ONCE):  # The last read verifies the checksum.
                content.data[low : low + BYTES_AT_ONCE] = file.read(BYTES_AT_ONCE)
        shaped = content.view(stored).reshape(found, order="F" if by_columns else "C")
        array = np.ascontiguousarray(shaped, dtype)
        require(dtype != "f8" or np.isfinite(array).all(), f"`{name}` is not finite")
        return array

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

    def law(self, name: str, first: Ints) -> Array:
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


def texts(items: Any) -> tuple[str, ...]:
    require(isinstance(items, list) and set(map(type, items)) <= {str}, "a name is not text")
    return tuple(items)
