"""What RViz shows. Nothing is computed for a topic that has no subscriber."""

import numpy as np
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from ..geometry.transforms import transform
from ..localization.estimate import Estimate
from ..maps.map import Map
from .outputs import LATCHED, cloud_message, header, poses

CLOUD_VIEWS = ("map", "aligned")
MAP_POINTS = 1_000_000


class Views:
    def __init__(self, node: Node, frame: str) -> None:
        self._frame = frame
        self._map = node.create_publisher(PointCloud2, "~/map", LATCHED)
        self._places = node.create_publisher(PoseArray, "~/places", LATCHED)
        self._candidates = node.create_publisher(PoseArray, "~/candidates", 1)
        self._aligned = node.create_publisher(PointCloud2, "~/aligned", 1)
        self._shown: dict[str, str] = {}  # the id of the map that each latched topic holds

    def show_map(self, lidar_map: Map) -> None:
        at, identity = header(0, self._frame), lidar_map.header["id"]
        if self._shown.get("map") != identity and self._map.get_subscription_count():
            self._shown["map"] = identity
            self._map.publish(cloud_message(at, lidar_map.overview(MAP_POINTS)))
        if self._shown.get("places") != identity and self._places.get_subscription_count():
            self._shown["places"] = identity
            self._places.publish(PoseArray(header=at, poses=poses(lidar_map.poses)))

    def show(self, lidar_map: Map, estimate: Estimate) -> None:
        if (search := estimate.search) and self._candidates.get_subscription_count():
            places = poses(lidar_map.poses[list(search.ranking)])
            self._candidates.publish(PoseArray(header=header(search.stamp_ns, self._frame), poses=places))
        if self._aligned.get_subscription_count():
            points = np.empty((0, 3)) if estimate.pose is None else transform(estimate.pose, estimate.points)
            self._aligned.publish(cloud_message(header(estimate.stamp_ns, self._frame), points))
