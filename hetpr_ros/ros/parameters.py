"""The node's ROS parameters: its own few, and every setting of the pipeline."""

from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ..node_options import Options
from ..settings import Settings
from ..support.declarations import walk

RCLPY_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def read_parameters(node: Node) -> tuple[Options, Settings]:
    """Check the parameters that a node was started with, then declare them all as read-only.

    The node must declare its overrides automatically: only then can a misspelt one be seen.
    """
    given: dict[str, Any] = {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if not name.startswith(RCLPY_OWN)
    }
    own = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    options = Options().updated(own)
    settings = Settings().updated({name: value for name, value in given.items() if name not in own})
    for name, declaration, value in (*walk(options), *walk(settings)):
        if name in given:
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(description=declaration.metadata["help"], read_only=True)
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return options, settings
