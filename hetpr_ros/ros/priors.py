"""What the node is told about where the robot roughly is. The localiser checks all of it against scans."""

from collections.abc import Container

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from ..errors import HetprError
from ..geometry.region import Region
from ..localization.estimate import Prior
from ..node_options import Options
from ..sources.bags.messages import POSE_TYPES
from ..support.kernels import Array
from .follower import Follower
from .health import Health
from .pose_inputs import MapPose, read_pose

CLICKS = "initialpose"  # where RViz sends a "2D Pose Estimate"
CLICK_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"
ROUGH_PERIOD_NS = 10**9  # between two priors from one topic, whose errors change slowly


class Priors:
    """Keeps the newest of each kind until the next scan. Call `refresh` regularly."""

    def __init__(self, node: Node, options: Options, health: Health, echoes: Container[object]) -> None:
        """`echoes` are the messages that the node itself sends to where clicks come from."""
        self._node, self._options, self._health, self._echoes = node, options, health, echoes
        self.given: list[Prior | Region] = [Region(options.position, options.within)] if options.near else []
        self.click: MapPose | None = None
        self._rough: MapPose | None = None
        self._rough_ns: int | None = None
        # `ros2 topic pub --once` would be gone before a Follower saw it.
        node.create_subscription(PoseWithCovarianceStamped, CLICKS, self._on_click, 10, raw=True)
        self._follower = options.prior_topic and Follower(
            node, options.prior_topic, POSE_TYPES, 1, self._on_rough
        )

    def refresh(self) -> None:
        if self._follower:
            self._follower.refresh()

    def take(self, stamp_ns: int, T_sensor_base: Array | None, localised: bool) -> list[Prior | Region]:
        """Return the priors for a scan. Once it is `localised`, only a click has anything to add."""
        priors, self.given = self.given, []
        due = self._rough_ns is None or abs(stamp_ns - self._rough_ns) >= ROUGH_PERIOD_NS
        if self._rough and due and not localised:
            priors.append(self._rough.rough(T_sensor_base))
            self._rough_ns = stamp_ns
        if self.click:
            priors.append(self.click.clicked(T_sensor_base))
        self.click = self._rough = None
        return priors

    def _on_click(self, data: bytes) -> None:
        if deserialize_message(data, PoseWithCovarianceStamped) not in self._echoes and (
            click := self._read(data, CLICK_TYPE, CLICKS)
        ):
            self.click = click
            self._node.get_logger().info("trying the pose estimate at x {:.1f}, y {:.1f}".format(*click.row))

    def _on_rough(self, data: bytes, msgtype: str) -> None:
        self._rough = self._read(data, msgtype, self._options.prior_topic)

    def _read(self, data: bytes, msgtype: str, topic: str) -> MapPose | None:
        try:
            return read_pose(data, msgtype, self._options.map_frame)
        except HetprError as error:
            self._health.report(f"prior on {topic}", f"skipping a pose of {topic}: {error}")
            return None
