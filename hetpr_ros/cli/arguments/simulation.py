"""The arguments of the commands that simulate."""

from typing import Any

from .options import add_command, count, metres, option, path


def declare(commands: Any) -> None:
    simulate = add_command(commands, "simulate", "write a simulated drive as a ROS 2 bag", "-o BAG [options]")
    simulate.add_argument("-o", "--output", required=True, type=path, metavar="BAG", help="a new folder")
    option(simulate, "--sensor", "NAME", str, "ouster", "ouster, velodyne, avia or aeva")
    option(simulate, "--world", "NAME", str, "town", "town, warehouse, bridge or tunnel")
    option(simulate, "--length", "METRES", metres, 200.0, "of the route; part of what defines the world")
    option(simulate, "--seed", "N", count, 0, "picks the world's layout")
    option(simulate, "--drive", "N", count, 0, "picks lane, parked cars, noise and date")
    option(simulate, "--speed", "M/S", metres, 10.0, "of the vehicle")
    simulate.add_argument("--reverse", action="store_true", help="drive the route from its end")
    simulate.add_argument("--point-cloud2", action="store_true", help="write the Avia as PointCloud2 too")
    simulate.add_argument("--helipr", action="store_true", help="add to a HeLiPR sequence folder, not a bag")
