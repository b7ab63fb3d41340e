"""Gives the robot's pose to another localiser, such as AMCL, when it needs one and at no other time."""

from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node

from ..errors import HetprError
from ..node_options import Options
from ..sources.bags.messages import POSE_TYPES
from .follower import Follower, full_name, is_own
from .health import Health
from .located import Located
from .outputs import header, pose_message
from .pose_inputs import read_pose
from .watchdog import Watchdog

# Nodes that subscribe to everything and localise nothing. The last is any node until its name is known.
ONLOOKERS = ("rosbag2_recorder", "_ros2cli", "foxglove_bridge", "rosbridge_websocket", "_NODE_NAME_UNKNOWN_")
# 0.1 m and 2 degrees: its map is not exactly ours, and a particle filter needs some spread to settle.
LEAST_VARIANCES = np.square([0.1] * 3 + [np.radians(2)] * 3)
ECHOES = 10  # of our newest hand-overs, which may still come back to us


class Handover:
    """Each pose resets whoever takes it. Call `refresh` regularly."""

    def __init__(self, node: Node, options: Options, health: Health) -> None:
        self._node, self._options, self._health = node, options, health
        self._publisher: Any = options.initialpose and node.create_publisher(
            PoseWithCovarianceStamped, full_name(node, options.initialpose), 1
        )
        self._watchdog = Watchdog(options.watch_metres, options.watch_degrees)
        self._watched = (
            Follower(node, options.watch, POSE_TYPES, 10, self._on_pose) if options.watch else None
        )
        self._subscribers: set[bytes] = set()
        self._takers: set[bytes] = set()  # those of them that may be localisers
        self._served: set[bytes] = set()
        self.sent: deque[PoseWithCovarianceStamped] = deque(maxlen=ECHOES)

    @property
    def needed(self) -> bool:
        """Whether the set-up depends on hand-overs."""
        return bool(self._watched or self._takers)

    @property
    def owed(self) -> bool:
        """Whether somebody listens who has had no pose. An onlooker is no reason to reset the others."""
        if not self._served:
            return bool(self._subscribers)
        return bool(self._takers - self._served)

    def request(self) -> None:
        """Hand the next pose over to everybody."""
        self._served = set()
        self._watchdog.reset()

    def refresh(self) -> None:
        if self._publisher:
            everyone = self._node.get_subscriptions_info_by_topic(self._publisher.topic_name)
            others = {bytes(s.endpoint_gid): s.node_name for s in everyone if not is_own(self._node, s)}
            self._subscribers = set(others)
            self._takers = {gid for gid, name in others.items() if not name.startswith(ONLOOKERS)}
        if self._watched:
            self._watched.refresh()

    def offer(self, stamp_ns: int, base: Located) -> None:
        """Take the robot's newest pose, and hand it over if that is due."""
        why = self._watchdog.follow(stamp_ns, base.pose) if self._watched else ""
        if self._watched and self._watchdog.stubborn:
            self._health.report(
                "watch",
                f"{self._watched.topic} strays again after each correction; check that its map shares our "
                "map's origin, and that base_frame is its base_frame_id",
            )
        if self.owed or (why and self._watched and self._watched.published):
            # Nav2 refuses a covariance with a negative element, so only the variances are sent.
            spread = np.diag(np.maximum(base.covariance.diagonal(), LEAST_VARIANCES))
            self.sent.append(
                pose_message(header(stamp_ns, self._options.map_frame), Located(base.pose, spread))
            )
            self._publisher.publish(self.sent[-1])
            again = "" if self.owed else f" again, as {why}"
            self._node.get_logger().info(f"handed the pose over on {self._publisher.topic_name}{again}")
            self._served = set(self._subscribers)
            self._watchdog.handed(stamp_ns)

    def _on_pose(self, data: bytes, msgtype: str) -> None:
        try:
            pose = read_pose(data, msgtype, self._options.map_frame)
        except HetprError as error:
            self._health.report("watched", f"skipping a pose of {self._options.watch}: {error}")
        else:
            self._watchdog.add_theirs(pose.stamp_ns, pose.row)
