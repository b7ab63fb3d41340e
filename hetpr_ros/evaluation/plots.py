"""The plots of one evaluation."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..support.files import atomic_write
from ..support.kernels import Array
from .protocol import Evaluation
from .report import PLOTS, as_text
from .tracks import TrackScore

AXES = (0.14, 0.11, 0.82, 0.81)  # a layout engine would draw each figure twice
MARKS = ((".", "0.35"), ("o", "tab:blue"), ("^", "tab:orange"), ("X", "tab:red"))


def write_plots(folder: Path, evaluation: Evaluation) -> None:
    for name, figure in zip(PLOTS, (_precision_recall(evaluation), _trajectory(evaluation)), strict=True):
        save_figure(folder / name, figure)


def write_track_plot(path: Path, score: TrackScore) -> None:
    figure = Figure((12, 5.5))
    route, errors = figure.add_axes((0.06, 0.1, 0.42, 0.82)), figure.add_axes((0.56, 0.1, 0.42, 0.82))
    groups = {
        "off the map, no pose": ~score.localised & ~score.on_map,
        "held": score.right,
        "no pose": ~score.localised & score.on_map,
        "wrong": score.localised & ~score.right,
    }
    draw_queries(route, score, {f"{label} ({chosen.sum()})": chosen for label, chosen in groups.items()})
    route.set_title("Scans at their true positions")
    errors.plot(score.along, score.errors[:, 0], label="error")
    errors.plot(score.along, 3 * (score.sigmas[:, :3] ** 2).sum(axis=1) ** 0.5, label="3 sigma")
    errors.set(xlabel="path (m)", ylabel="m", ylim=(0, None), title="Position")
    for axes in (route, errors):
        axes.legend()
    save_figure(path, figure)


def save_figure(path: Path, figure: Figure) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _precision_recall(evaluation: Evaluation) -> Figure:
    figure = Figure((5, 4.5))
    axes = figure.add_axes(AXES)
    precision, recall = evaluation.outcomes.curve()
    axes.plot(recall, precision, ".-")
    title = f"AUC {as_text(evaluation.outcomes.auc())}, max F1 {as_text(evaluation.outcomes.max_f1())}"
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02), title=title)
    axes.grid(alpha=0.3)
    return figure


def _trajectory(evaluation: Evaluation) -> Figure:
    figure = Figure((7, 6))
    axes = figure.add_axes(AXES)
    accepted, found, revisit = evaluation.accepted, evaluation.found, evaluation.outcomes.revisit
    groups = {
        "off the map, rejected": ~accepted & ~revisit,
        "found": found,
        "missed": ~accepted & revisit,
        "wrong": accepted & ~found,
    }
    draw_queries(axes, evaluation, {f"{label} ({chosen.sum()})": chosen for label, chosen in groups.items()})
    axes.set_title("Queries at their true positions")
    axes.legend()
    return figure


def draw_queries(axes: Any, evaluation: Evaluation | TrackScore, groups: dict[str, Array]) -> None:
    """Draw the map's route, and groups of queries that are neutral, good, poor and bad, in that order."""
    axes.plot(*evaluation.map.route[:, :2].T, ".", color="0.8", markersize=3, label="map")
    for (label, chosen), (marker, colour) in zip(groups.items(), MARKS, strict=False):
        axes.plot(*evaluation.true_poses[chosen, :2, 3].T, marker, color=colour, markersize=4, label=label)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
