"""Building a map from scans and their poses."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import move, rigid
from ..geometry.voxels import downsample
from ..maps.map import BETWEEN_DRIVES, Map
from ..motion.body import without_body
from ..scans.aggregation import aggregate, anchor_of, moved_points
from ..scans.scan import Scan
from ..scans.windows import Spacing, Window, covered
from ..settings import PLACE_SPACING, Settings
from ..support.kernels import Array
from ..support.threads import Submit, pipeline
from .writing import Draft, check_drive, fused_voxel, new_map

PATCH_LENGTH = 40.0  # metres of path whose frames are fused into one patch
PENDING_POINTS = 2_000_000
FRAMES_AHEAD = 16  # enough to keep the other cores busy while a patch is fused and packed


def build_map(
    scans: Iterable[Scan],
    poses: Trajectory,
    path: str | Path,
    settings: Settings | None = None,
    spacing: float = PLACE_SPACING,
    onto: Map | None = None,
    *,
    overwrite: bool = False,
) -> Map:
    """Write a map with a place every `spacing` metres, and return it. `poses` are the sensor's.

    The map starts with all that `onto` holds. A map of several drives is replaced only with `overwrite`.
    """
    if isinstance(scans, Sized):
        check_drive(poses, len(scans), spacing)
    with growing_maps({Path(path): settings or Settings()}, poses, spacing, onto, overwrite) as add:
        for scan in covered(scans, poses):
            add(scan)
    return Map(path)


@contextmanager
def growing_maps(
    variants: Mapping[Path, Settings],
    poses: Trajectory,
    spacing: float,
    onto: Map | None = None,
    overwrite: bool = False,
) -> Iterator[Callable[[Scan], None]]:
    """Yield a function that adds a scan to several maps, which share the first one's fused surfaces."""
    with ExitStack() as stack:
        maps = [
            _Places(stack.enter_context(new_map(*pair, onto, overwrite)), pair[1], spacing)
            for pair in variants.items()
        ]
        patches = _Patches([places.draft for places in maps], maps[0].settings)
        route: list[Array] = []
        travelled, metres = {}, 0.0 if onto is None else onto.along[-1] + BETWEEN_DRIVES

        def add(scan: Scan) -> None:
            nonlocal metres
            scan = without_body(scan, maps[0].settings)
            position = poses.at(scan.stamp_ns)[:3, 3].copy()
            metres += float(np.linalg.norm(position - route[-1])) if route else 0.0
            route.append(position)
            travelled[scan.stamp_ns] = metres
            submit(
                partial(_surfaces, scan, poses, position, maps[0].settings),
                partial(patches.add, position, metres),
            )
            for places in maps:
                places.add(scan, poses, submit)

        with pipeline(FRAMES_AHEAD) as submit:
            yield add
        patches.flush()
        for places in maps:
            if not places.stamps or not patches.points:
                raise HetprError(
                    "the scans hold no full window of valid points; check the topic and --aggregate"
                )
            along = np.array([travelled[stamp] for stamp in places.stamps])
            places.draft.close(np.array(places.stamps), poses.at(places.stamps), along, np.array(route))


class _Places:
    """Stores the window at each place."""

    def __init__(self, draft: Draft, settings: Settings, spacing: float) -> None:
        self.draft, self.settings = draft, settings
        self.stamps: list[int] = []
        self._window, self._picker = Window(settings), Spacing(spacing)

    def add(self, scan: Scan, poses: Trajectory, submit: Submit) -> None:
        settings, frames = self.settings, self._window.push(scan)
        self.draft.header.update(aggregate=self._window.size, livox=scan.livox, counted=settings.counted)
        # The start of the drive gets places too, from the few frames that there are by then.
        if frames and (self._window.full or settings.anchor == "newest"):
            stamp_ns = anchor_of(frames, settings).stamp_ns
            if self._picker.due(poses.at(stamp_ns)[:3, 3]):
                clouds = self.draft.clouds
                submit(lambda: clouds.pack(aggregate(frames, poses, settings).points), clouds.store)
                self.stamps.append(stamp_ns)


def _surfaces(scan: Scan, poses: Trajectory, position: Array, settings: Settings) -> Array:
    """Return a frame's voxels along the map's axes, each counted as one hit."""
    points = moved_points(scan, poses, rigid(np.eye(3), -position), settings.deskew)
    points = downsample(points, settings.voxel, settings.max_range)
    points[:, 3] = 1
    return points


class _Patches:
    """Fuses every frame of the drive, one stretch at a time."""

    def __init__(self, drafts: list[Draft], settings: Settings) -> None:
        self.points = 0
        self._drafts, self._settings = drafts, settings
        self._parts: list[Array] = []
        self._pending = 0
        self._origin = np.zeros(3)
        self._first = self._along = 0.0

    def add(self, position: Array, along: float, points: Array) -> None:
        """Fuse a frame's surfaces, which are relative to its position, `along` metres into the drive."""
        if along - self._first > PATCH_LENGTH:
            self.flush()
        self._along = along
        if not self._parts:
            self._origin, self._first = position, along
        move(rigid(np.eye(3), position - self._origin), points)
        self._parts.append(points)
        self._pending += len(points)
        if self._pending > PENDING_POINTS:
            self._fuse()

    def flush(self) -> None:
        if self._parts:
            self._fuse()
            points = self._parts.pop()
            for draft in self._drafts:
                draft.add_patch(self._origin, points, self._first, self._along)
            self.points += len(points)

    def _fuse(self) -> None:
        self._parts = [downsample(np.concatenate(self._parts), fused_voxel(self._settings), total=True)]
        self._pending = 0
