"""The arguments of the commands that make and describe maps."""

from typing import Any

from ...settings import PLACE_SPACING
from ...support.files import default_map
from .options import POSES, add_command, hint_options, option, path, source_options


def declare(commands: Any) -> None:
    build = add_command(
        commands, "build-map", "make a map from a drive, or from one big cloud", "SOURCE [options]"
    )
    build.add_argument(
        "source", type=path, metavar="SOURCE", help="a bag, a folder of scans, a PCD or PLY, or tiles"
    )
    option(build, "-o --output", "MAP", path, default_map(), "the file to write")
    option(build, "--poses", POSES, str, None, "a topic, a pose file, tf, tf:FRAME or builtin")
    build.add_argument("--append", action="store_true", help="add the drive to the map, aligning it first")
    build.add_argument("--aligned", action="store_true", help="its poses are in that map's frame already")
    build.add_argument(
        "--overwrite", action="store_true", help="replace a map even if it holds several drives"
    )
    source_options(build, PLACE_SPACING, "places")

    info = add_command(commands, "info", "describe a map, a recording or a cloud", "MAP|SOURCE [options]")
    info.add_argument("path", type=path, metavar="MAP|SOURCE")
    hint_options(info, ("layout", "clouds", "times", "pair_by"))
