"""Adding a further drive, or another map, to a map."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..maps.map import Map
from ..scans.scan import Scan
from ..settings import PLACE_SPACING, Settings
from ..support.files import sole_writer
from .closing import Closer
from .combining import combine
from .from_drive import drafted_drive
from .revisits import Placed
from .writing import new_map, same_file


def extend_map(
    path: str | Path,
    scans: Iterable[Scan],
    poses: Trajectory | None,
    settings: Settings | None = None,
    spacing: float = PLACE_SPACING,
    aligned: bool = False,
    *,
    drifting: bool = False,
    keep_failed: bool = False,
) -> Map:
    """Add a drive to a map, whose frame does not move, and return the map.

    The drive is located in the map first, unless its poses are `aligned`. The map's own settings apply unless
    others are given. `poses`, `drifting` and `keep_failed` are as for `build_map`.
    """
    path, drifting = Path(path), drifting or poses is None
    if aligned and drifting:
        raise HetprError(
            "motion that drifts cannot be in the map's frame; leave out --aligned, or give --poses"
        )
    with sole_writer(path):
        old = _of_drives(path)
        settings = settings or old.settings
        if old.header["counted"] != settings.counted:
            raise HetprError(f"{path} was built for {old.settings.method}; give that --method")
        with (
            new_map(path, settings, old, keep_failed=keep_failed) as draft,
            drafted_drive(scans, poses, path, settings, spacing, drifting, keep_failed) as (closer, findings),
        ):
            if not aligned:
                closer.join(old, exact=not drifting)
            draft.findings = findings
            combine(draft, Placed(old, old.layout), closer.placed, spacing)
    return Map(path)


def merge_maps(
    first: str | Path,
    second: str | Path,
    path: str | Path,
    aligned: bool = False,
    *,
    overwrite: bool = False,
    keep_failed: bool = False,
) -> Map:
    """Write a map that holds two others, in the frame and with the settings of the first, and return it.

    The second is taken to be the newer: what its rays passed through is removed from the first.
    """
    first, second, path = Path(first), Path(second), Path(path)
    with ExitStack() as held:
        if same_file(first, path):
            held.enter_context(sole_writer(path))
        old, new = _of_drives(first), _of_drives(second)
        if old.header["counted"] != new.header["counted"]:
            raise HetprError(
                f"only one of {first} and {second} was built for std; build both with one --method"
            )
        with new_map(path, old.settings, old, overwrite or same_file(second, path), keep_failed) as draft:
            closer = Closer(new)
            if not aligned:
                closer.join(old, exact=True)
            draft.findings.fault = new.drives[-1].get("fault", "")
            combine(draft, Placed(old, old.layout), closer.placed, PLACE_SPACING)
    return Map(path)


def _of_drives(path: Path) -> Map:
    lidar_map = Map(path)
    if not lidar_map.header["aggregate"]:
        raise HetprError(f"{path} was made from one cloud; build it again from all the clouds in one folder")
    return lidar_map
