"""The node's ROS parameters: its own few, and every setting of the pipeline."""

import difflib
from array import array
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ..node_options import Options
from ..settings import Settings
from ..support.declarations import walk

RCLPY_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
LISTS = ("topic", "near")  # which may be given as arrays, and are kept as text
WRITABLE = "map"
ALIKE = 0.8  # difflib's ratio of two five-letter words that differ by one slip
SHORTEST_SLIP = 5  # letters; among shorter names, too many are alike by chance


def read_parameters(node: Node) -> tuple[Options, Settings]:
    """Check the parameters that a node was started with, then declare them all.

    The node must declare its overrides automatically: only then can a misspelt one be seen. A launch
    file may set parameters for all its nodes, so a name that resembles none of ours is left alone.
    """
    options, settings = Options(), Settings()
    known = [*options.flat(), *settings.flat()]
    given: dict[str, Any] = {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if not name.startswith(RCLPY_OWN)
    }
    if foreign := sorted(name for name in given if not _meant_for(known, name)):
        node.get_logger().warning(f"ignoring parameters that are not this node's: {', '.join(foreign)}")
    values = {
        name: ", ".join(map(str, value)) if name in LISTS and isinstance(value, list | array) else value
        for name, value in given.items()
        if name not in foreign
    }
    own = [name for name in values if name not in settings.flat() and _meant_for(list(options.flat()), name)]
    options = options.updated({name: values.pop(name) for name in own})
    settings = settings.updated(values)
    if not settings.verify:
        node.get_logger().warning("verify is false, but tracking needs verified poses, so it stays on")
        settings = settings.updated({"verify": True})
    for name in set(given) & set(known):
        node.undeclare_parameter(name)
    node.declare_parameters(
        "",
        [
            (name, value, ParameterDescriptor(description=field.metadata["help"], read_only=name != WRITABLE))
            for name, field, value in (*walk(options), *walk(settings))
        ],
        ignore_override=True,
    )
    return options, settings


def _meant_for(known: list[str], name: str) -> bool:
    """Return whether a name is known, lies in a known group, or is a slip of the pen for a known one."""
    if name in known or any(other.startswith(name.partition(".")[0] + ".") for other in known):
        return True
    as_long = [other for other in known if len(other) >= SHORTEST_SLIP and abs(len(other) - len(name)) <= 1]
    return bool(difflib.get_close_matches(name, as_long, 1, ALIKE))
