"""Starts the node in its own process and plays messages to it, on this machine only."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

from ..errors import HetprError
from ..geometry.transforms import rigid
from ..sources.bags.messages import Message, stamp_of
from ..support.kernels import Array
from .follower import message_class
from .outputs import LATCHED

START_SECONDS = 300.0  # the first start ever compiles the kernels


class Player:
    """Collects the node's poses and answers by their stamps."""

    def __init__(self, process: subprocess.Popen, namespace: str = "") -> None:
        self.process = process
        self._name = f"{namespace}/recognizer"
        self.together = False  # whether all topics come from one DDS participant, as a bag player's do
        self._nodes: dict[str, Any] = {}
        self._publishers: dict[str, Any] = {}
        self.poses: dict[int, PoseWithCovarianceStamped] = {}
        self.answers: dict[int, dict[str, str]] = {}
        self.sent: defaultdict[str, list[float]] = defaultdict(list)  # when, by topic
        self.posed: dict[int, float] = {}  # when each pose came, on the monotonic clock
        self._listener = self._node_for("")
        self._executor = SingleThreadedExecutor(context=self._listener.context)
        self._executor.add_node(self._listener)
        self._listener.create_subscription(
            PoseWithCovarianceStamped, f"{self._name}/pose", self._on_pose, 100
        )
        self._listener.create_subscription(DiagnosticArray, f"{self._name}/answer", self._on_answer, 100)

    def listen(self, topic: str, msgtype: str, latched: bool = False) -> list[Any]:
        """Return a list that a topic's messages are added to. `~` stands for the node."""
        heard: list[Any] = []
        self._listener.create_subscription(
            message_class(msgtype), topic.replace("~", self._name), heard.append, LATCHED if latched else 100
        )
        return heard

    def add_node(self, name: str, namespace: str = "") -> Any:
        """Return a further node, whose callbacks run while this player plays or waits."""
        node = rclpy.create_node(name, namespace=namespace, context=self._listener.context)
        self._nodes[f"node {len(self._nodes)}"] = node
        self._executor.add_node(node)
        return node

    def call(self, service: str, kind: Any, request: Any) -> Any:
        """Return the reply of one of the node's services."""
        client = self._listener.create_client(kind, f"{self._name}/{service}")
        self.wait(client.service_is_ready, START_SECONDS)
        self.pause(0.5)  # for the node to match this client in turn
        self.wait((reply := client.call_async(request)).done, START_SECONDS)
        return reply.result()

    def relocalize(self) -> bool:
        return bool(self.call("relocalize", Trigger, Trigger.Request()).success)

    def advertise(self, topic: str, msgtype: str, reliable: bool = True, matched: bool = True) -> None:
        """Publish on a topic, in place of any earlier publisher, and wait for the node to subscribe."""
        if topic in self._publishers:
            self._node_for(topic).destroy_publisher(self._publishers[topic])
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        profile = LATCHED if topic.endswith("/tf_static") else QoSProfile(depth=50, reliability=reliability)
        publisher = self._node_for(topic).create_publisher(message_class(msgtype), topic, profile)
        self._publishers[topic] = publisher
        if not matched:
            return
        if not self.wait(publisher.get_subscription_count, START_SECONDS):
            raise HetprError(f"the node did not subscribe to {topic}; check that loopback allows DDS")
        self.wait(lambda: self._listener.count_publishers(f"{self._name}/answer"), START_SECONDS)
        self.pause(0.5)  # for the node to match this publisher and the listener in turn

    def play(self, messages: Iterable[Message], speed: float = 1.0) -> None:
        """Publish messages at the pace of their record times."""
        start = None
        for time_ns, topic, _, data in messages:
            start = start or (time_ns, time.monotonic())
            self._executor.spin_once(0)  # even when behind time
            self.pause(start[1] + (time_ns - start[0]) / 1e9 / speed - time.monotonic())
            self.sent[topic].append(time.monotonic())
            self._publishers[topic].publish(bytes(data))

    def pause(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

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
            node.destroy_node()
        for node in self._nodes.values():
            node.context.try_shutdown()

    def _node_for(self, topic: str) -> Any:
        """Give each topic its own DDS participant, as its driver would have."""
        topic = "together" if self.together and topic else topic
        if topic not in self._nodes:
            context = rclpy.Context()
            context.init(args=[])
            self._nodes[topic] = rclpy.create_node(f"player_{len(self._nodes)}", context=context)
        return self._nodes[topic]

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self.poses[stamp_of(message)] = message
        self.posed[stamp_of(message)] = time.monotonic()

    def _on_answer(self, message: DiagnosticArray) -> None:
        self.answers[stamp_of(message)] = {item.key: item.value for item in message.status[0].values}


def matrix_of(message: Any) -> Array:
    """Return the 4 x 4 form of a TransformStamped or a PoseWithCovarianceStamped."""
    if hasattr(message, "transform"):
        p, q = message.transform.translation, message.transform.rotation
    else:
        p, q = message.pose.pose.position, message.pose.pose.orientation
    return rigid(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), [p.x, p.y, p.z])


def keep_on_this_machine() -> None:
    """Keep this process and its children off the network, and out of a robot's ROS domain."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    os.environ["ROS_DOMAIN_ID"] = str(215 + os.getpid() % 18)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def running_node(
    parameters: Mapping[str, object], namespace: str = "", params_file: Path | None = None
) -> Iterator[Player]:
    keep_on_this_machine()
    arguments = ["--params-file", str(params_file)] if params_file else []
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={_yaml(value)}"]
    arguments += ["-r", f"__ns:={namespace}"] if namespace else []
    process = subprocess.Popen([sys.executable, "-m", "hetpr_ros.ros", "--ros-args", *arguments])
    try:
        with closing(Player(process, namespace)) as player:
            yield player
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        finally:
            process.kill()


def _yaml(value: object) -> str:
    return str(value) if isinstance(value, int | float | list) else "'" + str(value).replace("'", "''") + "'"
