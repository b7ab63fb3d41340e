"""The node's own parameters, beside the settings of the pipeline."""

import math
import re
from dataclasses import dataclass

from .errors import HetprError
from .support.declarations import Group, setting
from .support.files import default_map

# What users can name as a source of poses, beside a topic or a file.
BUILTIN = "builtin"
FROM_TF = "tf"
NO_ODOMETRY = "none"


@dataclass(frozen=True)
class Options(Group):
    map: str = setting(str(default_map()), "the map file; set it while the node runs to change maps")
    topic: str = setting("", "the cloud topic, or a list of several; empty means the one most like a LiDAR's")
    odometry: str = setting("", "a topic of poses, tf or builtin; empty means TF if it has any, or builtin")
    map_frame: str = setting("map", "the frame_id of published poses")
    odom_frame: str = setting("odom", "the odometry's fixed frame in TF")
    base_frame: str = setting("base_link", "the robot's frame, whose pose is handed over")
    publish_tf: bool = setting(False, "broadcast map to odom")
    transform_tolerance: float = setting(1.0, "seconds by which that transform is post-dated", 0, 60)
    planar: bool = setting(False, "keep map to odom to x, y and yaw")
    mode: str = setting("continuous", "on_demand rests once localised", choices=("continuous", "on_demand"))
    rate: float = setting(5.0, "most searches of the whole map a second", 0.01, 1000)
    initialpose: str = setting("initialpose", "where to hand the pose over; empty means nowhere")
    watch: str = setting("", "another localiser's poses, such as amcl_pose; it is corrected when it strays")
    watch_metres: float = setting(0.5, "how far it may stray", 0.01, 1000)
    watch_degrees: float = setting(10.0, "how far its heading may stray", 0.1, 180)
    near: str = setting("", "a rough position at the start: x, y and optionally z")
    within: float = setting(50.0, "how far off that position may be, m", 0.01, 1e6)
    prior_topic: str = setting("", "a topic of rough poses in the map, such as navsat_transform's")
    remember: bool = setting(False, "keep the last pose on disk, and try it first after a restart")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("publish_tf", "watch", "remember"):
            if self.mode == "on_demand" and getattr(self, name):
                raise HetprError(
                    f"{name} needs mode continuous, as a resting node has no pose; change either"
                )
        if self.watch and not self.initialpose:
            raise HetprError("watch needs initialpose, the topic on which to correct; change either")
        if self.map_frame in (self.odom_frame, self.base_frame) or not self.map_frame:
            raise HetprError("map_frame must be named, and differ from odom_frame and base_frame")
        if self.near and not (len(self.position) in (2, 3) and all(map(math.isfinite, self.position))):
            raise HetprError(f"near is {self.near!r}; it must be x, y and optionally z, as in [12.5, -3.0]")

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(_items(self.topic)))

    @property
    def position(self) -> list[float]:
        """The numbers of `near`, or none if it holds anything else."""
        try:
            return [float(item) for item in _items(self.near)]
        except ValueError:
            return []

    @property
    def odometry_topic(self) -> str:
        named = self.odometry.lstrip("/") == FROM_TF or self.odometry in (BUILTIN, NO_ODOMETRY)
        return "" if named else self.odometry


def _items(text: str) -> list[str]:
    """Split a list, with or without brackets and quotes."""
    return re.findall(r"""[^][\s,'"]+""", text)
