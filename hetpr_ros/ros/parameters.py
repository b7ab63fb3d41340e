"""The node's ROS parameters: its own few, and every setting of the pipeline."""

from dataclasses import dataclass, fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ..errors import HetprError
from ..files import default_map
from ..settings import Settings, setting, walk

RCLPY_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


@dataclass(frozen=True)
class Wiring:
    map: str = setting(str(default_map()), "the map file")
    topic: str = setting("", "the cloud topic; empty means the only one there is")
    odometry: str = setting("", "a topic of the sensor's poses, by which frames are merged; empty means none")
    map_frame: str = setting("map", "the frame_id of published poses")


def read_parameters(node: Node) -> tuple[Wiring, Settings]:
    """Check the parameters that a node was started with, then declare them all as read-only.

    The node must declare its overrides automatically: only then can a misspelt one be seen.
    """
    given: dict[str, Any] = {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if not name.startswith(RCLPY_OWN)
    }
    own = {field.name: given[field.name] for field in fields(Wiring) if field.name in given}
    for name, value in own.items():
        if not isinstance(value, str):
            raise HetprError(f"parameter {name} is {value!r}; it must be text")
    wiring = Wiring(**own)
    settings = Settings().updated({name: value for name, value in given.items() if name not in own})
    for name, declaration, value in (*walk(wiring), *walk(settings)):
        if name in given:
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(description=declaration.metadata["help"], read_only=True)
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return wiring, settings
