"""What a user can say about files that do not say it themselves. Each hint is also a flag.

This module imports nothing heavy, so that `hetpr --help` stays quick.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import HetprError

ANY_FRAME = "FRAME"  # among the choices, it stands for any frame of a bag's TF


def _hint(help: str, *choices: str) -> Any:
    return field(default=None, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class Hints:
    layout: str | None = _hint(
        "the records of .bin files", "kitti", "ouster", "velodyne", "avia", "aeva", "nuscenes"
    )
    clouds: str | None = _hint("whether files are in the sensor's frame or the map's", "scans", "tiles")
    times: str | None = _hint("a stamp per line, for scans or poses that have none")
    pair_by: str | None = _hint("which scan belongs to which line, if the counts differ", "order", "number")
    pose_frame: str | None = _hint(
        "whose poses they are, if they do not say", "lidar", "camera", "mulran", ANY_FRAME
    )
    calibration: str | None = _hint("KITTI's calib.txt, for the poses of its camera")
    quaternion: str | None = _hint("the order in pose files whose columns are not named", "xyzw", "wxyz")

    def __post_init__(self) -> None:
        self._used: set[str]
        object.__setattr__(self, "_used", set())
        for hint in fields(self):
            value, choices = getattr(self, hint.name), hint.metadata["choices"]
            if choices and ANY_FRAME not in choices and value not in (None, *choices):
                raise HetprError(f"{hint.name} is {value!r}; it must be one of {', '.join(choices)}")

    def use(self, name: str) -> Any:
        """Return a hint, to a reader that it decides something for."""
        self._used.add(name)
        return getattr(self, name)

    def refuse_unused(self) -> None:
        """Once all inputs are open, refuse a flag that none of them had a use for."""
        for hint in fields(self):
            if getattr(self, hint.name) and hint.name not in self._used:
                flag = "--" + hint.name.replace("_", "-")
                raise HetprError(
                    f"{flag} ({hint.metadata['help']}) applies to none of the inputs; leave it out"
                )


NO_HINTS = Hints()
