"""Starts the recognizer. An argument that is left empty keeps the value of params_file, or the default."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterFile, ParameterValue
from launch_ros.substitutions import FindPackageShare

TEXTS = {
    "method": "bev_search (the default), scan_context, std, ring_pp or logg3d",
    "weights": "trained weights for logg3d, if the map does not carry them",
    "map": "the map file; by default, where `hetpr build-map` writes",
    "topic": "the cloud topic; by default, the only one there is",
    "odometry": "a topic of poses, tf, builtin or none; by default TF if it has any, or else builtin",
    "base_frame": "the robot's frame; base_link by default",
    "mode": "continuous (the default), or on_demand to rest once localised",
}
SWITCHES = {"publish_tf": "true to broadcast map to odom", "use_sim_time": "true to follow /clock"}
OTHERS = {
    "params_file": "a ROS parameter file of further settings",
    "namespace": "the node's namespace",
    "rviz": "true to show the map and the answers in RViz",
}


def start(context):
    given = context.launch_configurations
    values = {name: ParameterValue(given[name], value_type=str) for name in TEXTS if given[name]}
    values |= {name: switch(name, given[name]) for name in SWITCHES if given[name]}
    # launch_ros skips a missing file with a warning unless it has to read it.
    files = [ParameterFile(given["params_file"], allow_substs=True)] if given["params_file"] else []
    place = {"namespace": given["namespace"] or None, "output": "screen"}
    parameters = [*files, values] if values else files
    nodes = [Node(package="hetpr_ros", executable="recognizer", parameters=parameters, **place)]
    if switch("rviz", given["rviz"] or "false"):
        config = PathJoinSubstitution([FindPackageShare("hetpr_ros"), "config", "recognizer.rviz"])
        clock = {"use_sim_time": values.get("use_sim_time", False)}
        nodes.append(
            Node(package="rviz2", executable="rviz2", arguments=["-d", config], parameters=[clock], **place)
        )
    return nodes


def switch(name, value):
    if value.lower() not in ("true", "1", "false", "0"):
        raise ValueError(f"{name} is {value!r}; it must be true or false")
    return value.lower() in ("true", "1")


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in (TEXTS | SWITCHES | OTHERS).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
