"""The arguments of the commands that find scans in a map."""

import argparse
import math
from contextlib import suppress
from typing import Any

from ...settings import QUERY_SPACING, RIGHT_WITHIN
from .options import POSES, add_command, metres, option, path, source_options


def declare(commands: Any) -> None:
    locate = add_command(
        commands, "locate", "find where the scans of a bag, or one cloud, are", "MAP SOURCE [options]"
    )
    _query_options(locate, "a bag, a folder of scans, or one scan as PCD, PLY or .bin")

    evaluate = add_command(
        commands, "evaluate", "score a drive against its true poses", "MAP SOURCE --truth T -o DIR [options]"
    )
    _truth_options(evaluate, required=True)
    evaluate.add_argument(
        "-o", "--output", required=True, type=path, metavar="DIR", help="the report's folder"
    )
    _query_options(evaluate, "a bag or a folder of scans")

    track = add_command(commands, "track", "give a pose for every scan of a drive", "MAP SOURCE [options]")
    start = "roughly where the sensor is at the first scan, in metres and degrees"
    track.add_argument("--start", nargs=4, type=_finite, metavar=("X", "Y", "Z", "YAW"), help=start)
    option(track, "--tum", "FILE", path, None, "write the poses in TUM's format, as for evo")
    _truth_options(track, required=False)
    option(track, "--plot", "FILE", path, None, "the PNG that --truth draws (default: beside the CSV)")
    _query_options(track, "a bag or a folder of scans", "scan")


def _truth_options(command: argparse.ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--truth", required=required, metavar=POSES, help="true sensor poses in the map frame"
    )
    command.add_argument("--align-truth", action="store_true", help="they are in another frame; move them")
    option(command, "--radius", "METRES", metres, RIGHT_WITHIN, "this near the map's path is on the map")


def _query_options(command: argparse.ArgumentParser, sources: str, row: str = "query") -> None:
    command.add_argument("map", type=path, metavar="MAP")
    command.add_argument("source", type=path, metavar="SOURCE", help=sources)
    option(command, "--odometry", POSES, str, None, "a topic, a pose file, tf, tf:FRAME, builtin or none")
    option(command, "--csv", "FILE", path, None, f"write a row for every {row}")
    command.add_argument(
        "--near", nargs=2, type=_finite, metavar=("X", "Y"), help="a rough position in the map"
    )
    option(command, "--within", "METRES", metres, None, "how far from --near to search (default: 50)")
    source_options(command, QUERY_SPACING if row == "query" else None, "queries")


def _finite(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")
