"""Stamps from text, and which scan belongs to which line."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from ...errors import HetprError
from ..hints import Hints
from .tables import Table, read_text

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DATED = re.compile(r'(?m)^[ "]*(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:[.,](\d+))?Z?[ ",;]*$')
_LATEST_NS = 2**33 * 10**9  # stamps must fit 64 bits
_EPOCH_NS = range(9 * 10**17, 4 * 10**18)  # 1998 to 2096


def to_nanoseconds(texts: Sequence[str], source: Path, unit: str | None = None) -> list[int]:
    """Convert stamps, keeping every digit. Without a unit, their size and their steps must give it away."""
    values = [Decimal(text) for text in texts]
    if not values:
        return []
    whole = all(text.isdecimal() for text in texts)
    factor = NANOSECONDS[unit] if unit else _factor(values, whole)
    if not factor or min(values) < 0 or max(values) * factor >= _LATEST_NS:
        raise HetprError(
            f"the stamps of {source}, from {min(values)} to {max(values)}, are in no known unit; "
            "give seconds, or name the unit in a heading, such as `time [us]`"
        )
    return [round(value * factor) for value in values]


def _factor(values: list[Decimal], whole: bool) -> int | None:
    latest = max(values)
    step = median(abs(b - a) for a, b in pairwise(values)) if len(values) > 1 else 0
    if latest >= _EPOCH_NS.start:
        return 1
    for factor in (NANOSECONDS["us"], NANOSECONDS["ms"]):
        if int(latest * factor) in _EPOCH_NS and step * factor < 30 * 10**9:
            return factor
    if step >= 10**6 and (whole or latest * 10**9 >= _LATEST_NS):
        return 1  # counted from the start of a device or a simulation
    return NANOSECONDS["s"] if latest * 10**9 < _LATEST_NS else None


def read_times(path: Path) -> list[int]:
    """Read a file with one stamp per line: a number, or a date and a time, which are taken as UTC."""
    table = Table(path, _DATED.sub(_seconds, read_text(path)))
    rows = list(table.packed_rows())
    if not rows:
        raise HetprError(f"{path} holds no stamps; give a file with one per line")
    if len(rows[0][1]) != 1:
        raise table.fault(rows[0][0], "is not one stamp with a decimal point")
    stamps = to_nanoseconds([texts[0] for _, texts in rows], path)
    for (number, _), (before, after) in zip(rows[1:], pairwise(stamps), strict=True):
        if after <= before:
            raise HetprError(
                f"{path}, line {number} is not later than the stamp before it; "
                "save the stamps in order, with all their digits"
            )
    return stamps


def _seconds(dated: re.Match[str]) -> str:
    try:
        return f"{datetime.fromisoformat(f'{dated[1]}T{dated[2]}+00:00').timestamp():.0f}.{dated[3] or 0}"
    except ValueError:
        return "nan"  # which is named as a fault of its line


def paired(numbers: Sequence[int], lines: int, hints: Hints, counted: str) -> dict[int, int]:
    """Return the line that belongs to each item, by the item's position. `numbers` are from their names.

    `counted` states both counts, for the message if they differ.
    """
    if hints.use("pair_by") == "number":
        pairs = {position: number for position, number in enumerate(numbers) if 0 <= number < lines}
    elif hints.pair_by == "order" or len(numbers) == lines:
        pairs = {position: position for position in range(min(len(numbers), lines))}
    else:
        raise HetprError(
            f"{counted}, and only their order ties them together; give as many of each, or `--pair-by order` "
            "to leave out the surplus at the end, or `--pair-by number` if file N belongs to line N from 0"
        )
    if not pairs:
        raise HetprError(f"{counted}, and no file's number is that of a line; use `--pair-by order`")
    return pairs
