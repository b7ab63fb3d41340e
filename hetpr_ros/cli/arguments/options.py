"""What the commands' arguments are made of."""

import argparse
import math
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...settings import Settings
from ...sources.hints import Hints
from ...support.declarations import walk

POSES = "POSES"


def add_command(commands: Any, name: str, purpose: str, usage: str) -> Any:
    prog = f"hetpr {name}"
    return commands.add_parser(name, prog=prog, help=purpose, description=purpose, usage=f"{prog} {usage}")


def hint_options(command: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    group = command.add_argument_group("for files that leave something open")
    for hint in fields(Hints):
        if not only or hint.name in only:
            choices = "|".join(hint.metadata["choices"])
            flag = "--" + hint.name.replace("_", "-")
            option(group, flag, choices or "FILE", str if choices else path, None, hint.metadata["help"])


def source_options(command: argparse.ArgumentParser, spacing: float | None, spaced: str) -> None:
    option(command, "--topic", "TOPIC", str, None, "the cloud topic, several as a,b, or the HeLiPR sensor")
    if spacing is not None:
        option(command, "--spacing", "METRES", metres, spacing, f"between {spaced}")
    hint_options(command)
    group = command.add_argument_group("settings")
    option(group, "--settings", "FILE", path, None, "a YAML file of the settings below")
    for name, declaration, default in walk(Settings()):
        rules = declaration.metadata
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if not isinstance(default, bool):
            free = "FILE" if isinstance(default, str) else "N"
            how = {"type": type(default), "metavar": "|".join(rules["choices"]) or free}
        flag, text = "--" + name.replace("_", "-"), f"{rules['help']} (default: {default})"
        group.add_argument(flag, dest=name, default=argparse.SUPPRESS, help=text, **how)


def option(command: Any, flags: str, metavar: str, kind: Any, default: Any, text: str) -> None:
    text += "" if default is None else " (default: %(default)s)"
    command.add_argument(*flags.split(), metavar=metavar, type=kind, default=default, help=text)


def path(text: str) -> Path:
    return Path(text).expanduser()


def metres(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)
