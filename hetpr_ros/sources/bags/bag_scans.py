"""The scans and the poses in a bag."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from heapq import merge
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import HetprError
from ...geometry.trajectory import Frames, Trajectory, valid_rows
from ...motion.frame_tree import FrameTree, Span
from ...motion.rig import Rig
from ...scans.scan import Scan
from ..poses.pose_columns import NOT_ENOUGH
from ..poses.pose_files import read_poses
from ..scans import Clock, Scans
from .messages import decode_pose, decode_scan
from .stamping import Stamped, clock_of, head_of, steadied
from .transforms import RecordedTf

if TYPE_CHECKING:
    from .bag import Bag

log = logging.getLogger(__name__)

TWINS_NS = 5_000_000  # no one LiDAR sends two scans within this
MOST_LEFT_OUT = 10  # scans that cannot be merged, as while TF starts


class BagScans(Scans):
    """The scans of some topics. Those of several LiDARs are merged into the frame of the first."""

    def __init__(self, bag: "Bag", topics: list[str]) -> None:
        self.bag, self.hints, self.topic = bag, bag.hints, ",".join(topics)
        self._topics, self._tf = topics, RecordedTf(bag, topics[0])

    def __len__(self) -> int:
        """Return the count of scans, which is only an estimate where LiDARs share a topic."""
        main = self._topics[0]
        return -(-self.bag.topics[main].count // len(self._surveys[main][1]))

    def __iter__(self) -> Iterator[Scan]:
        rig, left_out = Rig(self._tf.tree), 0
        for topic in self._topics:
            for name, frame in self._surveys[topic][1]:
                rig.expect(frame, name)
        for _, name, scan in merge(*map(self._named_scans, self._topics), key=lambda item: item[0]):
            self._tf.linking(Frames(rig.frame_id, scan.frame_id.lstrip("/")))
            yield from rig.add(scan, name)
            left_out += bool(rig.problem)
            if rig.problem and left_out > min(MOST_LEFT_OUT, len(self) // 2):
                raise HetprError(f"{self.topic} holds the scans of several LiDARs, and {rig.problem}")
        yield from rig.flush()

    @property
    def frame_id(self) -> str:
        return self._surveys[self._topics[0]][1][0][1]

    @property
    def base_frame(self) -> str:
        return self._tf.base_of(self.frame_id)

    @property
    def clock(self) -> Clock:
        return self._surveys[self._topics[0]][0]

    @property
    def span_ns(self) -> Span:
        first_ns = self.bag.start_ns + self.clock.lead_ns
        return first_ns, first_ns + round(self.bag.seconds * 1e9)

    @property
    def lacks_poses(self) -> bool:
        return not self.bag.has_poses

    def tf(self, needed: Frames) -> tuple[FrameTree, Clock]:
        return self._tf.linking(needed), self._tf.clock_of(needed.moving) or self.clock

    def recorded_poses(self, source: str | None) -> tuple[Trajectory, Clock]:
        return recorded_poses(self.bag, source, lambda: self)

    def files(self, *poses: str) -> list[Path]:
        paths = [self.bag.path / "metadata.yaml", *self.bag.files, *map(Path, poses)]
        return [path for path in paths if path.is_file()]

    @cached_property
    def _surveys(self) -> dict[str, tuple[Clock, list[tuple[str, str]]]]:
        """Each topic's clock, and the name and frame of each LiDAR that its first messages show."""
        surveys = {}
        for topic in self._topics:
            head = head_of(self._messages(topic))
            clock = clock_of(head, topic)
            lidars = [(topic, frame) for frame in sorted({message.frame for message in head})]
            # Livox's driver moves the points of all its LiDARs into one frame, and sends them on one topic.
            if 3 * sum(_twins(*pair) for pair in pairwise(steadied(head, clock))) >= len(head) > 2:
                lidars.append((_twin_of(topic), lidars[0][1]))
            surveys[topic] = clock, lidars
        return surveys

    def _named_scans(self, topic: str) -> Iterator[tuple[int, str, Scan]]:
        (clock, lidars), before = self._surveys[topic], None
        for message in steadied(self._messages(topic), clock):
            twin = before and _twins(before, message) and (_twin_of(topic), message.frame) in lidars
            before, scan = message, message.content
            if scan.stamp_ns != message.stamp_ns:
                scan = replace(scan, stamp_ns=message.stamp_ns)
            yield message.record_ns, _twin_of(topic) if twin else topic, scan

    def _messages(self, topic: str) -> Iterator[Stamped[Scan]]:
        for number, (record_ns, _, msgtype, data) in enumerate(self.bag.records(topic), 1):
            try:
                scan = decode_scan(data, msgtype, self.bag.ros1)
            except HetprError as error:
                raise HetprError(f"{topic}, message {number}: {error}") from error
            yield Stamped(record_ns, scan.stamp_ns, scan.frame_id.lstrip("/"), scan)


def _twins(first: Stamped[Scan], second: Stamped[Scan]) -> bool:
    return first.frame == second.frame and abs(second.stamp_ns - first.stamp_ns) < TWINS_NS


def _twin_of(topic: str) -> str:
    return f"{topic} again"


def recorded_poses(bag: "Bag", source: str | None, scans: Callable[[], Scans]) -> tuple[Trajectory, Clock]:
    """Return the poses of a topic or a file. A file without stamps may have a pose for each of `scans`."""
    if source is not None and source not in bag.topics and Path(source).is_file():
        return read_poses(Path(source), bag.hints, lambda: [scan.stamp_ns for scan in scans()]), Clock()
    topic, messages = bag.pose_topic(source), []
    for record_ns, _, msgtype, data in bag.records(topic):
        stamp_ns, row, frames = decode_pose(data, msgtype, bag.ros1)
        messages.append(Stamped(record_ns, stamp_ns, frames.moving, (row, frames)))
    valid = valid_rows(np.array([message.content[0] for message in messages]))
    if not valid.any():
        raise HetprError(f"no pose of {topic} has a finite position and an orientation; {NOT_ENOUGH}")
    if not valid.all():
        log.warning(
            "skipped %d of the %d poses of %s, which are not valid", (~valid).sum(), len(valid), topic
        )
    messages = [message for message, sound in zip(messages, valid, strict=True) if sound]
    clock = clock_of(head_of(iter(messages)), topic)
    messages = list(steadied(messages, clock))
    stamps_ns, rows = [message.stamp_ns for message in messages], [message.content[0] for message in messages]
    fixed, moving = messages[0].content[1]
    return Trajectory(
        stamps_ns, rows, topic, Frames(fixed or topic, moving)
    ), clock  # only a file has no frame
