"""How settings are declared, checked and changed. This module imports nothing heavy."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, field, fields, is_dataclass, replace
from functools import reduce
from typing import Any, TypeVar

from ..errors import HetprError

AnyGroup = TypeVar("AnyGroup", bound="Group")


def setting(default: Any, help: str, low: float = 0, high: float = math.inf, choices: tuple = ()) -> Any:
    """Declare a setting. Numbers must lie between `low` and `high`, and text among any `choices`."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


class Group:
    """A frozen dataclass of settings, and of further such dataclasses. Invalid values are refused."""

    LISTED_BY = "`hetpr locate --help`"

    def __post_init__(self) -> None:
        for name, declaration, value in walk(self):
            _check(name, declaration, value)
            if isinstance(declaration.default, float):  # or 35 and 35.0 would name different indexes
                object.__setattr__(
                    reduce(getattr, name.split(".")[:-1], self), declaration.name, float(value)
                )

    def flat(self) -> dict[str, Any]:
        """Return all values by dotted name."""
        return {name: value for name, _, value in walk(self)}

    def updated(self: AnyGroup, changes: Mapping[str, Any]) -> AnyGroup:
        """Return a copy with some values changed. Keys are dotted names or nested mappings."""
        known = self.flat()
        groups = {name.partition(".")[0] for name in known if "." in name}
        values = {name: value for name, value in flatten(changes) if value is not None or name not in groups}
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                remedy = f"did you mean {close[0]}?" if close else f"{self.LISTED_BY} lists them"
                raise HetprError(f"unknown setting {name!r}; {remedy}")
        return _replace(self, values)


def walk(group: Any, prefix: str = "") -> Iterator[tuple[str, Field, Any]]:
    """Yield the dotted name, declaration and value of every setting in a group."""
    for declaration in fields(group):
        value = getattr(group, declaration.name)
        if is_dataclass(declaration.default):
            yield from walk(value, f"{prefix}{declaration.name}.")
        else:
            yield prefix + declaration.name, declaration, value


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _replace(group: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    changes = {}
    for declaration in fields(group):
        name, value = prefix + declaration.name, getattr(group, declaration.name)
        changes[declaration.name] = (
            _replace(value, values, f"{name}.") if is_dataclass(value) else values.get(name, value)
        )
    return replace(group, **changes)


def _check(name: str, declaration: Field, value: Any) -> None:
    kind, rules = type(declaration.default), declaration.metadata
    if kind is bool:
        valid, wanted = isinstance(value, bool), "true or false"
    elif kind is str and not rules["choices"]:
        valid, wanted = isinstance(value, str), "text, in quotes if it holds braces or is a number"
    elif kind is str:
        valid, wanted = value in rules["choices"], "one of " + ", ".join(rules["choices"])
    else:
        is_number = isinstance(value, kind | int) and not isinstance(value, bool)
        valid = is_number and rules["low"] <= value <= rules["high"]
        limit = f" to {rules['high']:g}" if math.isfinite(rules["high"]) else " up"
        wanted = f"a {'whole ' if kind is int else ''}number from {rules['low']:g}{limit}"
        wanted += ", without quotes or commas" if isinstance(value, str) else ""
    if not valid:
        raise HetprError(f"setting {name} is {value!r}; it must be {wanted}")
