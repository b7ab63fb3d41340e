"""Opening what the commands read."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from ..errors import HetprError
from ..geometry.region import Region
from ..sources.poses.pose_frames import MULRAN_POSES
from ..sources.recordings import Scans

SEARCH_RADIUS = 50.0
_FILES = ("map", "source", "odometry", "truth", "settings", "times", "calibration", "weights")


def region_of(arguments: Namespace) -> Region | None:
    if arguments.near:
        return Region(arguments.near, SEARCH_RADIUS if arguments.within is None else arguments.within)
    if arguments.within is not None:
        raise HetprError("--within needs a position to search around; add --near X Y")
    return None


def protect_inputs(arguments: Namespace, outputs: Iterable[Path | None], scans: Scans | None) -> None:
    """Refuse to write over a file that the command reads."""
    given = (getattr(arguments, name, None) for name in _FILES)
    inputs = [Path(path) for path in given if path and Path(path).exists()]
    inside = [file for folder in inputs if folder.is_dir() for file in folder.iterdir()]
    inputs += [file for file in inside if file.suffix != ".csv" or file.name == MULRAN_POSES]
    inputs += scans.files() if scans else []
    for output in outputs:
        if output and output.exists() and any(output.samefile(path) for path in inputs):
            raise HetprError(f"{output} is an input of this command; write to another file")
