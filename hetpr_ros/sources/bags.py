"""ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rosbags.highlevel import AnyReader

from ..clouds.scan import Scan
from ..clouds.trajectory import Trajectory
from ..errors import HetprError, one_line
from .messages import CLOUD_TYPES, POSE_TYPES, Message, decode_pose, decode_scan, typestore
from .pose_files import read_tum


@dataclass(frozen=True)
class Topic:
    msgtype: str
    count: int


class Bag:
    """A recording: a ROS 2 bag folder, a bare .mcap or .db3, or a ROS 1 .bag."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise HetprError(f"{self.path} does not exist; give the path of a recording")
        with self._open() as reader:
            self.ros1 = not reader.is2
            self.seconds = reader.duration / 1e9 if reader.message_count else 0.0
            self.topics = {
                name: Topic(info.msgtype or "", info.msgcount) for name, info in reader.topics.items()
            }

    def scans(self, topic: str | None = None) -> "BagScans":
        """Return the scans of a topic, or of the only cloud topic."""
        return BagScans(self, self._choose(topic, CLOUD_TYPES, "cloud", "--topic"))

    def poses(self, source: str | Path | None = None) -> Trajectory:
        """Return the poses of a topic, of a TUM file, or of the only pose topic."""
        if source is not None and str(source) not in self.topics and Path(source).is_file():
            return read_tum(Path(source))
        topic = self._choose(str(source) if source else None, POSE_TYPES, "pose", "--poses", " or file")
        stamps, rows, frames = zip(
            *(decode_pose(data, msgtype, self.ros1) for _, _, msgtype, data in self.messages(topic)),
            strict=True,
        )
        return Trajectory(stamps, rows, topic, frames[0])

    def messages(self, *topics: str) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded."""
        with self._open() as reader:
            for link, time_ns, data in reader.messages([c for c in reader.connections if c.topic in topics]):
                yield time_ns, link.topic, link.msgtype, data

    def topics_of(self, msgtypes: tuple[str, ...]) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.msgtype in msgtypes and topic.count]

    def _choose(
        self, topic: str | None, msgtypes: tuple[str, ...], kind: str, flag: str, also: str = ""
    ) -> str:
        offered = self.topics_of(msgtypes)
        matches = [name for name in offered if topic is None or name.lstrip("/") == topic.lstrip("/")]
        if len(matches) == 1:
            return matches[0]
        if topic is None and offered:
            raise HetprError(
                f"{self.path} has several {kind} topics: {', '.join(offered)}; choose one with {flag}"
            )
        if offered:
            remedy = f"choose from {', '.join(offered)}"
        elif kind == "pose":
            remedy = "give a TUM file of poses"
        elif any("Packet" in t.msgtype or t.msgtype.endswith("VelodyneScan") for t in self.topics.values()):
            remedy = "it holds raw packets, so play it through the LiDAR's driver and record the point clouds"
        else:
            remedy = "record a PointCloud2 or Livox CustomMsg topic"
        named = f"{also} named {topic}" if topic else ""
        raise HetprError(f"{self.path} has no {kind} topic{named}; {remedy}")

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self.path], default_typestore=typestore()) as reader:
                yield reader
        except Exception as error:  # the storage libraries beneath rosbags each raise their own kinds
            raise HetprError(
                f"cannot read {self.path} as a bag ({one_line(error)}); check the path, or repair the bag "
                "with `ros2 bag reindex`, `mcap recover` or `rosbag reindex`"
            ) from error


@dataclass(frozen=True)
class BagScans:
    """The scans of one topic, read anew on each pass."""

    bag: Bag
    topic: str

    def __len__(self) -> int:
        return self.bag.topics[self.topic].count

    def __iter__(self) -> Iterator[Scan]:
        for number, (_, _, msgtype, data) in enumerate(self.bag.messages(self.topic), 1):
            try:
                yield decode_scan(data, msgtype, self.bag.ros1)
            except HetprError as error:
                raise HetprError(f"{self.topic}, message {number}: {error}") from error

    def poses(self, source: str | None = None) -> Trajectory:
        return self.bag.poses(source)

    def files(self, *poses: str) -> list[Path]:
        paths = [
            *(sorted(self.bag.path.iterdir()) if self.bag.path.is_dir() else [self.bag.path]),
            *map(Path, poses),
        ]
        return [path for path in paths if path.is_file()]
