"""One self-contained HTML page, with its pictures, tables and figures beside it."""

import base64
import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...support.files import atomic_write
from .. import answers
from ..plots import save_figure
from ..report import as_text
from . import plots
from .config import NO_MOTION, TRUTH, Config, Pair
from .run import Cell
from .tasks import RANKED

NAMES = ("query_sequence", "map_sequence", "method", "map_sensor", "query_sensor")
HEADLINE = {"auc": "AUC", "max_f1": "max F1", "recall_at_1": "recall@1"}
TABLED = ("queries", "revisits", *HEADLINE, "recall_at_5", "average_precision", "found", "wrong_accepts")
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: .5rem 0 1rem; font-variant-numeric: tabular-nums }
th, td { border: 1px solid #d3d8e0; padding: .2rem .55rem; text-align: right }
th:first-child, caption { text-align: left } caption { font-weight: 600 } img { max-width: 100% }
.scroll { overflow-x: auto } summary { cursor: pointer; margin: .3rem 0 }
"""
Figures = dict[Cell, dict[str, Any]]


def write_report(folder: Path, config: Config, results: plots.Results) -> Figures:
    figures = {
        cell: evaluation.figures()
        | {"recall_at_n": [evaluation.outcomes.recall_at(n + 1) for n in range(RANKED)]}
        for cell, evaluation in results.items()
    }
    protocol = asdict(config) | {
        "pairs": [pair._asdict() for pair in config.pairs],
        "motion_used": _motion(config),
    }
    protocol["settings"] = {name: value for name, value in config.settings.flat().items() if name != "method"}
    with atomic_write(folder / "results.json", text=True) as file:
        cells = [dict(zip(NAMES, _names(cell), strict=True)) | row for cell, row in figures.items()]
        json.dump({"protocol": protocol, "cells": cells}, file, indent=1, default=str)
    _write_csv(
        folder / "figures.csv",
        TABLED,
        ((cell, [row[name] for name in TABLED]) for cell, row in figures.items()),
    )
    rows = ((cell, answers.row_of(answer)) for cell, result in results.items() for answer in result.answers)
    _write_csv(folder / "queries.csv", answers.COLUMNS, rows)
    with atomic_write(folder / "report.html", text=True) as file:
        file.writelines(_page(folder, config, results, figures, protocol))
    return figures


def overview(config: Config, figures: Figures, pairs: Sequence[Pair]) -> list[list[str]]:
    """Return a table of each method's means over identical and over heterogeneous LiDARs."""
    kinds = {"identical": True, "heterogeneous": False}
    table = [["method", *(f"{kind} {label}" for kind in kinds for label in HEADLINE.values())]]
    for method in config.methods:
        own = {cell: row for cell, row in figures.items() if cell.method == method and cell.pair in pairs}
        means = (
            _mean(
                row[name] for cell, row in own.items() if (cell.map_sensor == cell.query_sensor) == identical
            )
            for identical in kinds.values()
            for name in HEADLINE
        )
        table.append([method, *map(as_text, means)])
    return table


def _page(
    folder: Path, config: Config, results: plots.Results, figures: Figures, protocol: dict
) -> Iterator[str]:
    title = escape(config.title)
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width">'
    yield f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>"
    scores = "verified scores" if config.settings.verify else "raw method scores"
    yield f"<p>Places every {config.place_spacing:g} m, queries every {config.query_spacing:g} m, "
    yield f"right within {config.radius:g} m; {scores}. {escape(_motion(config))} "
    yield "AUC and F1 follow RING's convention, in which only a rejected revisit is a false negative.</p>"
    yield _table(overview(config, figures, config.pairs), "Means over all sequence pairs")
    for number, pair in enumerate(config.pairs, 1):
        yield f"<h2>{escape(pair.title)}</h2>"
        yield _table(overview(config, figures, [pair]), "Means")
        for method in config.methods:
            yield _table(
                _sensor_table(config, figures, pair, method), f"{method}: {' / '.join(HEADLINE.values())}"
            )
        stem = folder / f"pair{number}"
        yield "<h3>Precision and recall</h3>"
        yield _picture(f"{stem}_precision_recall.png", plots.precision_recall(results, config, pair))
        yield "<h3>Recall@N</h3>" + _picture(
            f"{stem}_recall_at_n.png", plots.recall_at_n(results, config, pair)
        )
        yield "<h3>Hits and misses of the best place</h3>"
        for method in config.methods:
            picture = _picture(
                f"{stem}_trajectory_{method}.png", plots.trajectories(results, config, pair, method)
            )
            yield f"<details><summary>{method}</summary>{picture}</details>"
    yield "<h2>Timings</h2>" + _table(
        _timings(config, figures), "Median ms per query, from the merged cloud on"
    )
    listed = {
        name: value for name, value in protocol.items() if name not in ("settings", "pairs", "motion_used")
    }
    rows = [
        [name, ", ".join(v) if isinstance(v, list) else str(v)]
        for name, v in (listed | protocol["settings"]).items()
    ]
    yield "<h2>Settings</h2>" + _table([["name", "value"], *rows], "") + "</html>"


def _sensor_table(config: Config, figures: Figures, pair: Pair, method: str) -> list[list[str]]:
    table = [["map \\ query", *config.sensors]]
    for sensor in config.sensors:
        rows = [figures[Cell(pair, method, sensor, other)] for other in config.sensors]
        table.append([sensor, *(" / ".join(as_text(row[name]) for name in HEADLINE) for row in rows)])
    return table


def _timings(config: Config, figures: Figures) -> list[list[str]]:
    stages = ["level", "describe", "search", "verify", "total"]
    table = [["method", *stages]]
    for method in config.methods:
        rows = [row["timings_ms"] for cell, row in figures.items() if cell.method == method]
        medians = ([row[stage]["median"] for row in rows if stage in row] for stage in stages)
        table.append([method, *(f"{np.median(times):.1f}" if times else "-" for times in medians)])
    return table


def _motion(config: Config) -> str:
    if config.motion == NO_MOTION:
        return "A query's frames were stacked without any motion."
    source = "the true relative motion inside its window" if config.motion == TRUTH else config.motion
    return f"A query's frames were merged by {source}; its absolute pose never reached the recognizer."


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _table(rows: list[list[str]], caption: str) -> str:
    lines = (
        "<tr>" + "".join(f"<{'td' if r and c else 'th'}>{escape(text)}" for c, text in enumerate(row))
        for r, row in enumerate(rows)
    )
    return f'<div class="scroll"><table><caption>{escape(caption)}</caption>{"".join(lines)}</table></div>'


def _picture(name: str, figure: Figure) -> str:
    path = Path(name)
    save_figure(path, figure)
    return (
        f'<img alt="{path.stem}" src="data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}">'
    )


def _names(cell: Cell) -> list[str]:
    return [*cell.pair, *cell[1:]]


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[tuple[Cell, list[Any]]]) -> None:
    with atomic_write(path, text=True) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow([*NAMES, *columns])
        for cell, values in rows:
            # A spreadsheet would run a name that starts like a formula.
            names = ["'" + name if name.lstrip().startswith(tuple("=+-@")) else name for name in _names(cell)]
            table.writerow([*names, *values])
