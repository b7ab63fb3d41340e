"""A map from above, with its route, its loops and its weak stretches."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import HetprError
from ..geometry.transforms import upright
from ..maps.map import Map
from ..support.kernels import Array
from .export import output

DRAWN_POINTS = 3_000_000
PIXELS = 1100  # along the longer side
MARGIN = 30.0  # m around the route
TALL = 3.0  # m from a pixel's lowest point to its highest, at which it is darkest
LONGEST_STEP = 20.0  # m; the route is not drawn across a longer one
LEVEL = np.cos(np.radians(15))  # a map whose z axis is nearer to up is drawn in its own x and y


class Outline(NamedTuple):
    """The lines of a map, each as pairs of positions."""

    route: Array
    weak: Array
    loops: Array

    @classmethod
    def of(cls, lidar_map: Map) -> "Outline":
        layout = lidar_map.layout
        steps, along = steps_of(layout.frames.positions), layout.frames.along[1:]
        drawn = (np.linalg.norm(steps[:, 1] - steps[:, 0], axis=1) < LONGEST_STEP) & (
            lidar_map.stamp_of(0) is not None
        )
        weak = np.zeros(len(steps), bool)
        for first, last in lidar_map.header.get("weak", []):
            weak |= (first <= along) & (along <= last)
        return cls(steps[drawn], steps[drawn & weak], layout.poses_at(layout.loops)[..., :3, 3])


def steps_of(positions: Array) -> Array:
    return np.stack([positions[:-1], positions[1:]], axis=1)


def export_picture(lidar_map: Map, path: str | Path) -> None:
    """Write a PNG of the map from above."""
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    if Path(path).suffix.lower() != ".png":
        raise HetprError(f"{path} is no name for a picture; end it in .png")
    level = abs(lidar_map.up[2]) > LEVEL
    turn = np.eye(3) if level else upright(lidar_map.up)
    route, outline = lidar_map.route @ turn[:2].T, Outline.of(lidar_map)
    relief, extent = _relief(lidar_map.overview(DRAWN_POINTS) @ turn.T, route, lidar_map.voxel)
    figure = Figure(
        (10, float(np.clip(10 * relief.shape[0] / relief.shape[1], 3, 14)) + 1), layout="constrained"
    )
    axes = figure.add_subplot(xlabel="x (m)" if level else "m", ylabel="y (m)" if level else "m")
    axes.imshow(relief, "Greys", vmin=-0.15 * TALL, vmax=TALL, origin="lower", extent=extent)
    for lines, label, colour, width in (
        (outline.weak, "weak stretch", "tab:red", 6),
        (outline.route, "route", "tab:blue", 1.2),
    ):
        if len(lines):
            axes.add_collection(
                LineCollection(
                    list(lines @ turn[:2].T), colors=colour, linewidths=width, label=label, capstyle="round"
                )
            )
    if not len(outline.route):
        axes.plot(*route.T, ".", markersize=2, label="place")
    if len(outline.loops):
        axes.plot(
            *(outline.loops[:, 1] @ turn[:2].T).T,
            "o",
            color="tab:green",
            fillstyle="none",
            markersize=11,
            markeredgewidth=2,
            label="loop",
        )
    axes.legend(loc="upper right")
    with output(path) as file:
        figure.savefig(file, format="png", dpi=140)


def _relief(points: Array, route: Array, voxel: float) -> tuple[Array, tuple[float, float, float, float]]:
    """Return how tall the points stand in each pixel, NaN where there are none, and the image's edges."""
    low, high = (
        np.maximum(route.min(axis=0) - MARGIN, points[:, :2].min(axis=0)),
        np.minimum(route.max(axis=0) + MARGIN, points[:, :2].max(axis=0)),
    )
    low, high = np.minimum(low, route.min(axis=0)), np.maximum(high, route.max(axis=0))
    pixel = max((high - low).max() / PIXELS, voxel)
    points = points[((low <= points[:, :2]) & (points[:, :2] <= high)).all(axis=1)]
    columns, rows = ((points[:, :2] - low) / pixel).astype(int).T
    width, height = ((high - low) / pixel).astype(int) + 1
    top, bottom = np.full((2, height, width), np.nan)
    order = np.argsort(points[:, 2])
    top[rows[order], columns[order]] = points[order, 2]  # of several values for a pixel, the last stays
    bottom[rows[order[::-1]], columns[order[::-1]]] = points[order[::-1], 2]
    return top - bottom, (low[0], low[0] + width * pixel, low[1], low[1] + height * pixel)
