"""The node's own parameters, beside the settings of the pipeline."""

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
    map: str = setting(str(default_map()), "the map file")
    topic: str = setting("", "the cloud topic; empty means the only one there is")
    odometry: str = setting(
        "", "a topic of poses, tf, builtin or none; empty means TF if it has any, or builtin"
    )
    map_frame: str = setting("map", "the frame_id of published poses")
    odom_frame: str = setting("odom", "the odometry's fixed frame in TF")
    base_frame: str = setting("base_link", "the robot's frame, whose pose is handed over")
    publish_tf: bool = setting(False, "broadcast map to odom")
    transform_tolerance: float = setting(1.0, "seconds by which that transform is post-dated", 0, 60)
    mode: str = setting("continuous", "on_demand rests once localised", choices=("continuous", "on_demand"))
    initialpose: str = setting("initialpose", "where to send one pose per request; empty means nowhere")
    rate: float = setting(5.0, "most answers a second", 0.01, 1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.publish_tf and self.mode == "on_demand":
            raise HetprError("publish_tf needs mode continuous, or map to odom would go stale; change either")
        if self.map_frame in (self.odom_frame, self.base_frame) or not self.map_frame:
            raise HetprError("map_frame must be named, and differ from odom_frame and base_frame")

    @property
    def odometry_topic(self) -> str:
        return (
            ""
            if self.odometry.lstrip("/") == FROM_TF or self.odometry in (BUILTIN, NO_ODOMETRY)
            else self.odometry
        )
