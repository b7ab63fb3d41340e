"""The table, plots and results file of one evaluation."""

import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..files import atomic_write
from .answers import write_csv
from .protocol import Evaluation

FILES = ("queries.csv", "results.json", "precision_recall.png", "trajectory.png")


def write_report(folder: Path, evaluation: Evaluation, context: dict[str, Any]) -> None:
    """Write FILES. `context` says what was run, and goes into results.json beside the figures."""
    table, results, *pictures = (folder / name for name in FILES)
    write_csv(table, evaluation.answers)
    with atomic_write(results, text=True) as file:
        json.dump(evaluation.figures() | context, file, indent=2, default=str)
    for path, figure in zip(pictures, (_precision_recall(evaluation), _trajectory(evaluation)), strict=True):
        with atomic_write(path) as file:
            figure.savefig(file, format="png", dpi=120)


def summary(evaluation: Evaluation) -> str:
    figures = evaluation.figures()
    figures["query_ms"] = figures.pop("timings_ms")["total"]
    return "\n".join(f"{name:<20}{_text(value)}" for name, value in figures.items())


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {number:.2f}" for name, number in value.items())
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _precision_recall(evaluation: Evaluation) -> Figure:
    figure = Figure((5, 4.5), layout="tight")
    axes = figure.subplots()
    precision, recall = evaluation.outcomes.curve()
    axes.plot(recall, precision, ".-")
    title = f"AUC {_text(evaluation.outcomes.auc())}, max F1 {_text(evaluation.outcomes.max_f1())}"
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02), title=title)
    axes.grid(alpha=0.3)
    return figure


def _trajectory(evaluation: Evaluation) -> Figure:
    figure = Figure((7, 6), layout="tight")
    axes = figure.subplots()
    axes.plot(*evaluation.map.route[:, :2].T, ".", color="0.8", markersize=3, label="map")
    accepted, found, revisit = evaluation.accepted, evaluation.found, evaluation.outcomes.revisit
    for label, chosen, marker, colour in (
        ("off the map, rejected", ~accepted & ~revisit, ".", "0.35"),
        ("found", found, "o", "tab:blue"),
        ("missed", ~accepted & revisit, "^", "tab:orange"),
        ("wrong", accepted & ~found, "X", "tab:red"),
    ):
        x, y = evaluation.true_poses[chosen, :2, 3].T
        axes.plot(x, y, marker, color=colour, markersize=5, label=f"{label} ({chosen.sum()})")
    axes.set(xlabel="x (m)", ylabel="y (m)", title="Queries at their true positions")
    axes.set_aspect("equal", "datalim")
    axes.legend()
    return figure
