"""map → odom, on its own topic and on TF."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node

from ..localization.estimate import Estimate
from ..node_options import Options
from ..sources.bags.transforms import TF
from .correction import Correction
from .follower import message_class
from .outputs import header, transform_message
from .robot_frames import FramesAtScan
from .status import SILENCE


class Broadcast:
    """Sends the correction of each scan. Call `renew` a few times in each `transform_tolerance`."""

    def __init__(self, node: Node, options: Options, clock: Callable[[], float]) -> None:
        self._node, self._options, self._clock = node, options, clock
        self._correction = Correction(options.planar)
        self._topic = node.create_publisher(TransformStamped, "~/map_to_odom", 10)
        self._tf: Any = None
        self._tf_topic = ""
        self._tolerance_ns = round(options.transform_tolerance * 1e9)
        self._last: tuple[TransformStamped, int, float] | None = None  # with its scan's stamp and arrival
        self._valid_ns: int | None = None  # until when TF holds
        self._scanned_ns = 0

    def send_on(self, tf_topic: str) -> None:
        if self._options.publish_tf and tf_topic != self._tf_topic:
            if self._tf:
                self._node.destroy_publisher(self._tf)
            self._tf, self._tf_topic = self._node.create_publisher(message_class(TF), tf_topic, 10), tf_topic

    def holds(self, stamp_ns: int) -> bool:
        """Return whether TF has a correction for a stamp."""
        return self._valid_ns is not None and stamp_ns <= self._valid_ns

    def stop(self) -> None:
        """Let the last correction run out. The next will not follow on from it."""
        self._last = None
        self._correction.reset()

    def follow(self, estimate: Estimate, frames: FramesAtScan, age: float) -> None:
        """Send the correction for a scan that arrived `age` seconds ago, if there is one."""
        stamp_ns, T_odom_sensor = estimate.stamp_ns, frames.T_odom_sensor
        if stamp_ns < self._scanned_ns:  # the clock has jumped back, and tf2's buffers start afresh too
            self._valid_ns = None
        self._scanned_ns = stamp_ns
        if estimate.relocalised or T_odom_sensor is None:
            self.stop()
        if estimate.pose is None or T_odom_sensor is None:
            self._last = None
            return
        robot = estimate.pose, T_odom_sensor
        if frames.T_sensor_base is not None:
            robot = estimate.pose @ frames.T_sensor_base, T_odom_sensor @ frames.T_sensor_base
        T_map_odom = self._correction.follow(stamp_ns, *robot)
        if self._correction.leapt and not estimate.relocalised:
            self._node.get_logger().info("map to odom starts afresh, as the odometry or the pose broke off")
        message = transform_message(header(stamp_ns, self._options.map_frame), frames.odom_frame, T_map_odom)
        if self._topic.get_subscription_count():
            self._topic.publish(message)
        self._last = message, stamp_ns, self._clock() - age
        self._send(message, stamp_ns)
        self.renew()

    def renew(self) -> None:
        """Send the last correction again before it runs out, while the next scan is on its way."""
        if not (self._last and self._tf and self._valid_ns is not None):
            return
        message, stamp_ns, arrival = self._last
        if (age := self._clock() - arrival) < SILENCE:
            # Our clock knows how long the scan took to come, but only if it is the one that stamped it.
            now_ns = self._node.get_clock().now().nanoseconds
            now_ns = now_ns if 0 <= now_ns - stamp_ns < SILENCE * 1e9 else stamp_ns + round(age * 1e9)
            if self._valid_ns - now_ns < self._tolerance_ns / 2:
                self._send(message, now_ns)

    def _send(self, message: TransformStamped, stamp_ns: int) -> None:
        if self._tf:
            # tf2 ignores a stamp that it has had, and looks past one that is older than its newest.
            self._valid_ns = max(stamp_ns + self._tolerance_ns, (self._valid_ns or 0) + 1000)
            message.header = header(self._valid_ns, self._options.map_frame)
            self._tf.publish(self._tf.msg_type(transforms=[message]))
