"""What a user can say about files that do not say it themselves. Each hint is also a flag.

This module imports nothing heavy, so that `hetpr --help` stays quick.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import HetprError


def _hint(help: str, *choices: str) -> Any:
    return field(default=None, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class Hints:
    layout: str | None = _hint("the records of .bin files", "kitti", "ouster", "velodyne", "avia", "aeva")
    clouds: str | None = _hint("whether files are in the sensor's frame or the map's", "scans", "tiles")
    times: str | None = _hint("a stamp per line, for scans or poses that have none")
    pair_by: str | None = _hint("which scan belongs to which line, if the counts differ", "order", "number")
    pose_frame: str | None = _hint("whose poses a file of matrices holds", "lidar", "camera", "mulran")
    calibration: str | None = _hint("KITTI's calib.txt, for the poses of its camera")
    quaternion: str | None = _hint("the order in pose files whose columns are not named", "xyzw", "wxyz")

    def __post_init__(self) -> None:
        for hint in fields(self):
            value, choices = getattr(self, hint.name), hint.metadata["choices"]
            if choices and value not in (None, *choices):
                raise HetprError(f"{hint.name} is {value!r}; it must be one of {', '.join(choices)}")


NO_HINTS = Hints()
