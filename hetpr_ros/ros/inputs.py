"""The node's subscriptions: clouds, odometry and TF."""

from importlib.util import find_spec

import numpy as np
from rclpy.node import Node

from ..errors import HetprError
from ..geometry.trajectory import valid_rows
from ..node_options import FROM_TF, Options
from ..sources.bags.messages import CLOUD_TYPES, POSE_TYPES, decode_pose, decode_scan, typestore
from ..sources.bags.transforms import TF, decode_transforms
from .feed import Feed
from .follower import TRANSPORT_REMEDY, Follower
from .health import Health
from .odometer import Odometer

CLOUD_QUEUE = 20
POSE_QUEUE = 1000
DEFAULT_SEGMENT = 512 << 10  # bytes of Fast DDS's shared memory
LOST_SHARE = 0.2  # of frames, above which the transport is blamed


class Inputs:
    """Callbacks only decode and store. Call `refresh` regularly."""

    def __init__(self, node: Node, options: Options, feed: Feed, odometer: Odometer, health: Health) -> None:
        self._feed, self._odometer, self._health = feed, odometer, health
        typestore()
        self._clouds = Follower(node, options.topic, CLOUD_TYPES, CLOUD_QUEUE, self._on_cloud)
        self._followers = [self._clouds]
        if options.odometry_topic:
            self._followers.append(Follower(node, options.odometry, POSE_TYPES, POSE_QUEUE, self._on_pose))
        self._moving_tf = None
        if find_spec("tf2_msgs"):
            self._followers.append(
                Follower(node, "/tf_static", (TF,), 100, self._on_static, latched=True, quiet=True)
            )
            self._moving_tf = Follower(node, "/tf", (TF,), POSE_QUEUE, self._on_tf, quiet=True)
        elif options.publish_tf or options.odometry.lstrip("/") == FROM_TF:
            raise HetprError(
                "TF needs the package tf2_msgs; install it, or give an odometry topic and no publish_tf"
            )
        self._restarts, self._counted = 0, (0, 0)

    def refresh(self) -> None:
        """Follow the publishers, and watch for silence and loss."""
        # /tf is often busy, so it is read only once the static transforms have proved not to be enough.
        if self._moving_tf and self._odometer.needs_tf(self._feed.newest):
            self._followers.append(self._moving_tf)
            self._moving_tf = None
        for follower in self._followers:
            follower.refresh()
        clouds, feed, report = self._clouds, self._feed, self._health.report
        report("silence", f"no clouds: {clouds.silence()}" if self._health.silent else "")
        if clouds.restarts != self._restarts:
            self._restarts = clouds.restarts
            report("restart", "the clouds' publisher has restarted")
        if feed.frames + feed.lost >= sum(self._counted) + 50:
            if feed.lost - self._counted[1] > LOST_SHARE * 50 and not clouds.reliable:
                report("loss", f"many frames of the LiDAR do not arrive; {TRANSPORT_REMEDY}")
            self._counted = feed.frames, feed.lost

    def _on_cloud(self, data: bytes, msgtype: str) -> None:
        self._health.heard()
        if len(data) > DEFAULT_SEGMENT and self._health.held_up:
            self._health.report("stall", f"the LiDAR's frames arrive late and in bursts; {TRANSPORT_REMEDY}")
        try:
            scan = decode_scan(data, msgtype)
            if not scan.records.size:
                raise HetprError("it is empty; check that the LiDAR is running")
        except HetprError as error:
            self._health.unusable += 1
            self._health.report("cloud", f"skipping a cloud: {error}")
            return
        if reason := self._feed.add(scan):
            self._health.report(reason, f"{reason}; starting a new window")

    def _on_pose(self, data: bytes, msgtype: str) -> None:
        try:
            stamp_ns, row, frames = decode_pose(data, msgtype)
            if not valid_rows(np.array(row)):
                raise HetprError("it is not finite, or has no orientation; check the odometry")
        except HetprError as error:
            self._health.report("pose", f"skipping a pose: {error}")
            return
        self._odometer.add_pose(stamp_ns, row, frames)
        self._feed.wake()

    def _on_static(self, data: bytes, msgtype: str) -> None:
        self._on_tf(data, msgtype, static=True)

    def _on_tf(self, data: bytes, msgtype: str, static: bool = False) -> None:
        try:
            for transform in decode_transforms(data):
                self._odometer.tree.add(*transform, static)
        except HetprError as error:
            self._health.report("tf", f"skipping a transform: {error}")
        self._feed.wake()
