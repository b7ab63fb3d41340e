"""`hetpr locate`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from ..errors import HetprError
from ..evaluation.answers import describe, write_csv
from ..maps.map import Map
from ..node_options import NO_ODOMETRY
from ..recognizer import Recognition, Recognizer
from ..scans.scan import Scan
from ..sources.clouds.cloud_files import cloud_files, is_bare, read_scan
from ..sources.hints import Hints
from ..sources.motions import Motions
from ..sources.recordings import Scans, open_scans
from ..support.progress import say
from .arguments import hints_of, settings_of
from .inputs import protect_inputs, region_of


def run(arguments: Namespace) -> None:
    settings, region, lidar_map = settings_of(arguments), region_of(arguments), Map(arguments.map)
    scans: Scans | list[Scan]
    if not arguments.source.is_dir() and cloud_files(arguments.source):
        protect_inputs(arguments, [arguments.csv], None)
        scans, odometry = [_one_scan(arguments, settings.max_range)], None
    else:
        scans = recording = open_scans(arguments.source, arguments.topic, **hints_of(arguments))
        protect_inputs(arguments, [arguments.csv], recording)
        odometry = Motions(recording, settings).odometry(arguments.odometry)
        recording.hints.refuse_unused()

    accepted: Counter[bool] = Counter()

    def announced() -> Iterator[Recognition]:
        recognizer = Recognizer(lidar_map, settings)
        with recognizer.in_processes() if len(scans) > 1 else nullcontext():
            for answer in recognizer.replay(scans, odometry, arguments.spacing, region):
                say(describe(answer))
                accepted[answer.accepted] += 1
                yield answer

    if arguments.csv:
        write_csv(arguments.csv, announced())
    else:
        for _ in announced():
            pass
    print(f"accepted {accepted[True]} of {accepted.total()} queries")


def _one_scan(arguments: Namespace, max_range: float) -> Scan:
    if arguments.odometry not in (None, NO_ODOMETRY):
        raise HetprError("one cloud has no motion; leave out --odometry, or give a folder of scans")
    if arguments.topic:
        raise HetprError("one cloud has no topics; leave out --topic, or give a bag")
    hints = Hints(**hints_of(arguments))
    scan = read_scan(arguments.source, hints.use("layout") if is_bare(arguments.source) else None)
    hints.refuse_unused()
    points = scan.points()
    if len(points) and np.linalg.norm(points[:, :3], axis=1).min() > max_range:
        raise HetprError(
            f"{arguments.source} has no point within {max_range:g} m of its origin; "
            "give a scan in the sensor's own frame"
        )
    return scan
