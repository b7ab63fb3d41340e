"""A subscription that takes its type and reliability from whoever publishes."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.validate_full_topic_name import validate_full_topic_name

from ..errors import HetprError


class Dormant(ReentrantCallbackGroup):
    """Its members wake the executor only while it is `awake`. Each waking costs more than a message does."""

    awake = False

    def can_execute(self, entity: Any) -> bool:
        return self.awake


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
        dormant: Dormant | None = None,
    ) -> None:
        """A `dormant` one is for a stream of small messages, which is read by `drain` and may have gaps.

        It is best effort. Large clouds from the same process overwrite such messages in Fast DDS's shared
        memory, and a reliable reader then holds all later ones back until the next heartbeat, for seconds.
        """
        self.topic = full_name(node, topic)
        self.state = ""  # whether it listens, or why not
        self.published = self.reliable = False
        self.restarts = 0  # how often all publishers have been replaced by others
        self._node, self._msgtypes, self._depth, self._receive = node, msgtypes, depth, receive
        self._latched, self._dormant = latched, dormant
        self._subscription: Any = None
        self._msgtype = ""
        self._publishers: set[bytes] = set()

    @property
    def listening(self) -> bool:
        return self.state.startswith("listening")

    def refresh(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed their type or reliability."""
        everyone = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(self.topic))
        publishers = [info for info in everyone if info.topic_type in self._msgtypes]
        self.published = bool(publishers)
        if not publishers:
            self.state = (
                f"{self.topic} carries {everyone[0].topic_type}; choose a topic of {self._msgtypes[0]}"
                if everyone
                else f"waiting for a publisher on {self.topic}"
            )
            return
        known, self._publishers = self._publishers, {bytes(info.endpoint_gid) for info in publishers}
        self.restarts += bool(known) and known.isdisjoint(self._publishers)
        # A reliable subscriber hears no best-effort publisher, and a best-effort one loses large clouds.
        reliable = not self._dormant and all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers
        )
        msgtype = publishers[0].topic_type
        try:
            if not self._subscription or (msgtype, reliable) != (self._msgtype, self.reliable):
                self._subscribe(msgtype, reliable)
            self.state = f"listening to {self.topic} ({msgtype}, {'reliable' if reliable else 'best effort'})"
        except HetprError as error:
            self.state = str(error)

    def drain(self) -> None:
        """Pass on all that waits, which is much cheaper than a turn of the executor for each."""
        if self._subscription:
            with (handle := self._subscription.handle):
                for _ in range(self._depth):
                    if not (taken := handle.take_message(self._subscription.msg_type, True)):
                        break
                    self._receive(taken[0], self._msgtype)

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None

    def _subscribe(self, msgtype: str, reliable: bool) -> None:
        kind = message_class(msgtype)
        self.close()
        self._msgtype, self.reliable = msgtype, reliable
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if self._latched else DurabilityPolicy.VOLATILE
        self._subscription = self._node.create_subscription(
            kind,
            self.topic,
            self._woken,
            QoSProfile(depth=self._depth, reliability=reliability, durability=durability),
            callback_group=self._dormant,
            raw=True,  # rclpy would make a Python object of every Livox point
        )

    def _woken(self, data: bytes) -> None:
        self._receive(data, self._msgtype)
        self.drain()


def full_name(node: Node, topic: str) -> str:
    try:
        name = str(expand_topic_name(topic, node.get_name(), node.get_namespace()))
        validate_full_topic_name(name)
    except (InvalidTopicNameException, ValueError) as error:
        raise HetprError(f"{topic!r} is not a valid topic name; check it with `ros2 topic list`") from error
    return name


def is_own(node: Node, endpoint: Any) -> bool:
    """Return whether a publisher or subscriber of the graph is this node's."""
    return bool((endpoint.node_name, endpoint.node_namespace) == (node.get_name(), node.get_namespace()))


def message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise HetprError(
            f"the messages of {package} are not installed; source the workspace that holds the driver"
        ) from error
