"""The `recognizer` node: callbacks fill a feed, and a worker thread answers its newest window."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ..clouds.trajectory import Frames, valid_rows
from ..errors import HetprError
from ..feed import Feed
from ..recognizer import Recognizer
from ..sources.messages import CLOUD_TYPES, POSE_TYPES, decode_pose, decode_scan, typestore
from .follower import Follower
from .outputs import answer_message, pose_message
from .parameters import read_parameters

CLOUD_QUEUE, POSE_QUEUE = 20, 1000
GRAPH_PERIOD = 0.25  # seconds between looks at who publishes
WARNING_PERIOD = 10.0


class RecognizerNode(Node):
    def __init__(self) -> None:
        super().__init__("recognizer", automatically_declare_parameters_from_overrides=True)
        self._wiring, settings = read_parameters(self)
        self._recognizer = Recognizer(Path(self._wiring.map).expanduser(), settings)
        self._recognizer.warm_up()
        typestore()
        self.feed = Feed(settings, bool(self._wiring.odometry))
        self._poses = self.create_publisher(PoseWithCovarianceStamped, "~/pose", 10)
        self._answers = self.create_publisher(DiagnosticArray, "~/answer", 10)
        self._warned: dict[str, float] = {}
        self._frames = Frames()
        self._followers = [Follower(self, self._wiring.topic, CLOUD_TYPES, CLOUD_QUEUE, self._on_cloud)]
        self.get_logger().info(
            f"{settings.method} on {len(self._recognizer.map)} places of {self._wiring.map}"
        )
        if self._wiring.odometry:
            self._followers.append(
                Follower(self, self._wiring.odometry, POSE_TYPES, POSE_QUEUE, self._on_pose)
            )
        else:
            self.get_logger().warning(
                "no odometry: frames are stacked as they are and not deskewed, which suits a sensor at rest; "
                "give odometry:=TOPIC"
            )
        self.create_timer(GRAPH_PERIOD, self._follow, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def answer_windows(self) -> None:
        """Publish answers until the feed closes."""
        while job := self.feed.take():
            if self._wiring.odometry and not job.odometry:
                self._warn(f"{self._wiring.odometry} has no poses at the scans' stamps; check its clock")
            if doubt := self._frames.doubt(job.window[-1].frame_id, self._wiring.odometry):
                self._warn(doubt, period=np.inf)
            answer = self._recognizer.recognize(job.window, job.odometry)
            if answer.accepted:
                self._poses.publish(pose_message(answer, self._wiring.map_frame))
            latency_ms = round(1e3 * (time.monotonic() - job.arrival))
            extras: dict[str, object] = {"frames_received": self.feed.frames, "latency_ms": latency_ms}
            self._answers.publish(
                answer_message(answer, self._wiring.map_frame, self.get_fully_qualified_name(), extras)
            )

    def _follow(self) -> None:
        for follower in self._followers:
            follower.refresh()

    def _on_cloud(self, data: bytes, msgtype: str) -> None:
        try:
            self.feed.add_scan(decode_scan(data, msgtype))
        except HetprError as error:
            self._warn(f"skipping a cloud: {error}")

    def _on_pose(self, data: bytes, msgtype: str) -> None:
        try:
            stamp_ns, row, self._frames = decode_pose(data, msgtype)
        except HetprError as error:
            self._warn(f"skipping a pose: {error}")
            return
        if valid_rows(np.array(row)):
            self.feed.add_pose(stamp_ns, row)
        else:
            self._warn(
                f"skipping a pose on {self._wiring.odometry} that is not finite, or has no orientation"
            )

    def _warn(self, text: str, period: float = WARNING_PERIOD) -> None:
        if text not in self._warned or time.monotonic() - self._warned[text] > period:
            self._warned[text] = time.monotonic()
            self.get_logger().warning(text)


def run() -> None:
    """Run the node until it is interrupted, or its worker fails."""
    # Python's own handler stops the spin; rclpy's would close the context under the publishing worker.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = RecognizerNode(), SingleThreadedExecutor()
        executor.add_node(node)
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(node.answer_windows)
            try:
                with suppress(KeyboardInterrupt, ExternalShutdownException):
                    while not worker.done():
                        executor.spin_once(GRAPH_PERIOD)
            finally:
                node.feed.close()
        worker.result()
    finally:
        rclpy.try_shutdown()
