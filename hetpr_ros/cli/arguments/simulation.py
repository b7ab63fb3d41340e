"""The arguments of the commands that simulate."""

from typing import Any

from .options import add_command, count, metres, option, path

WORLDS = (
    "town, park, loop, bridge, crossing, tunnel, "
    "warehouse, restocked_warehouse, office, hall, car_park or site"
)


def declare(commands: Any) -> None:
    simulate = add_command(commands, "simulate", "write a simulated drive as a ROS 2 bag", "-o BAG [options]")
    simulate.add_argument("-o", "--output", required=True, type=path, metavar="BAG", help="a new folder")
    option(simulate, "--sensor", "NAME", str, "ouster", "ouster, velodyne, avia, aeva, mid360 or hemisphere")
    option(simulate, "--world", "NAME", str, "town", WORLDS)
    option(simulate, "--length", "METRES", metres, 200.0, "of the route; part of what defines the world")
    option(simulate, "--seed", "N", count, 0, "picks the world's layout")
    option(simulate, "--drive", "N", count, 0, "picks lane, furniture, noise and date")
    option(simulate, "--speed", "M/S", metres, 10.0, "of the vehicle")
    simulate.add_argument("--reverse", action="store_true", help="drive the route from its end")
    simulate.add_argument("--traffic", action="store_true", help="add moving cars and people")
    simulate.add_argument("--follower", action="store_true", help="add a person who follows the sensor")
    simulate.add_argument("--point-cloud2", action="store_true", help="write a Livox as PointCloud2 too")
    simulate.add_argument("--helipr", action="store_true", help="add to a HeLiPR sequence folder, not a bag")
