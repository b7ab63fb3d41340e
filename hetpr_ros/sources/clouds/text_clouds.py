"""Clouds as text, with a row for each point."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...support.kernels import Array
from ..poses.pose_columns import position_columns, trimmed
from ..poses.tables import Table, check_text, separator_of

MOST_BYTES = 20 * 10**9  # about 500 million points
PIECE_LINES = 200_000


def text_pieces(path: Path) -> Iterator[Array]:
    """Yield records of x, y and z: the columns that a heading names so, or else the first three."""
    check_text(path, MOST_BYTES, "cut it into a folder of tiles")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        table = Table(path, "".join(islice(file, PIECE_LINES)), counted=True)
        if (first := next(table.rows(), None)) is None:
            raise HetprError(f"{path} has no row of numbers, and so no points; give rows of `x y z`")
        named = position_columns(table)
        columns = named or [0, 1, 2]
        if not named:
            _check_unnamed(table)
        while table.lines:
            xyz = _coordinates(table, columns, first[1])
            yield np.ascontiguousarray(xyz).view([(axis, "<f8") for axis in "xyz"])[:, 0]
            table = table.continued("".join(islice(file, PIECE_LINES)))


def _check_unnamed(table: Table) -> None:
    rows = list(islice(table.rows(), 3))
    if len(rows[0][1]) < 3 or not all(rows[0][1][:3]):
        raise table.fault(rows[0][0], "does not start with x, y and z")
    firsts = [int(row[0]) for _, row in rows if len(row) > 3 and row[3] and row[0].isdecimal()]
    if len(firsts) == 3 and np.diff(firsts).tolist() == [1, 1]:
        raise HetprError(
            f"the first column of {table.path} seems to number the points; name the columns in a heading, "
            "such as `id x y z`"
        )


def _coordinates(table: Table, columns: list[int], model: list[str]) -> Array:
    """NumPy reads rows of plain numbers. Any others are read, or named in an error, as in a pose file.

    `model` is the file's first row.
    """
    if (first := next(table.rows(), None)) is None:
        return np.empty((0, 3))
    lines = table.lines_from(first[0])
    with suppress(ValueError):
        values = np.loadtxt(
            lines, delimiter=separator_of(lines[0]).strip(" ") or None, comments=None, ndmin=2
        )
        if values.shape[1] == len(model):
            return values[:, columns]
    texts, least = [], max(len(trimmed(model)), max(columns) + 1)
    for number, row in table.rows():
        if len(row) < least or any(row[len(model) :]):
            raise table.fault(number, f"has {len(row)} cells, and the first row {len(model)}")
        chosen = [row[column] for column in columns]
        if not any(cell.lower().lstrip("+-") in ("nan", "inf") for cell in chosen):
            texts.append(table.numbers(number, chosen))
    return np.array(texts, np.float64).reshape(-1, 3)
