"""The table and results file of one evaluation."""

import json
from pathlib import Path
from typing import Any

from ..support.files import atomic_write
from .answers import write_csv
from .protocol import Evaluation

TABLES = ("queries.csv", "results.json")
PLOTS = ("precision_recall.png", "trajectory.png")
FILES = (*TABLES, *PLOTS)


def write_report(folder: Path, evaluation: Evaluation, context: dict[str, Any]) -> None:
    """Write TABLES. `context` says what was run, and goes into results.json beside the figures."""
    table, results = (folder / name for name in TABLES)
    write_csv(table, evaluation.answers)
    with atomic_write(results, text=True) as file:
        json.dump(evaluation.figures() | context, file, indent=2, default=str)


def summary(evaluation: Evaluation) -> str:
    figures = evaluation.figures()
    figures["query_ms"] = figures.pop("timings_ms")["total"]
    return table_of(figures)


def table_of(figures: dict[str, Any]) -> str:
    return "\n".join(f"{name:<20}{as_text(value)}" for name, value in figures.items())


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {number:.2f}" for name, number in value.items())
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
