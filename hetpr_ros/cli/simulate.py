"""`hetpr simulate`."""

from argparse import Namespace

from ..errors import HetprError
from ..simulation.drive import Drive
from ..simulation.helipr import write_helipr
from ..simulation.recording import write_drive
from ..simulation.sensors import SENSORS
from ..simulation.worlds import WORLDS
from ..sources.helipr import SENSORS as HELIPR_SENSORS

LIMITS = {"length": (10, 200_000), "speed": (0.1, 50), "drive": (0, 1000)}


def run(arguments: Namespace) -> None:
    for name, known in (("sensor", SENSORS), ("world", WORLDS)):
        if getattr(arguments, name) not in known:
            raise HetprError(
                f"--{name} is {getattr(arguments, name)!r}; it must be one of {', '.join(known)}"
            )
    for name, (low, high) in LIMITS.items():
        if not low <= getattr(arguments, name) <= high:
            raise HetprError(f"--{name} is {getattr(arguments, name):g}; it must be from {low} to {high}")
    if arguments.helipr and arguments.sensor.capitalize() not in HELIPR_SENSORS:
        raise HetprError(f"HeLiPR has no {arguments.sensor}; leave out --helipr to write a bag")
    world = WORLDS[arguments.world](arguments.length, arguments.seed)
    drive = Drive(
        world,
        arguments.sensor,
        arguments.drive,
        arguments.reverse,
        arguments.speed,
        arguments.traffic,
        arguments.follower,
    )
    if arguments.helipr:
        write_helipr(arguments.output, drive)
    else:
        write_drive(arguments.output, drive, custom_msg=not arguments.point_cloud2)
    print(f"wrote {arguments.output}: {len(drive)} simulated {arguments.sensor} frames")
