"""What the node tells the robot."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from rclpy.node import Node
from std_msgs.msg import String

from ..node_options import Options
from ..sources.bags.transforms import TF
from .follower import message_class
from .health import Health
from .outputs import LATCHED, header, pose_message, status_message, transform_message
from .tracker import LOCALISED, Outcome


class Publishers:
    def __init__(self, node: Node, options: Options, health: Health) -> None:
        self._node, self._options, self._health = node, options, health
        self._sensor = node.create_publisher(PoseWithCovarianceStamped, "~/pose", 10)
        self._base = node.create_publisher(PoseWithCovarianceStamped, "~/base_pose", 10)
        self._correction = node.create_publisher(TransformStamped, "~/map_to_odom", 10)
        self._answers = node.create_publisher(DiagnosticArray, "~/answer", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status, self._said = node.create_publisher(String, "~/status", LATCHED), ""
        self._tf: Any = options.publish_tf and node.create_publisher(message_class(TF), "/tf", 10)
        self._initial: Any = options.initialpose and node.create_publisher(
            PoseWithCovarianceStamped, options.initialpose, 1
        )
        self._owed_since: float | None = 0.0  # when the request that is still to be met was made

    def request(self) -> None:
        self._owed_since = time.monotonic()

    @property
    def awaited(self) -> bool:
        """Whether a hand-over is owed and someone is there to take it."""
        return bool(self._owed_since is not None and self._initial and self._initial.get_subscription_count())

    def outcome(self, outcome: Outcome, arrival: float, extras: dict[str, object]) -> None:
        answer, options = outcome.answer, self._options
        at = header(answer.stamp_ns, options.map_frame)
        if outcome.sensor:
            self._sensor.publish(pose_message(at, outcome.sensor))
            self._hand_over(outcome, arrival)
        if outcome.correction:
            self._correction.publish(transform_message(at, outcome.correction))
        if self._tf and outcome.correction:
            later = header(answer.stamp_ns + round(options.transform_tolerance * 1e9), options.map_frame)
            self._tf.publish(self._tf.msg_type(transforms=[transform_message(later, outcome.correction)]))
        if self._tf:
            lacking = f"map to odom is not broadcast: the LiDAR's pose in {options.odom_frame} is not known"
            self._health.report("broadcast", "" if outcome.motion.reference else lacking)
        values = {"accepted": int(answer.accepted), "reason": answer.reason}
        values |= {name: getattr(answer, name) for name in ("place", "place_stamp_ns", "score", "overlap")}
        level = DiagnosticStatus.OK if answer.accepted else DiagnosticStatus.WARN
        name = self._node.get_fully_qualified_name()
        self._answers.publish(status_message(at, name, level, answer.reason or "accepted", values | extras))

    def status(self, status: str) -> None:
        if status != self._said:
            self._said = status
            self._status.publish(String(data=status))
            self._node.get_logger().info(status)

    def diagnostics(self, status: str) -> None:
        problems, node = self._health.problems(), self._node
        level = DiagnosticStatus.WARN if problems or status != LOCALISED else DiagnosticStatus.OK
        self._diagnostics.publish(
            status_message(
                header(node.get_clock().now().nanoseconds, ""),
                node.get_fully_qualified_name(),
                DiagnosticStatus.ERROR if self._health.silent else level,
                ". ".join([status, *problems]),
                {"status": status, **self._health.values()},
            )
        )

    def _hand_over(self, outcome: Outcome, arrival: float) -> None:
        options, owed_since = self._options, self._owed_since
        if outcome.base is None:
            if self.awaited or self._base.get_subscription_count():
                self._health.report(
                    "base",
                    f"no pose is handed over, as no TF links {options.base_frame} to the clouds' frame; "
                    "publish the LiDAR's mounting, or set base_frame",
                )
            return
        message = pose_message(header(outcome.answer.stamp_ns, options.map_frame), outcome.base)
        self._base.publish(message)
        if self.awaited and owed_since is not None and arrival >= owed_since:
            self._initial.publish(message)
            self._node.get_logger().info(f"handed the pose over on {self._initial.topic_name}")
            if self._owed_since == owed_since:
                self._owed_since = None
