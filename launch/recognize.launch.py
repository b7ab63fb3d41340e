"""Starts the recognizer. Every parameter of the node can be given as an argument, and beats params_file.

All files of one launch share one set of arguments, and Nav2's have the same names as ours. So this file
takes those names only where they were given to it, and afterwards puts back what they replaced.
"""

import inspect
from contextlib import suppress
from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetLaunchConfiguration,
    UnsetLaunchConfiguration,
)
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import Parameter, ParameterFile, ParameterValue

CONFIG = Path(__file__).parents[1] / "config"
TEXTS = {
    "map": "the map file; by default, where `hetpr build-map` writes",
    "method": "bev_search (the default), scan_context, std, ring_pp or logg3d",
    "weights": "trained weights for logg3d, if the map does not carry them",
    "topic": "the cloud topic, or several with commas; by default, the one most like a LiDAR's",
    "odometry": "a topic of poses, tf or builtin; by default TF if it has any, or else builtin",
    "base_frame": "the robot's frame; base_link by default",
    "mode": "continuous (the default), or on_demand to rest once localised",
}
SWITCHES = {
    "publish_tf": "true to broadcast map to odom",
    "use_sim_time": "true to follow /clock",
    "rviz": "true to show the map and the pose in RViz",
}
OTHERS = {
    "params_file": "a ROS parameter file, or the name of one of ours, such as nav2.yaml",
    "namespace": "the node's namespace",
}
DECLARED = TEXTS | SWITCHES | OTHERS
CONTESTED = ("map", "params_file", "namespace", "use_sim_time", "rviz")  # Nav2 or Autoware declares these
LAUNCHS_OWN = ("launch-prefix", "launch-prefix-filter")


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in DECLARED.items()
    ]
    # In a group, they are listed by --show-args and set nothing for other files.
    return LaunchDescription([GroupAction(declarations), OpaqueFunction(function=start, args=inclusion())])


def inclusion():
    """Return the names of the arguments given to this file, and all arguments as they were before that.

    launch merges the two before it runs any of our actions. Only the action that is loading this file,
    which `ros2 launch` uses too, can still tell them apart.
    """
    for frame in inspect.stack(0):
        action, context = map(frame.frame.f_locals.get, ("self", "context"))
        if isinstance(action, IncludeLaunchDescription) and context:
            names = [normalize_to_list_of_substitutions(name) for name, _ in action.launch_arguments]
            return [perform_substitutions(context, name) for name in names], dict(
                context.launch_configurations
            )
    return [], {}


def start(context, named, before):
    named = [name for name in dict.fromkeys(named) if name not in LAUNCHS_OWN]
    now = context.launch_configurations
    inherited = [name for name in DECLARED if name in now and name not in CONTESTED]
    inherited += ["map"] if now.get("map", "").endswith(".hetpr") else []
    given = {name: now[name] for name in (*inherited, *named) if now[name] or name not in DECLARED}
    restored = [
        SetLaunchConfiguration(name, before[name]) if name in before else UnsetLaunchConfiguration(name)
        for name in named
    ]

    # A parent's clock is followed unless we are told otherwise, so it comes first.
    clock = [Parameter("use_sim_time", typed("use_sim_time", t)) for t in [now.get("use_sim_time")] if t]
    parameters = list(clock)
    if path := given.pop("params_file", ""):
        ours = not Path(path).exists() and (CONFIG / path).is_file()
        # launch_ros skips a missing file with a warning unless it has to read it.
        parameters.append(ParameterFile(str(CONFIG / path) if ours else path, allow_substs=True))
    # With its full name, the node's own arguments beat both the file and a parent's SetParameter.
    place = {"namespace": given.pop("namespace", ""), "output": "screen"}
    rviz = typed("rviz", given.pop("rviz", "false"))
    if given:
        parameters.append({name: typed(name, text) for name, text in given.items()})
    nodes = [
        Node(package="hetpr_ros", executable="recognizer", name="recognizer", parameters=parameters, **place)
    ]
    if rviz:
        arguments = ["-d", str(CONFIG / "recognizer.rviz")]
        nodes.append(
            Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=clock, **place)
        )
    return [*nodes, *restored]


def typed(name, text):
    """Return a switch, a number or text. Quotes make text, so that '' is an empty one."""
    if name in SWITCHES:
        if text.lower() not in ("true", "1", "false", "0"):
            raise ValueError(f"{name} is {text!r}; it must be true or false")
        return text.lower() in ("true", "1")
    if name not in TEXTS:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        for kind in (int, float):
            with suppress(ValueError):
                return kind(text)
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return ParameterValue(text[1:-1] if quoted else text, value_type=str)
