"""ROS 1 and ROS 2 bags."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import HetprError, one_line
from ...geometry.trajectory import Trajectory
from ...scans.scan import Scan
from ..hints import NO_HINTS, Hints
from ..poses.pose_files import read_poses
from .bag_files import listed_files, storage_files
from .messages import CLOUD_TYPES, POSE_TYPES, Message, decode_pose, decode_scan
from .storage import Record, Ros1, Sqlite, Storage, Topic, add_topic

log = logging.getLogger(__name__)

LONGEST_BREAK_NS = 300 * 10**9  # between files that no metadata says belong together
_PACKETS = re.compile(r"Packet|UdpFrame|(?<!Laser)Scan$")
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this


class Bag:
    """A recording: one .mcap, .db3 or ROS 1 .bag, or a folder of them, compressed or not."""

    def __init__(self, path: str | Path, hints: Hints = NO_HINTS) -> None:
        self.path, self._hints = Path(path), hints
        if not self.path.exists():
            raise HetprError(f"{self.path} does not exist; give the path of a recording")
        self._listed = listed_files(self.path)
        self.files = self._listed or storage_files(self.path)
        if not self.files:
            raise HetprError(
                f"{self.path} is not a recording; give a .mcap, .db3 or .bag, or a folder of them or of scans"
            )
        stored = {file: self._storage(file) for file in self.files}
        for file, part in stored.items():
            if part.loss:
                log.warning("%s %s", file, part.loss)
        self.topics: dict[str, Topic] = {}
        for name, topic in sorted(
            (pair for p in stored.values() for pair in p.topics.items()), key=lambda p: p[0]
        ):
            add_topic(self.topics, name, topic)
        self._parts = sorted(
            (part for part in stored.values() if part.holds(*part.topics)),
            key=lambda part: part.start_ns,
        )
        self.ros1 = any(part.ros1 for part in self._parts)
        if self.ros1 and not all(part.ros1 for part in self._parts):
            raise HetprError(
                f"{self.path} holds both ROS 1 and ROS 2 bags; give one, or a folder of one kind"
            )
        self.seconds = max((part.end_ns - self._parts[0].start_ns for part in self._parts), default=0) / 1e9

    def scans(self, topic: str | None = None) -> "BagScans":
        """Return the scans of a topic, or of the only cloud topic."""
        return BagScans(self, self._choose(topic, CLOUD_TYPES, "cloud", "--topic"))

    def poses(self, source: str | Path | None = None, topic: str | None = None) -> Trajectory:
        """Return the poses of a topic, of a file, or of the only pose topic.

        A file without stamps may have a pose for each scan of `topic`.
        """
        if source is not None and str(source) not in self.topics and Path(source).is_file():
            return read_poses(
                Path(source), self._hints, lambda: [scan.stamp_ns for scan in self.scans(topic)]
            )
        name = self._choose(str(source) if source else None, POSE_TYPES, "pose", "--poses", " or file")
        stamps, rows, frames = zip(
            *(decode_pose(data, msgtype, self.ros1) for _, _, msgtype, data in self.records(name)),
            strict=True,
        )
        return Trajectory(stamps, rows, name, frames[0])

    def messages(self, *topics: str) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded."""
        for time_ns, topic, msgtype, data in self.records(*topics):
            yield time_ns, topic, msgtype, bytes(data)

    def records(self, *topics: str) -> Iterator[Record]:
        """Yield the same as `messages`, without copying their content."""
        streams = [self._read(part, topics) for part in self._parts if part.holds(*topics)]
        return (record for record in merge(*streams, key=lambda record: record[0]) if record[1])

    @property
    def has_poses(self) -> bool:
        return bool(self.topics_of(POSE_TYPES))

    def topics_of(self, msgtypes: tuple[str, ...]) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.msgtype in msgtypes and topic.count]

    def _choose(
        self, topic: str | None, msgtypes: tuple[str, ...], kind: str, flag: str, also: str = ""
    ) -> str:
        offered = self.topics_of(msgtypes)
        matches = [name for name in offered if topic is None or name.lstrip("/") == topic.lstrip("/")]
        if len(matches) == 1:
            self._check_continuous(matches[0])
            return matches[0]
        if topic is None and offered:
            raise HetprError(
                f"{self.path} has several {kind} topics: {', '.join(offered)}; choose one with {flag}"
            )
        if offered:
            remedy = f"choose from {', '.join(offered)}"
        elif kind == "pose":
            remedy = "give a file of poses"
        elif any(_PACKETS.search(other.msgtype) for other in self.topics.values()):
            remedy = "it holds raw packets, so play it through the LiDAR's driver and record the point clouds"
        else:
            remedy = "record a PointCloud2 or Livox CustomMsg topic"
        named = f"{also} named {topic}" if topic else ""
        raise HetprError(f"{self.path} has no {kind} topic{named}; {remedy}")

    def _check_continuous(self, topic: str) -> None:
        """Refuse a folder of copies, or of separate drives, rather than take it for one recording."""
        parts = [] if self._listed else [part for part in self._parts if part.holds(topic)]
        for first, second in pairwise(parts):
            gap, shorter = second.start_ns - first.end_ns, min(p.end_ns - p.start_ns for p in (first, second))
            if gap > LONGEST_BREAK_NS or -gap > shorter / 2:
                when = f"{gap / 1e9:.0f} s apart" if gap > 0 else "over the same time"
                raise HetprError(
                    f"{first.path.name} and {second.path.name} in {self.path} hold {topic} {when}, "
                    "so they are not parts of one recording; give one file, or a folder of one recording"
                )

    def _storage(self, file: Path) -> Storage:
        kind: type[Storage] = Ros1
        ending = Path(file.name.lower().removesuffix(".zstd")).suffix
        if ending == ".db3":
            kind = Sqlite
        elif ending == ".mcap":
            from .mcap_files import Mcap

            kind = Mcap
        with _reading(file, kind):
            return kind(self._decompressed(file) if file.suffix.lower() == ".zstd" else file)

    @cached_property
    def _scratch(self) -> TemporaryDirectory:
        return TemporaryDirectory(prefix="hetpr-")  # removed along with this object

    def _decompressed(self, file: Path) -> Path:
        import zstandard

        plain = Path(self._scratch.name, file.stem)
        with file.open("rb") as source:
            try:
                with plain.open("wb") as target:
                    zstandard.ZstdDecompressor().copy_stream(source, target)
            except OSError as error:
                raise HetprError(
                    f"cannot decompress {file} into {plain.parent} ({one_line(error)}); "
                    "set TMPDIR to a folder with room for it"
                ) from error
        return plain

    def _read(self, part: Storage, topics: tuple[str, ...]) -> Iterator[Record]:
        yield part.start_ns, "", "", b""  # holds the file's place in a merge, so that it opens only when due
        with _reading(part.path, type(part)):
            for time_ns, topic, msgtype, data in part.records(topics):
                if data[:4] == _ZSTD and not part.ros1:
                    import zstandard

                    data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                yield time_ns, topic, msgtype, data


@contextmanager
def _reading(file: Path, kind: type[Storage]) -> Iterator[None]:
    try:
        yield
    except (HetprError, ImportError, PermissionError):
        raise
    except Exception as error:  # each storage library and decompressor raises its own kinds
        raise HetprError(f"cannot read {file} as a bag ({one_line(error)}); {kind.repair}") from error


@dataclass(frozen=True)
class BagScans:
    """The scans of one topic, read anew on each pass."""

    bag: Bag
    topic: str

    def __len__(self) -> int:
        return self.bag.topics[self.topic].count

    def __iter__(self) -> Iterator[Scan]:
        for number, (_, _, msgtype, data) in enumerate(self.bag.records(self.topic), 1):
            try:
                yield decode_scan(data, msgtype, self.bag.ros1)
            except HetprError as error:
                raise HetprError(f"{self.topic}, message {number}: {error}") from error

    @cached_property
    def frame_id(self) -> str:
        return next(iter(self)).frame_id

    def poses(self, source: str | None = None) -> Trajectory:
        return self.bag.poses(source, self.topic)

    def files(self, *poses: str) -> list[Path]:
        paths = [self.bag.path / "metadata.yaml", *self.bag.files, *map(Path, poses)]
        return [path for path in paths if path.is_file()]
