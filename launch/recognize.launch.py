"""Starts the recognizer. An argument that is left empty keeps the value of params_file, or the default."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterFile, ParameterValue

ARGUMENTS = {
    "method": "bev_search (the default), scan_context, std or ring_pp",
    "map": "the map file; by default, where `hetpr build-map` writes",
    "topic": "the cloud topic; by default, the only one there is",
    "odometry": "a topic of the sensor's poses",
    "use_sim_time": "true to follow /clock",
    "params_file": "a ROS parameter file of further settings",
}


def start(context):
    given = {name: value for name in ARGUMENTS if (value := context.launch_configurations[name])}
    # launch_ros skips a missing file with a warning unless it has to read it.
    files = [ParameterFile(given.pop("params_file"), allow_substs=True)] if "params_file" in given else []
    values = {
        name: value.lower() in ("true", "1")
        if name == "use_sim_time"
        else ParameterValue(value, value_type=str)
        for name, value in given.items()
    }
    parameters = [*files, values] if values else files
    return [Node(package="hetpr_ros", executable="recognizer", output="screen", parameters=parameters)]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
