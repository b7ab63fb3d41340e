"""A subscription that takes its type and reliability from whoever publishes."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from ..errors import HetprError


class Follower:
    """Passes serialised messages and their type to `receive`. Call `refresh` regularly."""

    def __init__(
        self,
        node: Node,
        topic: str,
        msgtypes: tuple[str, ...],
        depth: int,
        receive: Callable[[Any, str], None],
    ) -> None:
        try:
            self._topic = topic and expand_topic_name(topic, node.get_name(), node.get_namespace())
        except (InvalidTopicNameException, ValueError) as error:
            raise HetprError(
                f"{topic!r} is not a valid topic name; check it with `ros2 topic list`"
            ) from error
        self._node, self._msgtypes, self._depth, self._receive = node, msgtypes, depth, receive
        self._subscription: Any = None
        self._state: object = None

    def refresh(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed their type or reliability."""
        topics = [self._topic] if self._topic else self._offered()
        if len(topics) != 1:
            choice = f"several cloud topics: {', '.join(topics)}; choose one with topic:=NAME"
            self._note(choice if topics else "waiting for a PointCloud2 or Livox CustomMsg topic")
            return
        topic = topics[0]
        everyone = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        publishers = [info for info in everyone if info.topic_type in self._msgtypes]
        if not publishers:
            if everyone:
                self._note(f"{topic} carries {everyone[0].topic_type}; choose a topic of {self._msgtypes[0]}")
            elif not self._subscription:
                self._note(f"waiting for a publisher on {topic}")
            return
        # A reliable subscriber hears no best-effort publisher, and a best-effort one loses large clouds.
        reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers)
        msgtype = publishers[0].topic_type
        if self._note(f"listening to {topic} ({msgtype}, {'reliable' if reliable else 'best effort'})"):
            self._topic = topic
            self._subscribe(
                msgtype, ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            )

    def _offered(self) -> list[str]:
        return sorted(
            name
            for name, msgtypes in self._node.get_topic_names_and_types()
            if set(msgtypes) & set(self._msgtypes) and self._node.count_publishers(name)
        )

    def _subscribe(self, msgtype: str, reliability: ReliabilityPolicy) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._node.create_subscription(
            message_class(msgtype),
            self._topic,
            lambda data: self._drain(data, msgtype),
            QoSProfile(depth=self._depth, reliability=reliability),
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

    def _note(self, state: str) -> bool:
        """Log a state if it is new, and return whether it is."""
        if changed := state != self._state:
            self._state = state
            self._node.get_logger().info(state)
        return changed


def message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise HetprError(
            f"the messages of {package} are not installed; source the workspace that holds the driver"
        ) from error
