"""Turning scans and their poses into places, patches of fused surfaces, and range images."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, move, rigid
from ..geometry.voxels import downsample
from ..maps.layout import Poses
from ..maps.packing import Packed
from ..maps.range_images import pack_image, range_image
from ..motion.body import without_body
from ..scans.aggregation import aggregate, anchor_of, moved_points
from ..scans.scan import Scan
from ..scans.windows import Spacing, Window
from ..settings import Settings
from ..support.kernels import Array
from ..support.threads import Submit, pipeline
from .keyframes import Keyframes
from .motion_check import MotionCheck
from .upkeep import seen_through
from .writing import Draft, fused_voxel

PATCH_LENGTH = 40.0  # metres of path whose frames are fused into one patch
PENDING_POINTS = 2_500_000  # that a patch holds before it fuses what it has
FRAMES_AHEAD = 8  # for each core
IMAGE_STEP = (0.5, 10.0, 1.0)  # metres, degrees or seconds between the frames that get a range image
STORED_IMAGE_STEP = (1.5, 45.0, np.inf)  # and between those that the map keeps
NEIGHBOURS_STRIDE = 3  # every so-many-th image of the patches before and after is held against a patch
MOST_IMAGES = 96  # of a patch; a robot that stands or turns on the spot would add them without end


@contextmanager
def fusing(drafts: Sequence[Draft], poses: Trajectory, spacing: float) -> Iterator[Callable[[Scan], None]]:
    """Yield a function that adds a scan to some maps, which share the first one's fused surfaces."""
    settings, check = drafts[0].settings, MotionCheck(poses)
    places = [_Places(draft, spacing) for draft in drafts]
    imaged, stored = Keyframes(*IMAGE_STEP), Keyframes(*STORED_IMAGE_STEP)
    stamps: list[int] = []

    def add(scan: Scan) -> None:
        scan, pose = without_body(scan, settings), poses.at(scan.stamp_ns)
        stamps.append(scan.stamp_ns)
        due = imaged.due(scan.stamp_ns, pose)
        frame = partial(_Frame.of, scan, poses, pose, settings, due, due and stored.due(scan.stamp_ns, pose))
        submit(frame, patches.add)
        for each in places:
            each.add(scan, poses, submit)

    with pipeline(1) as finish:
        patches = _Patches(drafts, check, finish)
        with pipeline(FRAMES_AHEAD) as submit:
            yield add
        patches.close()
    if not patches.points or not all(each.stamps for each in places):
        raise HetprError(
            f"the scans hold no full window of valid points within {settings.max_range:g} m; "
            "check the topic, that points are in metres, and --aggregate"
        )
    frames = Poses(np.array(stamps), poses.at(stamps), np.array(patches.along))
    rows, findings = {stamp: row for row, stamp in enumerate(stamps)}, check.findings()
    for each in places:
        each.draft.layout = each.draft.layout_of(
            frames[np.array([rows[stamp] for stamp in each.stamps])], frames, np.array(patches.ranged)
        )
        each.draft.add_drive(len(frames), findings)


class _Places:
    """Stores the window at each place."""

    def __init__(self, draft: Draft, spacing: float) -> None:
        self.draft = draft
        self.stamps: list[int] = []
        self._window, self._picker = Window(draft.settings), Spacing(spacing)

    def add(self, scan: Scan, poses: Trajectory, submit: Submit) -> None:
        settings, frames = self.draft.settings, self._window.push(scan)
        self.draft.header.update(aggregate=self._window.size, livox=scan.livox, counted=settings.counted)
        # The start of the drive gets places too, from the few frames that there are by then.
        if frames and (self._window.full or settings.anchor == "newest"):
            stamp_ns = anchor_of(frames, settings).stamp_ns
            if self._picker.due(poses.at(stamp_ns)[:3, 3]):
                clouds = self.draft.clouds
                submit(lambda: clouds.pack(aggregate(frames, poses, settings).points), clouds.store)
                self.stamps.append(stamp_ns)


