"""MCAP files of ROS 2 or ROS 1, whole or cut off."""

import mmap
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any

from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Footer, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk

from .storage import Record, Storage

MAGIC = b"\x89MCAP0\r\n"
SEGMENT = 64 << 20  # bytes mapped at a time
_BLOCK = 1 << 20


class Mcap(Storage):
    repair = "copy it again, or salvage it with `mcap recover`"

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._open() as stream:
            if self._readable is None:
                found = SeekingReader(stream, validate_crcs=True).iter_messages(list(topics))
            else:
                found = islice(_in_file_order(stream), self._readable)
            for schema, channel, message in found:
                if channel.topic in topics:
                    yield message.log_time, channel.topic, _type(schema, channel), message.data

    def _survey(self) -> None:
        self._readable: int | None = None  # messages, if the file has no index to read them by
        with self._open() as stream:
            if not MAGIC.startswith(bytes(stream.read(min(len(MAGIC), stream.end)))):
                raise ValueError("it does not start as MCAP does")
            summary = None
            with suppress(Exception):  # whatever is wrong with the index, the messages may still be there
                stream.seek(0)
                summary = SeekingReader(stream).get_summary()
            totals = summary and summary.chunk_indexes and summary.channels and summary.statistics
            if not summary or not totals or not totals.channel_message_counts:
                stream.seek(0)
                self._count_readable(stream)
                return
        self.start_ns, self.end_ns = totals.message_start_time, totals.message_end_time
        for key, channel in summary.channels.items():
            self._add(
                summary.schemas.get(channel.schema_id), channel, totals.channel_message_counts.get(key, 0)
            )

    def _count_readable(self, stream: Any) -> None:
        count, reached, first, last = 0, 0, 2**63, 0
        try:
            for schema, channel, message in _in_file_order(stream):
                self._add(schema, channel, 1)
                first, last = min(first, message.log_time), max(last, message.log_time)
                count, reached = count + 1, stream.tell()
        except Exception:  # the end of the data, or whatever a decompressor makes of a torn chunk
            size, seconds = self.path.stat().st_size, max(last - first, 0) / 1e9
            self.loss = (
                f"is cut off or damaged; its first {reached / 1e6:.1f} of {size / 1e6:.1f} MB "
                f"are readable, which hold {count} messages over {seconds:.1f} s"
            )
        self._readable, self.start_ns, self.end_ns = count, min(first, last), last

    def _add(self, schema: Schema | None, channel: Channel, count: int) -> None:
        self.ros1 |= channel.message_encoding == "ros1"
        self._count(channel.topic, _type(schema, channel), count)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            yield _Views(file)


def _type(schema: Schema | None, channel: Channel) -> str:
    """Return a channel's type as ROS 2 spells it. A type that ROS did not serialise is marked as such."""
    name = schema.name if schema else "no type"
    if channel.message_encoding not in ("cdr", "ros1"):
        return f"{name} ({channel.message_encoding})"
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def _in_file_order(stream: Any) -> Iterator[tuple[Schema | None, Channel, Message]]:
    schemas, channels = {}, {}
    for outer in StreamReader(stream, emit_chunks=True).records:
        for record in breakup_chunk(outer, validate_crc=True) if isinstance(outer, Chunk) else [outer]:
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                channels[record.id] = record
            elif isinstance(record, Message):
                channel = channels[record.channel_id]
                yield schemas.get(channel.schema_id), channel, record
            elif isinstance(record, Footer):
                return


class _Views:
    """A file whose reads are views of mapped memory, so that a cloud that is not used is never read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._at = file, 0
        self._start, self._segment = 0, memoryview(b"")
        self.end = file.seek(0, os.SEEK_END)
        while self.end:  # a power loss can leave zeros where the last data should be
            start = file.seek(max(self.end - _BLOCK, 0))
            self.end = start + len(file.read(self.end - start).rstrip(b"\0"))
            if self.end > start:
                break

    def read(self, length: int) -> memoryview:
        first, last = self._at, self._at + length
        if not 0 <= first <= last <= self.end:
            raise EOFError("it ends in the middle of a record")
        if first < self._start or last > self._start + len(self._segment):
            self._start = first - first % mmap.ALLOCATIONGRANULARITY
            size = min(max(last, self._start + SEGMENT), self.end) - self._start
            memory = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=self._start)
            self._segment = memoryview(memory)
        self._at = last
        return self._segment[first - self._start : last - self._start]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self.end)[whence]
        return self._at

    def tell(self) -> int:
        return self._at
