"""The arguments of the commands that find scans in a map."""

import argparse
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
    evaluate.add_argument("--truth", required=True, metavar=POSES, help="true sensor poses in the map frame")
    evaluate.add_argument(
        "-o", "--output", required=True, type=path, metavar="DIR", help="the report's folder"
    )
    option(evaluate, "--radius", "METRES", metres, RIGHT_WITHIN, "a place this near the truth is right")
    _query_options(evaluate, "a bag or a folder of scans")


def _query_options(command: argparse.ArgumentParser, sources: str) -> None:
    command.add_argument("map", type=path, metavar="MAP")
    command.add_argument("source", type=path, metavar="SOURCE", help=sources)
    option(command, "--odometry", POSES, str, None, "a topic, a pose file, tf, tf:FRAME, builtin or none")
    option(command, "--csv", "FILE", path, None, "write a row for every query")
    command.add_argument(
        "--near", nargs=2, type=float, metavar=("X", "Y"), help="a rough position in the map"
    )
    option(command, "--within", "METRES", metres, None, "how far from --near to search (default: 50)")
    source_options(command, QUERY_SPACING, "queries")
