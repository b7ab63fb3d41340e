"""`hetpr export`."""

from argparse import Namespace
from collections.abc import Callable

from ..errors import HetprError
from ..mapping.export import export_cloud, export_poses
from ..mapping.grid import export_grid
from ..mapping.picture import export_picture
from ..maps.map import Map

OPTIONS = {"poses": ("drive",), "cloud": (), "grid": ("floor", "cell", "heights"), "picture": ()}
WRITERS: dict[str, Callable[..., None]] = {
    "poses": export_poses,
    "cloud": export_cloud,
    "grid": export_grid,
    "picture": export_picture,
}


def run(arguments: Namespace) -> None:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    for output, options in OPTIONS.items():
        if output not in given and (stray := next((name for name in options if name in given), None)):
            raise HetprError(f"--{stray} is about --{output}; add that, or leave it out")
    if not (paths := {output: given[output] for output in OPTIONS if output in given}):
        raise HetprError("nothing to export; add --poses, --cloud, --grid or --picture")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise HetprError("two exports are given one file; give each its own")
    lidar_map = Map(arguments.map)
    for output, path in paths.items():
        WRITERS[output](lidar_map, path, **{name: given[name] for name in OPTIONS[output] if name in given})
        print(f"wrote {path}")
