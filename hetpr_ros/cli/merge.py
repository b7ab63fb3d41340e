"""`hetpr merge`."""

from argparse import Namespace

from ..mapping.merge import merge_maps
from .info_map import written


def run(arguments: Namespace) -> None:
    maps, how = (
        (arguments.first, arguments.second, arguments.output),
        {"overwrite": arguments.overwrite, "keep_failed": arguments.keep_failed},
    )
    print(written(merge_maps(*maps, arguments.aligned, **how)))
