"""Building a map from scans, with poses that are right or with motion that drifts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..geometry.trajectory import Trajectory
from ..maps.layout import Layout
from ..maps.map import Map
from ..methods import create_method
from ..motion.body import without_body
from ..motion.scan_odometry import NAME, Step, follow_scans
from ..scans.scan import Scan
from ..scans.windows import covered
from ..settings import PLACE_SPACING, Settings
from ..support.kernels import Array
from .closing import Closer
from .combining import copy_map
from .findings import Findings
from .fusing import fusing
from .writing import Draft, check_drive, new_map, refuse, scratch_draft

SWEEP_NS = 200_000_000  # no sweep is longer
LONGEST_BLIND = 1.5  # m by which the built-in odometry may be off after a stretch where scans show no motion
FIRM_SUPPORT = 0.6  # share of a drive's usual support, below which a scan may slide
SLIDE = (1.0, 0.02)  # m and rad for each metre that it does


def build_map(
    scans: Iterable[Scan],
    poses: Trajectory | None,
    path: str | Path,
    settings: Settings | None = None,
    spacing: float = PLACE_SPACING,
    *,
    drifting: bool = False,
    overwrite: bool = False,
    keep_failed: bool = False,
) -> Map:
    """Write a map with a place every `spacing` metres, and return it.

    `poses` are the sensor's, and are used as they are. If they are `drifting`, or None, the scans refine them
    and loops are closed; then the scans are read twice. A map of several drives is replaced only with
    `overwrite`, and a map that fails its self-check is written only with `keep_failed`.
    """
    path, settings = Path(path), settings or Settings()
    with new_map(path, settings, None, overwrite, keep_failed) as draft:
        if poses and not drifting:
            _fuse(draft, scans, poses, spacing)
        else:
            with drafted_drive(scans, poses, path, settings, spacing, True, keep_failed) as (
                closer,
                findings,
            ):
                copy_map(draft, closer.placed)
                draft.findings = findings
    return Map(path)


@contextmanager
def drafted_drive(
    scans: Iterable[Scan],
    poses: Trajectory | None,
    path: Path,
    settings: Settings,
    spacing: float,
    drifting: bool,
    keep_failed: bool,
) -> Iterator[tuple[Closer, Findings]]:
    """Yield a drive as a passing map beside `path`, its loops closed if it drifts, and its findings."""
    with scratch_draft(path, settings) as draft:
        if poses and not drifting:
            _fuse(draft, scans, poses, spacing)
        else:
            scans = list(scans) if isinstance(scans, Iterator) else scans
            steps = follow_scans(
                (without_body(scan, settings) for scan in _usable(scans, poses)), poses, True
            )
            draft.findings = Findings() if poses else _blind_stretches(steps)
            refuse(draft.findings, keep_failed)
            _fuse(draft, scans, _refined(steps, poses), spacing)
            assert draft.layout
            draft.layout = replace(draft.layout, doubts=_doubts(draft.layout, steps, not poses))
        refuse(draft.findings, keep_failed)
        closes = drifting or not poses
        closer = Closer(draft.finish(path, create_method(Settings()) if closes else None))
        if closes:
            closer.close_loops(poses)
        yield closer, draft.findings


@contextmanager
def growing_maps(
    variants: Mapping[Path, Settings], poses: Trajectory, spacing: float
) -> Iterator[Callable[[Scan], None]]:
    """Yield a function that adds a scan to several maps. A failed self-check is only a warning."""
    with ExitStack() as stack:
        drafts = [stack.enter_context(new_map(*pair, keep_failed=True)) for pair in variants.items()]
        yield stack.enter_context(fusing(drafts, poses, spacing))


def _fuse(draft: Draft, scans: Iterable[Scan], poses: Trajectory, spacing: float) -> None:
    if isinstance(scans, Sized):
        check_drive(poses, len(scans), spacing)
    with fusing([draft], poses, spacing) as add:
        for scan in covered(scans, poses):
            add(scan)


def _usable(scans: Iterable[Scan], odometry: Trajectory | None) -> Iterator[Scan]:
    return covered(scans, odometry) if odometry else covered(scans)


def _refined(steps: list[Step], odometry: Trajectory | None) -> Trajectory:
    """Return the odometry, moved by what the nearest scans say of it, so that it keeps its quick motions."""
    stamps, poses, *_ = map(np.array, zip(*steps, strict=True))
    if odometry is None:
        return Trajectory.from_matrices(stamps, poses, NAME)
    between = odometry.stamps_ns[
        (stamps[0] - SWEEP_NS < odometry.stamps_ns) & (odometry.stamps_ns < stamps[-1] + SWEEP_NS)
    ]
    nearest = np.searchsorted(stamps[:-1] + np.diff(stamps) // 2, between)
    shifts = poses @ np.linalg.inv(odometry.at(stamps))
    filled = np.concatenate([poses, shifts[nearest] @ odometry.at(between)])
    return Trajectory.from_matrices(np.append(stamps, between), filled, odometry.name)


def _doubts(layout: Layout, steps: list[Step], unaided: bool) -> Array:
    """Return the drift that the scans could not rule out, patch by patch.

    With no odometry to hold it, a scan that few surfaces support may slide by as much as its whole step.
    """
    stamps, poses, each, supports = map(np.array, zip(*steps, strict=True))
    if unaided and len(steps) > 1:
        firm = max(FIRM_SUPPORT * np.median(supports[1:]), 1e-6)
        metres = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
        each[1:] += np.outer(metres * np.maximum(1 - supports[1:] / firm, 0), SLIDE)
    rows = np.searchsorted(np.maximum.accumulate(layout.frames.stamps_ns), stamps).clip(
        0, len(layout.frames) - 1
    )
    doubts = np.zeros_like(layout.doubts)
    np.add.at(doubts, layout.patch_at(layout.frames.along[rows]), each)
    return doubts


def _blind_stretches(steps: list[Step]) -> Findings:
    """Find fault with a drive whose scans, for a while, could not tell how far it went."""
    metres, since_ns = 0.0, steps[0].stamp_ns
    for step in steps:
        metres, since_ns = (
            (metres + step.doubt[0], since_ns) if step.doubt[0] else (metres / 2, step.stamp_ns)
        )
        if metres > LONGEST_BLIND:
            seconds = (since_ns - steps[0].stamp_ns) / 1e9
            return Findings(
                fault=f"from {seconds:.1f} s into the drive the scans do not show how the LiDAR moves, "
                f"as in a bare corridor or a tunnel, so {NAME} cannot follow it; "
                "give the robot's own with --odometry"
            )
    return Findings()
