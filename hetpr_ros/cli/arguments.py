"""The command line. The flags for settings derive from their declarations."""

import argparse
import math
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from ..errors import HetprError
from ..settings import PLACE_SPACING, QUERY_SPACING, RIGHT_WITHIN, Settings, read_yaml
from ..sources.hints import Hints
from ..support.declarations import walk
from ..support.files import default_map

POSES = "POSES"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise HetprError(f"{message}; see `{self.prog} --help`")


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="hetpr", description="Find where a LiDAR is in a map, even one from another LiDAR.")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, usage: str) -> argparse.ArgumentParser:
        prog = f"hetpr {name}"
        return commands.add_parser(
            name, prog=prog, help=purpose, description=purpose, usage=f"{prog} {usage}"
        )

    build = command("build-map", "make a map from a drive, or from one big cloud", "SOURCE [options]")
    build.add_argument(
        "source", type=_path, metavar="SOURCE", help="a bag, a folder of scans, a PCD or PLY, or tiles"
    )
    _option(build, "-o --output", "MAP", _path, default_map(), "the file to write")
    _option(build, "--poses", POSES, str, None, "a topic, a pose file, tf, tf:FRAME or builtin")
    build.add_argument("--append", action="store_true", help="add the drive to the map, aligning it first")
    build.add_argument("--aligned", action="store_true", help="its poses are in that map's frame already")
    _source_options(build, PLACE_SPACING, "places")

    locate = command("locate", "find where the scans of a bag, or one cloud, are", "MAP SOURCE [options]")
    _query_options(locate, "a bag, a folder of scans, or one scan as PCD, PLY or .bin")

    evaluate = command(
        "evaluate", "score a drive against its true poses", "MAP SOURCE --truth T -o DIR [options]"
    )
    evaluate.add_argument("--truth", required=True, metavar=POSES, help="true sensor poses in the map frame")
    evaluate.add_argument(
        "-o", "--output", required=True, type=_path, metavar="DIR", help="the report's folder"
    )
    _option(evaluate, "--radius", "METRES", _metres, RIGHT_WITHIN, "a place this near the truth is right")
    _query_options(evaluate, "a bag or a folder of scans")

    info = command("info", "describe a map, a recording or a cloud", "MAP|SOURCE [options]")
    info.add_argument("path", type=_path, metavar="MAP|SOURCE")
    _hint_options(info, ("layout", "clouds", "times", "pair_by"))

    simulate = command("simulate", "write a simulated drive as a ROS 2 bag", "-o BAG [options]")
    simulate.add_argument("-o", "--output", required=True, type=_path, metavar="BAG", help="a new folder")
    _option(simulate, "--sensor", "NAME", str, "ouster", "ouster, velodyne, avia or aeva")
    _option(simulate, "--world", "NAME", str, "town", "town, warehouse, bridge or tunnel")
    _option(simulate, "--length", "METRES", _metres, 200.0, "of the route; part of what defines the world")
    _option(simulate, "--seed", "N", _count, 0, "picks the world's layout")
    _option(simulate, "--drive", "N", _count, 0, "picks lane, parked cars, noise and date")
    _option(simulate, "--speed", "M/S", _metres, 10.0, "of the vehicle")
    simulate.add_argument("--reverse", action="store_true", help="drive the route from its end")
    simulate.add_argument("--point-cloud2", action="store_true", help="write the Avia as PointCloud2 too")
    simulate.add_argument("--helipr", action="store_true", help="add to a HeLiPR sequence folder, not a bag")

    benchmark = command("benchmark", "score every method on every pair of LiDARs", "CONFIG [options]")
    benchmark.add_argument("config", type=_path, metavar="CONFIG", help="a YAML file, or `helipr`")
    _option(benchmark, "--root", "DIR", _path, None, "the dataset's folder")
    _option(benchmark, "-o --output", "DIR", _path, Path("hetpr_benchmark"), "for the report and the cache")
    _option(benchmark, "--jobs", "N", _count, 1, "local processes")
    _option(benchmark, "--scheduler", "ADDRESS", str, None, "run on this Dask cluster")
    _option(benchmark, "--weights", "FILE", _path, None, "trained weights, for logg3d")

    train = command("train", "train LoGG3D-Net, or resume its training", "CONFIG [options]")
    train.add_argument("config", type=_path, metavar="CONFIG", help="a YAML file, `helipr` or `drive`")
    _option(train, "--root", "DIR", _path, None, "the dataset's folder")
    _option(train, "--source", "SOURCE", _path, None, "one recording to train on, for `drive`")
    _option(train, "--topic", "TOPIC", str, None, "its cloud topic, if there are several")
    _option(train, "--poses", POSES, str, None, "its sensor's poses")
    _option(train, "-o --output", "DIR", _path, Path("hetpr_training"), "for weights, curves and checkpoint")
    _option(train, "--minutes", "N", _metres, None, "stop after this long")
    _option(train, "--device", "NAME", str, "auto", "cpu, cuda, or auto for a GPU if there is one")
    _hint_options(train)

    convert = command("import-weights", "convert a checkpoint of LoGG3D-Net's authors", "CHECKPOINT -o FILE")
    convert.add_argument("checkpoint", type=_path, metavar="CHECKPOINT")
    convert.add_argument("-o", "--output", required=True, type=_path, metavar="FILE", help="a .safetensors")
    _option(convert, "--intensity-limit", "N", _metres, 1000.0, "the clouds' intensity that counts as 1")

    demo = command("demo", "simulate two drives, build a map, run the node and write a report", "[-o DIR]")
    _option(demo, "-o --output", "DIR", _path, Path("hetpr_demo"), "the folder to fill")
    return main


