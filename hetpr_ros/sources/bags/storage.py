"""One file of a bag. sqlite3 and ROS 1 files are read here, and MCAP in mcap_files.py."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .messages import Bytes

Record = tuple[int, str, str, Bytes]  # a Message whose content may be a view of its file


@dataclass(frozen=True)
class Topic:
    msgtype: str
    count: int


class Storage(ABC):
    """What a file holds. It is open only while it is being read."""

    repair: str  # the remedy for a file that cannot be read

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ros1 = False
        self.topics: dict[str, Topic] = {}
        self.start_ns = self.end_ns = 0
        self.loss = ""  # how much of a file that was cut off could be read
        self._survey()

    def holds(self, *topics: str) -> bool:
        return any(self.topics[name].count for name in topics if name in self.topics)

    @abstractmethod
    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the messages of some topics, in the order in which they were recorded."""

    @abstractmethod
    def _survey(self) -> None:
        """Find the topics and the time span."""

    def _count(self, topic: str, msgtype: str, count: int) -> None:
        add_topic(self.topics, topic, Topic(msgtype, count))


def add_topic(topics: dict[str, Topic], name: str, more: Topic) -> None:
    known = topics.get(name, Topic(more.msgtype, 0))
    topics[name] = Topic(known.msgtype if known.count else more.msgtype, known.count + more.count)


class Sqlite(Storage):
    """Only the two tables that every schema version has are used, so definitions may be absent."""

    repair = "copy it again, or salvage it with `sqlite3 FILE .recover | sqlite3 NEW.db3`"

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._open() as database:
            known = database.execute("SELECT id, name, type FROM topics").fetchall()
            wanted = {int(key): (name, msgtype) for key, name, msgtype in known if name in topics}
            query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({_marks(wanted)})"
            for time_ns, key, data in database.execute(f"{query} ORDER BY timestamp", list(wanted)):
                yield time_ns, wanted[key][0], wanted[key][1], data

    def _survey(self) -> None:
        with self._open() as database:
            counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
            for key, name, msgtype in database.execute("SELECT id, name, type FROM topics"):
                self._count(name, msgtype, counts.get(key, 0))
            self.start_ns, self.end_ns = (
                database.execute(f"SELECT {end}(timestamp) FROM messages").fetchone()[0] or 0
                for end in ("min", "max")
            )

    def _open(self) -> "closing[sqlite3.Connection]":
        # A recorder that was killed leaves its last messages in a log, which `immutable` would ignore.
        log = self.path.with_name(f"{self.path.name}-wal")
        mode = "mode=ro" if log.is_file() and log.stat().st_size else "immutable=1"
        return closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?{mode}", uri=True))


def _marks(values: Collection[int]) -> str:
    return ", ".join("?" * len(values))


class Ros1(Storage):
    repair = "copy it again, or repair it with `rosbag reindex` and give it a name that ends in .bag"

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        from rosbags.rosbag1 import Reader

        with Reader(self.path) as reader:
            for link, time_ns, data in reader.messages([c for c in reader.connections if c.topic in topics]):
                yield time_ns, link.topic, link.msgtype, data

    def _survey(self) -> None:
        from rosbags.rosbag1 import Reader

        self.ros1 = True
        with Reader(self.path) as reader:
            for link in reader.connections:
                self._count(link.topic, link.msgtype, len(reader.indexes[link.id]))
            self.start_ns, self.end_ns = reader.start_time, reader.end_time