@dataclass(frozen=True)
class _Frame:
    stamp_ns: int
    pose: Array
    voxels: Array  # from its position, along the map's axes, each counted as one hit
    image: Array | None
    packed: Array | None  # the image, if the map keeps it

    @classmethod
    def of(
        cls, scan: Scan, poses: Trajectory, pose: Array, settings: Settings, imaged: bool, stored: bool
    ) -> "_Frame":
        points = moved_points(scan, poses, rigid(np.eye(3), -pose[:3, 3]), settings.deskew)
        voxels = downsample(points, settings.voxel, settings.max_range)
        voxels[:, 3] = 1
        image = range_image(points, pose[:3, :3].T) if imaged else None
        return cls(
            scan.stamp_ns, pose, voxels, image, pack_image(image) if image is not None and stored else None
        )


@dataclass
class _Patch:
    origin: Array
    first: float
    last: float
    parts: list[Array] = field(default_factory=list)
    images: list[tuple[Array, Array]] = field(default_factory=list)  # each with its frame's pose


class _Patches:
    """Fuses every frame of the drive, one stretch at a time, and leaves out what moved."""

    def __init__(self, drafts: Sequence[Draft], check: MotionCheck, submit: Submit) -> None:
        self.points = 0
        self.along: list[float] = []  # of each frame
        self.ranged: list[int] = []
        self._drafts, self._check, self._submit = drafts, check, submit
        self._voxel = fused_voxel(drafts[0].settings)
        # A patch is finished once the next one is whole too, as its frames may see through what was there.
        self._recent: deque[_Patch] = deque(maxlen=3)
        self._position, self._pending = np.zeros(3), 0

    def add(self, frame: _Frame) -> None:
        before, self._position = self._position, frame.pose[:3, 3]
        along = self.along[-1] + float(np.linalg.norm(self._position - before)) if self.along else 0.0
        if not self._recent or along - self._recent[-1].first > PATCH_LENGTH:
            self._finish(-2)
            self._recent.append(_Patch(self._position, along, along))
            self._pending = 0
        patch = self._recent[-1]
        if frame.image is not None:
            self._add_image(patch, frame, frame.image, along)
        move(rigid(np.eye(3), self._position - patch.origin), frame.voxels)
        patch.parts.append(frame.voxels)
        patch.last, self._pending = along, self._pending + len(frame.voxels)
        if self._pending > PENDING_POINTS:
            patch.parts, self._pending = [self._fused(patch.parts)], 0
        self.along.append(along)

    def close(self) -> None:
        self._finish(-2)
        self._finish(-1)

    def _add_image(self, patch: _Patch, frame: _Frame, image: Array, along: float) -> None:
        self._check.add(frame.stamp_ns, frame.pose, along, frame.voxels, image)
        patch.images.append((frame.pose, image))
        if len(patch.images) > MOST_IMAGES:  # the one that adds least is the nearest to the one before
            steps = np.diff([pose[:3] for pose, _ in patch.images], axis=0)
            del patch.images[1 + int(np.sum(steps**2, axis=(1, 2)).argmin())]
        if frame.packed is not None:
            self.ranged.append(len(self.along))
            for draft in self._drafts:
                draft.add_image(frame.packed)

    def _finish(self, index: int) -> None:
        if len(self._recent) >= -index:
            patch, images = (
                self._recent[index],
                [
                    pair
                    for each in self._recent
                    for pair in each.images[:: 1 if each is self._recent[index] else NEIGHBOURS_STRIDE]
                ],
            )
            self._submit(
                partial(self._cleaned, patch.origin, patch.parts, images), partial(self._store, patch)
            )
            patch.parts = []

    def _fused(self, parts: list[Array]) -> Array:
        return downsample(np.concatenate(parts), self._voxel, total=True)

    def _cleaned(
        self, origin: Array, parts: list[Array], images: list[tuple[Array, Array]]
    ) -> tuple[Packed, float, int]:
        points, frame = self._fused(parts), rigid(np.eye(3), origin)
        if self._drafts[0].settings.upkeep:
            points = points[
                ~seen_through(
                    points, self._voxel, [(inverse(pose) @ frame, image) for pose, image in images]
                )[0]
            ]
        return *self._drafts[0].packed_patch(points), len(points)

    def _store(self, patch: _Patch, cleaned: tuple[Packed, float, int]) -> None:
        self.points += cleaned[2]
        for draft in self._drafts:
            draft.store_patch(*cleaned[:2], rigid(np.eye(3), patch.origin), patch.first, patch.last)
