"""Draws the README's picture: `python -m benchmarks.picture docs/narrow_in_panoramic.png`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

from hetpr_ros.geometry.trajectory import Trajectory
from hetpr_ros.geometry.transforms import inverse, transform
from hetpr_ros.mapping.from_drive import build_map
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.scans.aggregation import aggregate
from hetpr_ros.scans.scan import Scan
from hetpr_ros.scene.levelling import View

from .common import shared_recordings

FRAMES = slice(60, 70)


def draw(path: Path, scratch: Path) -> None:
    data = shared_recordings()
    mapping, query = data.drive("kitti00", "map"), data.drive("kitti00", "query", "fov70")
    scans, window = (list(map(Scan.from_array, drive.clouds, drive.stamps_ns)) for drive in (mapping, query))
    site = build_map(scans, Trajectory.from_matrices(mapping.stamps_ns, mapping.poses), scratch / "map")
    recognizer = Recognizer(site)
    odometry = Trajectory.from_matrices(query.stamps_ns, data.drifting_odometry(query.poses))
    submap = aggregate(window[FRAMES], odometry, recognizer.settings)
    answer = recognizer.recognize_submap(submap)
    assert answer.accepted

    figure = Figure((11, 4.2), layout="tight")
    alone, overview, placed = figure.subplots(1, 3, width_ratios=[1, 1, 1.5])
    seen = submap.points[View.of(submap.points, None).heights > 0.4]
    around = View.of(site.surroundings(answer.place, site.poses[answer.place], 80), None)
    alone.scatter(*seen[:, :2].T, 0.6, "tab:orange", linewidths=0)
    overview.plot(*site.route[:, :2].T, color="0.45")
    overview.plot(*answer.pose[:2, 3], "o", color="tab:orange", markersize=9)
    placed.scatter(*around.points[around.heights > 0.4, :2].T, 0.3, "0.55", linewidths=0)
    moved = transform(inverse(site.poses[answer.place]) @ answer.pose, seen)
    placed.scatter(*moved[:, :2].T, 0.6, "tab:orange", linewidths=0)
    placed.set(xlim=(-50, 70), ylim=(-45, 45))
    titles = ("A 70° view, position unknown", "found in 2.5 km of streets", "and laid on the 360° map")
    for axes, title in zip((alone, overview, placed), titles, strict=True):
        axes.set(title=title, aspect="equal", anchor="N")
        axes.axis("off")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        draw(Path(sys.argv[1]), Path(folder))
