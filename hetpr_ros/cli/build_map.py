"""`hetpr build-map`."""

from argparse import Namespace

from ..errors import HetprError
from ..mapping.from_cloud import build_map_from_cloud
from ..mapping.from_drive import build_map
from ..mapping.merge import extend_map
from ..mapping.writing import check_replaceable
from ..maps.map import Map
from ..sources.hints import Hints
from ..sources.map_sources import CloudSource, open_source
from .arguments import hints_of, settings_of
from .info_map import written


def run(arguments: Namespace) -> None:
    output, spacing = arguments.output, arguments.spacing
    if arguments.aligned and not arguments.append:
        raise HetprError("--aligned is about a drive that is added to a map; add --append")
    if arguments.overwrite and arguments.append:
        raise HetprError("--append keeps the map's drives and --overwrite drops them; give one of the two")
    if arguments.poses and arguments.odometry:
        raise HetprError("--poses are used as they are and --odometry is corrected; give one of the two")
    if not arguments.append:
        check_replaceable(output, overwrite=arguments.overwrite)
    settings = settings_of(arguments, Map(output).settings if arguments.append else None)
    hints = Hints(**hints_of(arguments))
    source = open_source(
        arguments.source, arguments.topic, arguments.poses, hints, settings, odometry=arguments.odometry
    )
    if isinstance(source, CloudSource):
        if arguments.append:
            raise HetprError(
                f"{arguments.source} is a cloud in a map's frame, and only drives can be added to a map; "
                "if its clouds are scans, give `--clouds scans`"
            )
        lidar_map = build_map_from_cloud(
            source.clouds, output, settings, source.poses, spacing, overwrite=arguments.overwrite
        )
    else:
        how = {"drifting": source.drifting, "keep_failed": arguments.keep_failed}
        if arguments.append:
            lidar_map = extend_map(
                output, source.scans, source.poses, settings, spacing, arguments.aligned, **how
            )
        else:
            lidar_map = build_map(
                source.scans, source.poses, output, settings, spacing, overwrite=arguments.overwrite, **how
            )
    print(written(lidar_map, f" along {source.poses.name}" if source.poses else ""))
