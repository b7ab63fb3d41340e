"""The subscriptions to clouds: the topics that were named, or else the one that is most like a LiDAR's."""

from collections.abc import Callable
from functools import partial

from rclpy.node import Node

from ..errors import HetprError
from ..geometry.trajectory import refuse_world_frame
from ..node_options import Options
from ..scans.scan import Scan
from ..sources.bags.messages import CLOUD_TYPES, decode_scan
from .appearance import Appearance
from .follower import Follower, full_name
from .health import TRANSPORT_REMEDY, Health
from .status import SILENCE
from .views import CLOUD_VIEWS

CLOUD_QUEUE = 20  # two seconds of a LiDAR
SPIN_UP = 10.0  # seconds that a driver may take from advertising its topic to its first cloud
SECOND_CHANCE = 5.0  # seconds after which the topics that were passed over are tried again, if none serves


class Lidars:
    """Passes each usable scan and its topic to `receive`. Call `refresh` regularly."""

    def __init__(
        self,
        node: Node,
        options: Options,
        health: Health,
        clock: Callable[[], float],
        receive: Callable[[Scan, str], None],
    ) -> None:
        self._node, self._options, self._health = node, options, health
        self._clock, self._receive = clock, receive
        self._followers = {name: self._follow(name) for name in (full_name(node, t) for t in options.topics)}
        self.topics = list(self._followers)  # those in use
        self._rank: tuple[bool, int, int] | None = None  # of the topic that was chosen
        self._passed_over: dict[str, str] = {}  # why, by topic
        self._due = dict.fromkeys(["", *self.topics], clock() + SILENCE)  # when each counts as silent
        self._tried, self._restarts = clock(), 0

    @property
    def silent(self) -> bool:
        return all(self._clock() > self._due[topic] for topic in self.topics or self._followers or [""])

    @property
    def reliable(self) -> bool:
        return all(self._followers[topic].reliable for topic in self.topics)

    def refresh(self, settled: bool) -> None:
        """Follow the publishers, and name the cause of any silence. A `settled` choice is not revisited."""
        if not self._options.topics:
            self._try_topics(settled and not self.silent)
        for topic, follower in self._followers.items():
            before, listened = follower.state, follower.listening
            follower.refresh()
            if follower.listening and not listened and topic not in self._passed_over:
                self._due[topic] = self._clock() + SPIN_UP
            if follower.state != before and topic in self.topics:
                self._node.get_logger().info(follower.state)
        quiet = [topic for topic in self.topics if self._clock() > self._due[topic]]
        causes = ". ".join(map(self._cause, quiet)) or (self._nothing_chosen() if self.silent else "")
        self._health.report("silence", causes and f"no clouds: {causes}")
        restarts = sum(self._followers[topic].restarts for topic in self.topics)
        if restarts > self._restarts:
            self._health.report("restart", "the clouds' publisher has restarted")
        self._restarts = restarts

    def _follow(self, topic: str) -> Follower:
        return Follower(self._node, topic, CLOUD_TYPES, CLOUD_QUEUE, partial(self._on_cloud, topic))

    def _try_topics(self, settled: bool) -> None:
        """Listen to the chosen topic, and to each other one of our namespace until it has been judged."""
        namespace = self._node.get_namespace().rstrip("/") + "/"  # the others are another robot's
        own = set() if settled else {topic for topic in self._offered() if topic.startswith(namespace)}
        for topic in set(self._followers) - own - set(self.topics):
            self._followers.pop(topic).close()
        if self.silent and self._clock() - self._tried > SECOND_CHANCE:
            self._tried = self._clock()
        else:
            own -= set(self._passed_over)
        for topic in sorted(own - set(self._followers)):
            self._followers[topic] = self._follow(topic)
            self._due.setdefault(topic, 0.0)

    def _offered(self) -> list[str]:
        """Return the cloud topics that others publish than recognizers."""
        return sorted(
            name
            for name, msgtypes in self._node.get_topic_names_and_types()
            if set(msgtypes) & set(CLOUD_TYPES)
            and not name.endswith(tuple(f"/{self._node.get_name()}/{view}" for view in CLOUD_VIEWS))
            and self._node.count_publishers(name)
        )

    def _on_cloud(self, topic: str, data: bytes, msgtype: str) -> None:
        if topic not in self._followers:  # it has just been passed over, and these were in its queue
            return
        try:
            scan = decode_scan(data, msgtype)
            refuse_world_frame(scan.frame_id.lstrip("/"), self._options.map_frame, self._options.odom_frame)
            if not scan.records.size and topic in self.topics:
                raise HetprError("it is empty; check that the LiDAR is running")
        except HetprError as error:
            if topic not in self.topics:
                self._pass_over(topic, str(error))
                return
            self._health.unusable += 1
            self._health.report("cloud", f"skipping a cloud: {error}")
            self._due[topic] = self._clock() + SILENCE
            return
        if topic in self.topics or self._chooses(topic, Appearance.of(scan)):
            self._due[topic] = self._clock() + SILENCE
            if topic == self.topics[0]:
                self._health.heard(len(data))
            self._receive(scan, topic)

    def _chooses(self, topic: str, seen: Appearance) -> bool:
        if not seen.width:  # the next cloud may tell more
            self._passed_over[topic] = "it has hardly a valid point, as from a LiDAR that is covered"
            return False
        better = self._rank is None or self.silent or seen.rank > self._rank
        if seen.objection or not better:
            self._pass_over(topic, seen.objection or f"{self.topics[0]} is at least as good")
            return False
        for before in self.topics:
            self._pass_over(before, "it is silent" if self.silent else f"{topic} is better")
        self.topics, self._rank = [topic], seen.rank
        self._passed_over.pop(topic, None)
        described = ", ".join(map(str, seen.values.values()))
        self._node.get_logger().info(f"chose {topic}: {described}; topic:=NAME chooses another")
        return True

    def _pass_over(self, topic: str, why: str) -> None:
        if self._passed_over.get(topic) != why:
            self._node.get_logger().info(f"passing over {topic}: {why}")
        self._passed_over[topic] = why
        self._followers.pop(topic).close()

    def _cause(self, topic: str) -> str:
        follower = self._followers[topic]
        if not follower.published:
            others = [name for name in self._offered() if name not in self.topics]
            hint = f"there is {', '.join(others)}" if others else "check the driver and ROS_DOMAIN_ID"
            return f"{follower.state}; {hint}"
        if not follower.listening:
            return follower.state
        if follower.reliable:
            return f"{topic} has a publisher that sends nothing; check the LiDAR and its driver"
        return f"nothing arrives from {topic}; check the LiDAR, or else {TRANSPORT_REMEDY}"

    def _nothing_chosen(self) -> str:
        if not (offered := self._offered()):
            return "waiting for a PointCloud2 or Livox CustomMsg topic; check the driver and ROS_DOMAIN_ID"
        seen = "; ".join(f"{topic} ({self._why_not(topic)})" for topic in offered)
        return f"no topic has sent a LiDAR's cloud, so check the driver or give topic:=NAME. There is {seen}"

    def _why_not(self, topic: str) -> str:
        if topic in self._passed_over:
            return self._passed_over[topic]
        if not (follower := self._followers.get(topic)):
            return "outside our namespace"
        if not follower.listening:
            return follower.state
        return "silent" if follower.reliable else f"silent, or else {TRANSPORT_REMEDY}"
