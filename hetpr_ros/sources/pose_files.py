"""TUM trajectory files: one `seconds x y z qx qy qz qw` per line. HeLiPR's have nanoseconds."""

import re
from decimal import Decimal
from pathlib import Path

from ..clouds.trajectory import Trajectory
from ..errors import HetprError
from ..files import atomic_write

COLUMNS = "seconds x y z qx qy qz qw"
_LATEST_SECONDS = 2**33  # stamps must fit 64 bits as nanoseconds
_EARLIEST_NANOSECONDS = 9 * 10**17  # 1998; as microseconds this would be far in the future


def read_tum(path: Path) -> Trajectory:
    """Read a trajectory, keeping every digit of its stamps."""
    stamps, rows = [], []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        cells = re.findall(r"[^\s,;\"]+", line.partition("#")[0])
        if not cells:
            continue
        try:
            seconds = Decimal(cells[0])
            seconds /= 10**9 if seconds > _EARLIEST_NANOSECONDS else 1
            if len(cells) != 8 or not 0 <= seconds < _LATEST_SECONDS:
                raise ValueError
            rows.append([float(cell) for cell in cells[1:]])
        except (ValueError, ArithmeticError):
            raise HetprError(
                f"{path}, line {number}: {line[:80]!r} is not `{COLUMNS}`; save a TUM file as UTF-8, "
                "with decimal points, and with # before any heading"
            ) from None
        stamps.append(round(seconds * 10**9))
    if len(set(stamps)) < 0.9 * len(stamps):
        raise HetprError(
            f"{path} repeats its stamps, as if they had been rounded; save them with all their digits"
        )
    return Trajectory(stamps, rows, str(path))


def write_tum(path: Path, trajectory: Trajectory, nanoseconds: bool = False) -> None:
    with atomic_write(path, text=True) as file:
        for stamp, row in zip(trajectory.stamps_ns.tolist(), trajectory.rows.tolist(), strict=True):
            print(stamp if nanoseconds else f"{stamp // 10**9}.{stamp % 10**9:09d}", *row, file=file)