def settings_of(arguments: argparse.Namespace, stored: dict[str, Any] | None = None) -> Settings:
    """Return the settings: flags beat the file, which beats a map's `stored` ones and the defaults."""
    flags = {name: getattr(arguments, name) for name in Settings().flat() if name in arguments}
    start = Settings().updated({name: value for name, value in (stored or {}).items() if name != "weights"})
    return start.updated((read_yaml(arguments.settings) if arguments.settings else {}) | flags)


def hints_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {hint.name: getattr(arguments, hint.name, None) for hint in fields(Hints)}


def _hint_options(command: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    group = command.add_argument_group("for files that leave something open")
    for hint in fields(Hints):
        if not only or hint.name in only:
            choices = "|".join(hint.metadata["choices"])
            flag = "--" + hint.name.replace("_", "-")
            _option(group, flag, choices or "FILE", str if choices else _path, None, hint.metadata["help"])


def _query_options(command: argparse.ArgumentParser, sources: str) -> None:
    command.add_argument("map", type=_path, metavar="MAP")
    command.add_argument("source", type=_path, metavar="SOURCE", help=sources)
    _option(command, "--odometry", POSES, str, None, "a topic, a pose file, tf, tf:FRAME, builtin or none")
    _option(command, "--csv", "FILE", _path, None, "write a row for every query")
    command.add_argument(
        "--near", nargs=2, type=float, metavar=("X", "Y"), help="a rough position in the map"
    )
    _option(command, "--within", "METRES", _metres, None, "how far from --near to search (default: 50)")
    _source_options(command, QUERY_SPACING, "queries")


def _source_options(command: argparse.ArgumentParser, spacing: float, spaced: str) -> None:
    _option(command, "--topic", "TOPIC", str, None, "the cloud topic, or HeLiPR sensor, if there are several")
    _option(command, "--spacing", "METRES", _metres, spacing, f"between {spaced}")
    _hint_options(command)
    group = command.add_argument_group("settings")
    _option(group, "--settings", "FILE", _path, None, "a YAML file of the settings below")
    for name, declaration, default in walk(Settings()):
        rules = declaration.metadata
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if not isinstance(default, bool):
            free = "FILE" if isinstance(default, str) else "N"
            how = {"type": type(default), "metavar": "|".join(rules["choices"]) or free}
        flag, text = "--" + name.replace("_", "-"), f"{rules['help']} (default: {default})"
        group.add_argument(flag, dest=name, default=argparse.SUPPRESS, help=text, **how)


def _option(command: Any, flags: str, metavar: str, kind: Any, default: Any, text: str) -> None:
    text += "" if default is None else " (default: %(default)s)"
    command.add_argument(*flags.split(), metavar=metavar, type=kind, default=default, help=text)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _metres(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)
