"""`hetpr track`."""

import csv
import logging
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np

from ..errors import HetprError
from ..evaluation.report import table_of
from ..evaluation.tracks import COLUMNS, Fix, TrackScore
from ..evaluation.truth import in_map_frame
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import planar
from ..localization.estimate import Estimate, Prior
from ..localization.localizer import Localizer
from ..maps.map import Map
from ..node_options import BUILTIN, NO_ODOMETRY
from ..sources.motions import Motions
from ..sources.poses.pose_files import write_tum
from ..sources.recordings import open_scans
from ..support.files import atomic_write
from ..support.progress import progress, say
from .arguments import hints_of, settings_of
from .inputs import protect_inputs, region_of

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings, lidar_map = settings_of(arguments), Map(arguments.map)
    if not arguments.truth and (arguments.plot or arguments.align_truth):
        raise HetprError("--plot and --align-truth are about true poses; add --truth")
    if not settings.verify:
        raise HetprError("tracking needs verified poses; leave out --no-verify")
    scans = open_scans(arguments.source, arguments.topic, **hints_of(arguments))
    beside = arguments.csv and arguments.csv.with_suffix(".png")
    plot = arguments.truth and (arguments.plot or (beside if beside != arguments.csv else None))
    protect_inputs(arguments, [arguments.csv, arguments.tum, plot or None], scans)
    motions = Motions(scans, settings)
    truth = motions.poses(arguments.truth) if arguments.truth else None
    odometry = _supplied(motions, arguments.odometry)
    scans.hints.refuse_unused()

    localizer = Localizer(lidar_map, settings)
    if region := region_of(arguments):
        localizer.recognizer.searcher.places_in(region)
        localizer.add_prior(region)
    if arguments.start:
        *position, yaw = arguments.start
        localizer.add_prior(Prior(planar(np.radians(yaw), *position), yaw_only=True))
    with atomic_write(arguments.csv, text=True) if arguments.csv else nullcontext() as file:
        fixes = list(announced(localizer.replay(progress(scans, "scans", len(scans)), odometry)))
        if file:
            csv.writer(file, lineterminator="\n").writerows([COLUMNS, *(fix.row() for fix in fixes)])
    found = {fix.stamp_ns: fix.pose for fix in fixes if fix.pose is not None}
    print(f"localised at {len(found)} of {len(fixes)} scans")
    if arguments.tum and found:
        write_tum(arguments.tum, Trajectory.from_matrices(list(found), list(found.values())))
    elif arguments.tum:
        raise HetprError(
            f"there is no pose to write to {arguments.tum}; check the map, and the reasons above"
        )
    if truth:
        score = TrackScore(
            lidar_map, fixes, in_map_frame(truth, found, arguments.align_truth), arguments.radius
        )
        print(table_of(score.figures()))
        if plot:
            from ..evaluation.plots import write_track_plot

            write_track_plot(plot, score)
            print(f"wrote {plot}")


def announced(estimates: Iterable[Estimate]) -> Iterator[Fix]:
    """Yield each estimate's fix, and print a line whenever the status changes."""
    status = ""
    for estimate in estimates:
        if estimate.status != status or estimate.relocalised:
            status, pose = estimate.status, estimate.pose
            where = "" if pose is None else "localised at x {:.2f}  y {:.2f}  z {:.2f}".format(*pose[:3, 3])
            say(f"{estimate.stamp_ns / 1e9:.3f}  {where or estimate.reason}")
        yield Fix.of(estimate)


def _supplied(motions: Motions, source: str | None) -> Trajectory | None:
    """Return the robot's own odometry. Without it, the localiser follows the scans as they come."""
    if source in (BUILTIN, NO_ODOMETRY):
        return None
    poses = motions.odometry(source) if source else motions.in_tf("odom")
    if source and poses and not motions.spanned_by(poses):
        log.warning(
            "%s does not cover all the scans; the built-in odometry stands in for the rest", poses.name
        )
    return poses
