"""Starts the node in its own process and plays messages to it, on this machine only."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy

from ..errors import HetprError
from ..sources.messages import Message
from .follower import message_class

START_SECONDS = 300.0  # the first start ever compiles the kernels


class Player:
    """Collects the node's poses and answers by their stamps."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process
        self._nodes: dict[str, Any] = {}
        self.poses: dict[int, PoseWithCovarianceStamped] = {}
        self.answers: dict[int, dict[str, str]] = {}
        listener = self._node_for("")
        self._executor = SingleThreadedExecutor(context=listener.context)
        self._executor.add_node(listener)
        self._publishers: dict[str, Any] = {}
        listener.create_subscription(PoseWithCovarianceStamped, "/recognizer/pose", self._on_pose, 100)
        listener.create_subscription(DiagnosticArray, "/recognizer/answer", self._on_answer, 100)

    def advertise(self, topic: str, msgtype: str, reliable: bool = True) -> None:
        """Publish on a topic, in place of any earlier publisher, and wait for the node to subscribe."""
        if topic in self._publishers:
            self._node_for(topic).destroy_publisher(self._publishers[topic])
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        publisher = self._publishers[topic] = self._node_for(topic).create_publisher(
            message_class(msgtype), topic, QoSProfile(depth=50, reliability=reliability)
        )
        if not self.wait(publisher.get_subscription_count, START_SECONDS):
            raise HetprError(f"the node did not subscribe to {topic}; check that loopback allows DDS")
        self.wait(lambda: False, 0.5)  # for the node to match this publisher in turn

    def play(self, messages: Iterable[Message]) -> None:
        """Publish messages at the pace of their stamps."""
        start = None
        for stamp_ns, topic, _, data in messages:
            start = start or (stamp_ns, time.monotonic())
            self.wait(lambda: False, start[1] + (stamp_ns - start[0]) / 1e9 - time.monotonic())
            self._publishers[topic].publish(bytes(data))

    def wait(self, done: Callable[[], Any], seconds: float) -> bool:
        """Receive until `done` holds or the time is up; return whether it holds."""
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            if self.process.poll() is not None:
                raise HetprError(
                    f"the node ended with status {self.process.returncode}; see its message above"
                )
            self._executor.spin_once(min(left, 0.05))
        return bool(done())

    def close(self) -> None:
        for node in self._nodes.values():
            node.context.try_shutdown()

    def _node_for(self, topic: str) -> Any:
        """Give each topic its own DDS participant, as its driver would have.

        In a shared one, large clouds overrun the shared-memory buffer and hold up the odometry for seconds.
        """
        if topic not in self._nodes:
            context = rclpy.Context()
            context.init(args=[])
            self._nodes[topic] = rclpy.create_node(f"player_{len(self._nodes)}", context=context)
        return self._nodes[topic]

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self.poses[_stamp(message)] = message

    def _on_answer(self, message: DiagnosticArray) -> None:
        self.answers[_stamp(message)] = {item.key: item.value for item in message.status[0].values}


def keep_on_this_machine() -> None:
    """Keep this process and its children off the network, and out of a robot's ROS domain."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    os.environ["ROS_DOMAIN_ID"] = str(215 + os.getpid() % 18)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def running_node(parameters: Mapping[str, object]) -> Iterator[Player]:
    keep_on_this_machine()
    arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}:={_yaml(value)}")]
    process = subprocess.Popen([sys.executable, "-m", "hetpr_ros.ros", "--ros-args", *arguments])
    try:
        with closing(Player(process)) as player:
            yield player
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        finally:
            process.kill()


def _yaml(value: object) -> str:
    return str(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"


def _stamp(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)
