"""The pictures of one sequence pair. Grids have a row per map sensor and a column per query sensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..plots import draw_queries
from ..protocol import Evaluation
from .config import Config, Pair
from .run import Cell
from .tasks import RANKED

Results = dict[Cell, Evaluation]
STYLES = ("-", "--", "-.", ":")  # so that coinciding curves, and a grey print, stay readable


def precision_recall(results: Results, config: Config, pair: Pair) -> Figure:
    figure = _figure(config)
    for axes, sensors in _grid(figure, config):
        for number, method in enumerate(config.methods):
            precision, recall = results[Cell(pair, method, *sensors)].outcomes.curve()
            axes.plot(recall, precision, STYLES[number % len(STYLES)], label=method)
        axes.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="recall", ylabel="precision")
        axes.grid(alpha=0.3)
    return _with_legend(figure)


def trajectories(results: Results, config: Config, pair: Pair, method: str) -> Figure:
    figure = _figure(config)
    for axes, sensors in _grid(figure, config):
        evaluation = results[Cell(pair, method, *sensors)]
        right, revisit = evaluation.outcomes.ranks == 1, evaluation.outcomes.revisit
        groups = {"no revisit": ~revisit, "hit": right, "miss": revisit & ~right}
        draw_queries(axes, evaluation, groups)
    return _with_legend(figure)


def recall_at_n(results: Results, config: Config, pair: Pair) -> Figure:
    figure, counts = Figure((9, 3.6)), range(1, RANKED + 1)
    for axes, identical in zip(figure.subplots(1, 2), (True, False), strict=True):
        for number, method in enumerate(config.methods):
            curves = [
                [evaluation.outcomes.recall_at(n) for n in counts]
                for cell, evaluation in results.items()
                if cell[:2] == (pair, method)
                and (cell.map_sensor == cell.query_sensor) == identical
                and evaluation.outcomes.revisit.any()
            ]
            if curves:
                axes.plot(counts, np.mean(curves, axis=0), STYLES[number % len(STYLES)], label=method)
        title = "identical LiDARs" if identical else "heterogeneous LiDARs"
        axes.set(title=title, xlabel="N", ylabel="mean recall@N", ylim=(0, 1.03), xticks=counts)
        axes.grid(alpha=0.3)
    return _with_legend(figure)


def _figure(config: Config) -> Figure:
    side = max(2.6 * len(config.sensors), 5.5)
    return Figure((side, side * 0.92))


def _grid(figure: Figure, config: Config) -> Iterator[tuple[Any, tuple[str, str]]]:
    rows = figure.subplots(len(config.sensors), len(config.sensors), squeeze=False)
    for row, map_sensor in zip(rows, config.sensors, strict=True):
        for axes, query_sensor in zip(row, config.sensors, strict=True):
            axes.set_title(f"{query_sensor} in {map_sensor}'s map".replace("$", r"\$"), fontsize=10)
            yield axes, (map_sensor, query_sensor)
            axes.tick_params(labelsize=8)
            axes.label_outer()


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper center", ncol=max(len(labels), 1), frameon=False)
    figure.tight_layout(rect=(0, 0, 1, 1 - 0.35 / figure.get_figheight()))
    return figure
