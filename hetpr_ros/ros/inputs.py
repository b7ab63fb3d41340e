"""The streams that the localiser runs on: clouds, odometry and TF."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from rclpy.node import Node

from ..errors import HetprError
from ..geometry.trajectory import valid_rows
from ..motion.rig import Rig
from ..node_options import FROM_TF, Options
from ..scans.scan import Scan
from ..scans.windows import CLOCK_JUMPED, LATE
from ..sources.bags.messages import POSE_TYPES, decode_pose, typestore
from ..sources.bags.transforms import TF, decode_transforms
from .appearance import Appearance
from .backlog import Arrival, Backlog
from .follower import Dormant, Follower, is_own
from .health import TRANSPORT_REMEDY, Health
from .lidars import Lidars
from .robot_frames import RobotFrames

POSE_QUEUE = 1000  # messages, which a busy /tf sends in a second
STATIC_QUEUE = 100  # one message from each publisher
REDESCRIBED = 100  # frames, after which the sensor's field of view is measured again
COUNTED_FRAMES = 50  # among which losses are counted
MOST_LOST = 10  # of those, before the transport is blamed


class Inputs:
    """Callbacks only decode and store. Call `refresh` regularly."""

    def __init__(self, node: Node, options: Options, health: Health, clock: Callable[[], float]) -> None:
        self._node, self._options, self._health = node, options, health
        typestore()
        self.frames = RobotFrames(options)
        self.backlog = Backlog(self.frames.awaited)
        self.lidars = Lidars(node, options, health, clock, self._on_scan)
        self.rewound = False  # whether the clock has jumped back since this was last cleared
        self.tf_topic = "/tf"
        self._rig, self._merged = Rig(self.frames.tree), list[str]()
        self._dormant = Dormant()
        self._followers: dict[str, Follower] = {}
        if options.odometry_topic:
            self._followers["odometry"] = Follower(
                node, options.odometry, POSE_TYPES, POSE_QUEUE, self._on_pose, dormant=self._dormant
            )
        self._has_tf = bool(find_spec("tf2_msgs"))
        if not self._has_tf and (options.publish_tf or options.odometry.lstrip("/") == FROM_TF):
            raise HetprError(
                "TF needs the package tf2_msgs; install it, or give an odometry topic and no publish_tf"
            )
        self._counted = 0, 0
        self._described: tuple[object, dict[str, object]] = None, {}  # a layout, and what it looked like

    def take(self) -> Arrival | None:
        """Return the next scan. If it has to wait for its odometry, that wakes the executor."""
        arrival = self.backlog.take()
        self._dormant.awake = bool(self.backlog)
        return arrival

    def refresh(self, settled: bool) -> None:
        """Follow the publishers, and watch for silence and loss. See `Lidars.refresh`."""
        if self._has_tf:
            self._follow_tf()
        for follower in self._followers.values():
            follower.refresh()
        self.lidars.refresh(settled)
        self._drain()
        frames, lost = self.backlog.frames, self.backlog.continuity.lost
        if frames + lost >= sum(self._counted) + COUNTED_FRAMES:
            if lost - self._counted[1] > MOST_LOST and not self.lidars.reliable:
                self._health.report("loss", f"many frames of the LiDAR do not arrive; {TRANSPORT_REMEDY}")
            self._counted = frames, lost

    def values(self) -> dict[str, object]:
        """Return what the diagnostics say of the input."""
        backlog, newest = self.backlog, self.backlog.continuity.newest
        if newest and self._described[0] != (
            layout := (newest.frame_id, newest.fields, backlog.frames // REDESCRIBED)
        ):
            self._described = layout, Appearance.of(newest).values
        return {
            "topic": ", ".join(self.lidars.topics),
            "input_hz": f"{self._health.input_hz:.1f}",
            "frames_received": backlog.frames,
            "frames_lost": backlog.continuity.lost,
            "frames_skipped": backlog.skipped,
            "frames_unusable": self._health.unusable,
            **self._described[1],
        }

    def _drain(self) -> None:
        for follower in self._followers.values():
            follower.drain()

    def _follow_tf(self) -> None:
        """Read the TF of our namespace once anybody publishes there, as a namespaced Nav2 does."""
        node, followers = self._node, self._followers
        ours = node.get_namespace().rstrip("/") + "/tf"
        if ours != self.tf_topic and any(
            not is_own(node, publisher)
            for topic in (ours, f"{ours}_static")
            for publisher in node.get_publishers_info_by_topic(topic)
        ):
            node.get_logger().info(f"using the TF on {ours}")
            self.tf_topic = ours
            for name in {"static", "moving"} & set(followers):
                followers.pop(name).close()
            self.frames.tree.clear()
        if "static" not in followers:
            receive = partial(self._on_tf, static=True)
            followers["static"] = Follower(
                node, f"{self.tf_topic}_static", (TF,), STATIC_QUEUE, receive, True
            )
        # /tf is often busy, so it is read only once the static transforms have proved not to be enough.
        if "moving" not in followers and (
            self._rig.problem or self.frames.needs_tf(self.backlog.continuity.newest)
        ):
            followers["moving"] = Follower(
                node, self.tf_topic, (TF,), POSE_QUEUE, self._on_tf, dormant=self._dormant
            )

    def _on_scan(self, scan: Scan, topic: str) -> None:
        self._drain()
        if self._merged != self.lidars.topics:
            self._merged = list(self.lidars.topics)
            self._rig = Rig(self.frames.tree, self._merged)
        for merged in self._rig.add(scan, topic):
            if (fault := self.backlog.add(merged)) and fault != LATE:
                self._health.report(fault, f"{fault}; starting afresh")
            self.rewound |= fault == CLOCK_JUMPED
        if self._rig.problem:
            self._health.unusable += 1
            self._health.report("rig", self._rig.problem)

    def _on_pose(self, data: bytes, msgtype: str) -> None:
        try:
            stamp_ns, row, frames = decode_pose(data, msgtype)
            if not valid_rows(np.array(row)):
                raise HetprError("it is not finite, or has no orientation; check the odometry")
        except HetprError as error:
            self._health.report("pose", f"skipping a pose: {error}")
        else:
            self.frames.add_pose(stamp_ns, row, frames)

    def _on_tf(self, data: bytes, msgtype: str, static: bool = False) -> None:
        try:
            for transform in decode_transforms(data):
                self.frames.tree.add(*transform, static)
        except HetprError as error:
            self._health.report("tf", f"skipping a transform: {error}")
