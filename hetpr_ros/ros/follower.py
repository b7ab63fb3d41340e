"""A subscription that takes its type and reliability from whoever publishes."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ..errors import HetprError
from .health import SILENCE
from .views import CLOUD_VIEWS

TRANSPORT_REMEDY = "give its driver config/fastdds.xml, as large clouds are lost or held up otherwise"


class Follower:
    """Passes serialised messages and their type to `receive`. Call `refresh` regularly."""

    def __init__(
        self,
        node: Node,
        topic: str,
        msgtypes: tuple[str, ...],
        depth: int,
        receive: Callable[[Any, str], None],
        latched: bool = False,
        quiet: bool = False,
    ) -> None:
        try:
            self._named = topic and expand_topic_name(topic, node.get_name(), node.get_namespace())
        except (InvalidTopicNameException, ValueError) as error:
            raise HetprError(
                f"{topic!r} is not a valid topic name; check it with `ros2 topic list`"
            ) from error
        self._node, self._msgtypes, self._depth, self._receive = node, msgtypes, depth, receive
        self._latched, self._quiet = latched, quiet
        self._topic, self._since = "", 0.0
        self._candidates: list[str] = []
        self._subscription: Any = None
        self._state, self._subscribed = "", ("", False)
        self._publishers: set[bytes] = set()
        self.restarts = 0  # how often all publishers have been replaced by others

    @property
    def reliable(self) -> bool:
        return self._subscribed[1]

    def silence(self) -> str:
        """Return the likely cause of hearing nothing."""
        if not self._state.startswith("listening"):
            return self._state
        if time.monotonic() - self._since < SILENCE:
            return f"{self._topic} has only just appeared"
        if self.reliable:
            return f"{self._topic} has a publisher that sends nothing; check the LiDAR and its driver"
        return f"nothing arrives from {self._topic}; check the LiDAR, or else {TRANSPORT_REMEDY}"

    def refresh(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed their type or reliability."""
        if not (topic := self._named or self._find()):
            return
        everyone = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        publishers = [info for info in everyone if info.topic_type in self._msgtypes]
        if not publishers:
            if everyone:
                self._note(f"{topic} carries {everyone[0].topic_type}; choose a topic of {self._msgtypes[0]}")
            else:
                others = [name for name in self._offered() if name != topic]
                hint = f"there is {', '.join(others)}" if others else "check the driver and ROS_DOMAIN_ID"
                self._note(f"waiting for a publisher on {topic}; {hint}")
            return
        known, self._publishers = self._publishers, {bytes(info.endpoint_gid) for info in publishers}
        self.restarts += bool(known) and known.isdisjoint(self._publishers)
        # A reliable subscriber hears no best-effort publisher, and a best-effort one loses large clouds.
        reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers)
        msgtype = publishers[0].topic_type
        if (topic, msgtype, reliable) != (self._topic, *self._subscribed):
            try:
                self._subscribe(topic, msgtype, reliable)
            except HetprError as error:
                self._note(str(error))
                return
        self._note(f"listening to {topic} ({msgtype}, {'reliable' if reliable else 'best effort'})")

    def _find(self) -> str:
        """Return the topic in use while it is published, or else the only one of our namespace."""
        offered, namespace = self._offered(), self._node.get_namespace().rstrip("/") + "/"
        if self._topic in offered:
            return self._topic
        own = [name for name in offered if name.startswith(namespace)]  # the others are another robot's
        before, self._candidates = self._candidates, own
        if len(own) == 1:
            return own[0] if own == before else ""  # discovery may not have shown them all yet
        if offered:
            problem = "several cloud topics" if own else f"no cloud topic in {namespace}, only"
            self._note(f"{problem}: {', '.join(own or offered)}; choose one with topic:=NAME")
        else:
            self._note(
                "waiting for a PointCloud2 or Livox CustomMsg topic; check the driver and ROS_DOMAIN_ID"
            )
        return ""

    def _offered(self) -> list[str]:
        """Return the topics of our types that others publish than recognizers."""
        node = self._node
        return sorted(
            name
            for name, msgtypes in node.get_topic_names_and_types()
            if set(msgtypes) & set(self._msgtypes)
            and not name.endswith(tuple(f"/recognizer/{view}" for view in CLOUD_VIEWS))
            and any(info.node_name != node.get_name() for info in node.get_publishers_info_by_topic(name))
        )

    def _subscribe(self, topic: str, msgtype: str, reliable: bool) -> None:
        kind = message_class(msgtype)
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._topic, self._subscribed = topic, (msgtype, reliable)
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if self._latched else DurabilityPolicy.VOLATILE
        self._subscription = self._node.create_subscription(
            kind,
            topic,
            lambda data: self._drain(data, msgtype),
            QoSProfile(depth=self._depth, reliability=reliability, durability=durability),
            raw=True,  # rclpy would make a Python object of every Livox point
        )

    def _drain(self, data: Any, msgtype: str) -> None:
        """Pass on all that waits. Beside a busy worker, the executor comes by too seldom to take each."""
        self._receive(data, msgtype)
        with (handle := self._subscription.handle):
            for _ in range(self._depth):
                if not (taken := handle.take_message(self._subscription.msg_type, True)):
                    break
                self._receive(taken[0], msgtype)

    def _note(self, state: str) -> None:
        if state != self._state:
            self._state, self._since = state, time.monotonic()
            if not self._quiet:
                self._node.get_logger().info(state)


def message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise HetprError(
            f"the messages of {package} are not installed; source the workspace that holds the driver"
        ) from error
