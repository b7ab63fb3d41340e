"""`hetpr import-weights`."""

from argparse import Namespace

from ..errors import HetprError
from ..methods.logg3d.network.importer import import_checkpoint


def run(arguments: Namespace) -> None:
    if arguments.output.exists():
        raise HetprError(f"{arguments.output} exists already; remove it or choose another name")
    import_checkpoint(arguments.checkpoint, arguments.intensity_limit).save(arguments.output)
    print(f"wrote {arguments.output}")
