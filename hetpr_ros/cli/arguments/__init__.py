"""The command line. The flags for settings derive from their declarations."""

import argparse
from dataclasses import fields
from typing import Any, NoReturn

from ...errors import HetprError
from ...settings import Settings, read_yaml
from ...sources.hints import Hints
from . import maps, queries, simulation, tools


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise HetprError(f"{message}; see `{self.prog} --help`")


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="hetpr", description="Find where a LiDAR is in a map, even one from another LiDAR.")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for group in (maps, queries, simulation, tools):
        group.declare(commands)
    return main


def settings_of(arguments: argparse.Namespace, stored: Settings | None = None) -> Settings:
    """Return the settings: flags beat the file, which beats a map's `stored` ones and the defaults."""
    flags = {name: getattr(arguments, name) for name in Settings().flat() if name in arguments}
    start = stored or Settings()
    return start.updated((read_yaml(arguments.settings) if arguments.settings else {}) | flags)


def hints_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {hint.name: getattr(arguments, hint.name, None) for hint in fields(Hints)}
