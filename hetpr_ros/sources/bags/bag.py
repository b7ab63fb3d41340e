"""ROS 1 and ROS 2 bags."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from heapq import merge
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import HetprError, one_line
from ...geometry.trajectory import Trajectory
from ..hints import NO_HINTS, Hints
from .bag_files import listed_files, storage_files
from .bag_scans import BagScans, recorded_poses
from .messages import CLOUD_TYPES, POSE_TYPES, Message
from .storage import Record, Ros1, Sqlite, Storage, Topic, add_topic
from .transforms import TF_TYPES

log = logging.getLogger(__name__)

LONGEST_BREAK_NS = 300 * 10**9  # between files that no metadata says belong together
_PACKETS = re.compile(r"Packet|UdpFrame|(?<!Laser)Scan$")
_FIX = "sensor_msgs/msg/NavSatFix"
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this


class Bag:
    """A recording: one .mcap, .db3 or ROS 1 .bag, or a folder of them, compressed or not."""

    def __init__(self, path: str | Path, hints: Hints = NO_HINTS) -> None:
        self.path, self.hints = Path(path), hints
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
        self.start_ns = self._parts[0].start_ns if self._parts else 0
        self.seconds = max((part.end_ns - self.start_ns for part in self._parts), default=0) / 1e9

    def scans(self, topic: str | Sequence[str] | None = None) -> BagScans:
        """Return the scans of the only cloud topic, of one topic, or of several merged through TF."""
        names = [name.strip() for name in (topic.split(",") if isinstance(topic, str) else topic or [])]
        wanted: list[str | None] = [*filter(None, names)] or [None]
        chosen = (self._choose(name, CLOUD_TYPES, "cloud") for name in wanted)
        return BagScans(self, list(dict.fromkeys(chosen)))

    def poses(self, source: str | Path | None = None, topic: str | Sequence[str] | None = None) -> Trajectory:
        """Return the poses of the LiDAR of `topic`, as `--poses` does. One of several needs naming."""
        clouds = self.topics_of(CLOUD_TYPES)
        if topic is None and (not clouds or (len(clouds) > 1 and not self.topics_of(TF_TYPES))):
            return recorded_poses(self, None if source is None else str(source), self.scans)[0]
        return self.scans(topic).poses(source)

    def pose_topic(self, name: str | None) -> str:
        """Return the pose topic of a name, or the only one."""
        return self._choose(name, POSE_TYPES, "pose")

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

    def _choose(self, topic: str | None, msgtypes: tuple[str, ...], kind: str) -> str:
        offered = self.topics_of(msgtypes)
        matches = [name for name in offered if topic is None or name.lstrip("/") == topic.lstrip("/")]
        if len(matches) == 1:
            self._check_continuous(matches[0])
            return matches[0]
        if topic is None and offered:
            how = "with --poses" if kind == "pose" else "with --topic, or merge several with --topic A,B"
            raise HetprError(f"{self.path} has several {kind} topics: {', '.join(offered)}; choose one {how}")
        if kind == "pose" and f"/{(topic or '').lstrip('/')}" in self.topics_of((_FIX,)):
            remedy = "it holds latitude and longitude and no orientation, so give a SLAM system's, or builtin"
        elif offered:
            remedy = f"choose from {', '.join(offered)}"
        elif kind == "pose":
            remedy = "give a file of poses, or builtin for the built-in odometry"
        elif any(_PACKETS.search(other.msgtype) for other in self.topics.values()):
            remedy = "it holds raw packets, so play it through the LiDAR's driver and record the point clouds"
        else:
            remedy = "record a PointCloud2 or Livox CustomMsg topic"
        named = f"{' or file' * (kind == 'pose')} named {topic}" if topic else ""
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
        raise HetprError(
            f"cannot read {file} as a bag, as it is cut off or damaged; {kind.repair}"
        ) from error
