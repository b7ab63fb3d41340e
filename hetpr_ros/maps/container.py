"""A file of named series of arrays, memory-mapped and checksummed. docs/maps.md describes the layout."""

import json
import mmap
import os
import struct
import weakref
import zlib
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import IO, Any, overload

import numpy as np

from ..errors import HetprError
from ..support.kernels import Array

MAGIC = b"HETPRMAP"
VERSION = 3
ALIGNMENT = 64
_START = struct.Struct("<8sI")  # magic, format version
_END = struct.Struct("<QI8s")  # the table's length and checksum, magic
RESIDENT_BYTES = 256 << 20  # after reading this much, hand the mapped pages back to the system


def is_map(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


class Writer:
    """Appends arrays to an open file. The arrays of one series differ only in their first dimension."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._series: dict[str, tuple[dict[str, Any], list[list[int]]]] = {}
        file.write(_START.pack(MAGIC, VERSION))

    def append(self, name: str, array: Array) -> None:
        layout = {"dtype": array.dtype.str, "row": list(array.shape[1:])}
        self._series.setdefault(name, (layout, []))[1].append(self._block(array))

    def finish(self, header: dict[str, Any]) -> None:
        """Make the file readable. More may be appended afterwards, if it is finished again."""
        series = {
            name: {**layout, "directory": self._block(np.array(blocks, "<i8"))}
            for name, (layout, blocks) in self._series.items()
        }
        table = json.dumps({"header": header, "series": series}).encode()
        self._file.write(table + _END.pack(len(table), zlib.crc32(table), MAGIC))
        self._file.flush()

    def _block(self, array: Array) -> list[int]:
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        offset, data = self._file.tell(), array.tobytes()
        self._file.write(data)
        return [offset, len(array), zlib.crc32(data)]


class _Mapped:
    def __init__(self, file: IO[bytes]) -> None:
        self._memory, self._read = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), 0

    def at(self, offset: int, length: int) -> memoryview:
        self._read += length
        if self._read > RESIDENT_BYTES:
            self._read = 0
            self._memory.madvise(mmap.MADV_DONTNEED)
        return memoryview(self._memory)[offset : offset + length]


class _Copied:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name, self._number = name, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._number)
        self._opened = os.fstat(self._number)

    def at(self, offset: int, length: int) -> memoryview:
        data = os.pread(self._number, min(length, self._opened.st_size), offset)
        now = os.fstat(self._number)
        if (now.st_size, now.st_mtime_ns) != (self._opened.st_size, self._opened.st_mtime_ns):
            raise HetprError(f"{self._name} has been overwritten; there is no answer until it is whole again")
        return memoryview(data)


class Reader:
    """Reads a finished file. A block's checksum is verified when the block is first used.

    Blocks are views of mapped memory, or else copies: a process dies if a file that it maps is overwritten.
    """

    def __init__(self, file: IO[bytes], name: str, mapped: bool = True) -> None:
        self.name, self.mapped = name, mapped
        file.seek(0)
        start = file.read(_START.size)
        if not start or not MAGIC.startswith(start[: len(MAGIC)]):
            raise HetprError(f"{name} is not a hetpr map; make one with `hetpr build-map`")
        size = file.seek(0, 2)
        if size < _START.size + _END.size:
            raise self.damaged("is truncated")
        if not (version := _START.unpack(start)[1]):
            raise self.damaged("is damaged")
        if version > VERSION:
            raise HetprError(
                f"{name} has map format {version}, and this release reads up to {VERSION}; upgrade hetpr_ros"
            )
        self.version = version
        self._bytes = _Mapped(file) if mapped else _Copied(file, name)
        length, checksum, magic = _END.unpack(self._bytes.at(size - _END.size, _END.size))
        if magic != MAGIC or length > size - _END.size:
            raise self.damaged("is truncated")
        table = bytes(self._bytes.at(size - _END.size - length, length))
        if zlib.crc32(table) != checksum:
            raise self.damaged("is damaged")
        content = json.loads(table)
        self.header: dict[str, Any] = content["header"]
        self._layouts: dict[str, dict[str, Any]] = content["series"]
        self._verified: set[tuple[int, int]] = set()

    def series(self, prefix: str = "") -> dict[str, "Series"]:
        """Return the series whose names start with a prefix, by the rest of their names."""
        return {
            name[len(prefix) :]: Series(self, layout)
            for name, layout in self._layouts.items()
            if name.startswith(prefix)
        }

    def block(self, entry: Sequence[int], dtype: str, row: Sequence[int]) -> Array:
        offset, rows, checksum = entry
        try:
            kind = np.dtype(dtype)
            array: Array = np.ndarray(
                (rows, *row), kind, self._bytes.at(offset, rows * prod(row) * kind.itemsize)
            )
        except (TypeError, ValueError):
            raise self.damaged("is damaged") from None
        if array.dtype.kind not in "fiu":
            raise self.damaged("is damaged")
        if (offset, rows) not in self._verified:
            if zlib.crc32(array.data) != checksum:
                raise self.damaged("is damaged")
            self._verified.add((offset, rows))
        return array

    def damaged(self, how: str) -> HetprError:
        if self.name.endswith(".index"):
            return HetprError(f"{self.name} {how}; delete it, and it is derived from the map again")
        return HetprError(f"{self.name} {how}; copy it again, or rebuild it with `hetpr build-map`")


class Series(Sequence[Array]):
    """The read-only arrays stored under one name."""

    def __init__(self, reader: Reader, layout: dict[str, Any]) -> None:
        self._reader, self._dtype, self._row = reader, layout["dtype"], layout["row"]
        self._directory = reader.block(layout["directory"], "<i8", [3]).tolist()

    def __len__(self) -> int:
        return len(self._directory)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...
    def __getitem__(self, index: int | slice) -> Array | list[Array]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return self._reader.block(self._directory[index], self._dtype, self._row)
