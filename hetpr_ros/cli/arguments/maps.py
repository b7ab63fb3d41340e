"""The arguments of the commands that make, describe and show maps."""

from typing import Any

from ...settings import GRID_CELL, GRID_HEIGHTS, PLACE_SPACING, VIEW_PORT
from ...support.files import default_map
from .options import POSES, add_command, count, hint_options, metres, option, path, source_options


def declare(commands: Any) -> None:
    build = add_command(
        commands, "build-map", "make a map from a drive, or from one big cloud", "SOURCE [options]"
    )
    build.add_argument(
        "source", type=path, metavar="SOURCE", help="a bag, a folder of scans, a cloud, or tiles"
    )
    option(build, "-o --output", "MAP", path, default_map(), "the file to write")
    option(build, "--poses", POSES, str, None, "poses to use as they are: a topic, a file, tf or tf:FRAME")
    option(
        build,
        "--odometry",
        POSES,
        str,
        None,
        "motion that drifts, to refine and close loops in: the same, or builtin",
    )
    build.add_argument("--append", action="store_true", help="add the drive to the map, aligning it first")
    _writing_options(build, "the drive's poses are")
    source_options(build, PLACE_SPACING, "places")

    merge = add_command(
        commands, "merge", "join two maps in the frame of the first", "MAP NEWER_MAP -o MAP [options]"
    )
    merge.add_argument("first", type=path, metavar="MAP")
    merge.add_argument("second", type=path, metavar="NEWER_MAP")
    merge.add_argument("-o", "--output", type=path, metavar="MAP", required=True, help="the file to write")
    _writing_options(merge, "the newer map is")

    info = add_command(commands, "info", "describe a map, a recording or a cloud", "MAP|SOURCE [options]")
    info.add_argument("path", type=path, metavar="MAP|SOURCE")
    hint_options(info, ("layout", "clouds", "times", "pair_by"))

    export = add_command(commands, "export", "write a map out for other tools", "MAP [options]")
    export.add_argument("map", type=path, metavar="MAP")
    option(export, "--poses", "FILE.tum", path, None, "the pose of every scan")
    option(export, "--drive", "N", count, None, "of this drive only, counted from 1")
    option(export, "--cloud", "FILE", path, None, "the surfaces, as PCD, PLY, LAZ or LAS")
    option(
        export,
        "--picture",
        "FILE.png",
        path,
        None,
        "the map from above, with route, loops and weak stretches",
    )
    option(
        export, "--grid", "FILE.yaml", path, None, "an occupancy grid for Nav2's map_server, with FILE.pgm"
    )
    option(export, "--floor", "Z", float, None, "the LiDAR's z on the grid's floor, if the map has several")
    option(export, "--cell", "METRES", metres, None, f"the size of its cells (default: {GRID_CELL})")
    text = "heights above the ground between which things are obstacles (default: {} {})".format(
        *GRID_HEIGHTS
    )
    export.add_argument("--heights", nargs=2, type=metres, metavar=("LOW", "HIGH"), help=text)

    view = add_command(commands, "view", "show a map in the browser", "MAP [TRACK] [options]")
    view.add_argument("map", type=path, metavar="MAP")
    view.add_argument(
        "track", type=path, metavar="TRACK", nargs="?", help="a CSV of `hetpr track`, or a pose file"
    )
    option(view, "--port", "N", count, VIEW_PORT, "on this machine; the next free one is taken")
    view.add_argument("--no-browser", action="store_true", help="only print the address")


def _writing_options(command: Any, what: str) -> None:
    command.add_argument("--aligned", action="store_true", help=f"{what} in the map's frame already")
    command.add_argument(
        "--overwrite", action="store_true", help="replace a map even if it holds several drives"
    )
    command.add_argument(
        "--keep-failed", action="store_true", help="write the map even if it fails its self-check"
    )
