"""`hetpr locate`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator

from ..clouds.scan import Scan
from ..errors import HetprError
from ..evaluation.answers import describe, write_csv
from ..maps.place_map import Map
from ..progress import say
from ..recognizer import Recognition, Recognizer
from ..sources.cloud_files import cloud_files, read_scan
from ..sources.recordings import open_scans
from .arguments import settings_of
from .inputs import odometry_for, protect_inputs, region_of


def run(arguments: Namespace) -> None:
    settings, region, site = settings_of(arguments), region_of(arguments), Map(arguments.map)
    protect_inputs(arguments, [arguments.csv])
    scans: Iterable[Scan]
    if cloud_files(arguments.source):
        if arguments.source.is_dir() or arguments.odometry:
            raise HetprError("clouds in files are located one at a time; give one file, and no --odometry")
        scans, odometry = [read_scan(arguments.source, settings.max_range)], None
    else:
        scans = recording = open_scans(arguments.source, arguments.topic)
        odometry = odometry_for(recording, arguments.odometry)

    accepted: Counter[bool] = Counter()

    def announced() -> Iterator[Recognition]:
        for answer in Recognizer(site, settings).replay(scans, odometry, arguments.spacing, region):
            say(describe(answer))
            accepted[answer.accepted] += 1
            yield answer

    if arguments.csv:
        write_csv(arguments.csv, announced())
    else:
        for _ in announced():
            pass
    print(f"accepted {accepted[True]} of {accepted.total()} queries")
