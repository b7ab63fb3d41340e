"""The node's poses, and what it says about itself."""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from std_msgs.msg import String

from ..localization.estimate import LOCALISED
from ..recognizer import Recognition
from .located import Located
from .outputs import LATCHED, header, pose_message, status_message


class Publishers:
    def __init__(self, node: Node, map_frame: str) -> None:
        self._node, self._frame = node, map_frame
        self._sensor = node.create_publisher(PoseWithCovarianceStamped, "~/pose", 10)
        self._base = node.create_publisher(PoseWithCovarianceStamped, "~/base_pose", 10)
        self._answers = node.create_publisher(DiagnosticArray, "~/answer", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status, self._said = node.create_publisher(String, "~/status", LATCHED), ""

    @property
    def base_wanted(self) -> bool:
        return bool(self._base.get_subscription_count())

    def poses(self, stamp_ns: int, sensor: Located, base: Located | None) -> None:
        for publisher, located in ((self._sensor, sensor), (self._base, base)):
            if located and publisher.get_subscription_count():
                publisher.publish(pose_message(header(stamp_ns, self._frame), located))

    def answer(self, answer: Recognition, extras: Mapping[str, object]) -> None:
        values = {"accepted": int(answer.accepted), "reason": answer.reason}
        values |= {name: getattr(answer, name) for name in ("place", "place_stamp_ns", "score", "overlap")}
        level = DiagnosticStatus.OK if answer.accepted else DiagnosticStatus.WARN
        at, name = header(answer.stamp_ns, self._frame), self._node.get_fully_qualified_name()
        self._answers.publish(
            status_message(at, name, level, answer.reason or "accepted", {**values, **extras})
        )

    def status(self, status: str, why: str) -> None:
        if status != self._said:
            self._said = status
            self._status.publish(String(data=status))
            why = why.removeprefix(f"{status}: ")
            self._node.get_logger().info(f"{status}: {why}" if why and status != LOCALISED else status)

    def diagnostics(self, problems: list[str], silent: bool, values: Mapping[str, object]) -> None:
        status, node = self._said, self._node
        level = DiagnosticStatus.WARN if problems or status != LOCALISED else DiagnosticStatus.OK
        self._diagnostics.publish(
            status_message(
                header(node.get_clock().now().nanoseconds, ""),
                node.get_fully_qualified_name(),
                DiagnosticStatus.ERROR if silent else level,
                ". ".join([status, *problems]),
                {"status": status, **values},
            )
        )
