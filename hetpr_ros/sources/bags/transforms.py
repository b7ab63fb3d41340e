"""TF messages, live or in a bag."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median_low
from typing import TYPE_CHECKING

import numpy as np

from ...geometry.trajectory import WORLD_FRAMES, Frames, valid_rows
from ...motion.frame_tree import FrameTree
from ...motion.mounting import BASE_FRAME
from ..scans import Clock
from .messages import Bytes, deserialize, stamp_of
from .stamping import AHEAD

if TYPE_CHECKING:
    from .bag import Bag

TF = "tf2_msgs/msg/TFMessage"
TF_TYPES = (TF, "tf/msg/tfMessage")  # alike on the wire


def decode_transforms(data: Bytes, ros1: bool = False) -> Iterator[tuple[int, list[float], Frames]]:
    """Yield each valid transform's stamp, its x, y, z, qx, qy, qz, qw, and its frames."""
    for link in deserialize(data, TF, ros1).transforms:
        p, q = link.transform.translation, link.transform.rotation
        row = [p.x, p.y, p.z, q.x, q.y, q.z, q.w]
        if valid_rows(np.array(row)):
            yield (
                stamp_of(link),
                row,
                Frames(link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")),
            )


class RecordedTf:
    """The TF of a cloud topic's robot. The part that moves is read only if the static part is not enough."""

    def __init__(self, bag: "Bag", cloud_topic: str) -> None:
        self.tree = FrameTree()
        self._leads_ns: dict[str, list[int]] = defaultdict(list)  # of each moving frame's first stamps
        self._mounts: dict[str, str] = {}  # the parent of each static frame
        self._bag, self._cloud_topic, self._unread = bag, cloud_topic, ["tf_static", "tf"]

    def linking(self, needed: Frames) -> FrameTree:
        while self._unread and self.tree.newest_ns(needed) is None:
            self._read(self._unread.pop(0))
        return self.tree

    def base_of(self, lidar: str) -> str:
        """Return the base_link that a LiDAR is fixed to, or else the topmost frame that it is fixed to."""
        self.linking(Frames(BASE_FRAME, lidar))
        chain = self._fixed_to(lidar)
        named = [frame for frame in chain if frame.rpartition("/")[2] == BASE_FRAME]
        return (
            named[0] if named else BASE_FRAME if self.tree.newest_ns(Frames(BASE_FRAME, lidar)) else chain[-1]
        )

    def clock_of(self, lidar: str) -> Clock | None:
        """Return the clock of the link that moves a LiDAR. Those above it may be post-dated on purpose."""
        leads_ns = self._leads_ns.get(self._fixed_to(lidar)[-1])
        return Clock(median_low(leads_ns)) if leads_ns else None

    def _fixed_to(self, frame: str) -> list[str]:
        chain = [frame]
        while (parent := self._mounts.get(chain[-1])) and parent not in (*chain, *WORLD_FRAMES):
            chain.append(parent)
        return chain

    def _read(self, name: str) -> None:
        topics = [topic for topic in self._bag.topics_of(TF_TYPES) if topic.rpartition("/")[2] == name]
        own = [topic for topic in topics if self._cloud_topic.startswith(topic.removesuffix(name))]
        if not own and len(topics) != 1:
            return
        for record_ns, *_, data in self._bag.records(max(own or topics, key=len)):
            for stamp_ns, row, frames in decode_transforms(data, self._bag.ros1):
                self.tree.add(stamp_ns, row, frames, static=name == "tf_static")
                if name == "tf_static":
                    self._mounts[frames.moving] = frames.fixed
                elif len(leads_ns := self._leads_ns[frames.moving]) < AHEAD:
                    leads_ns.append(stamp_ns - record_ns)
