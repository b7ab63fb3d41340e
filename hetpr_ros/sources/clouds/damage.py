"""What every reader of cloud files says of one that it cannot read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import HetprError

MOST_POINTS = 500_000_000  # in one file
HEADER_BYTES = 1 << 16  # within which a header of text must end
PIECE = 1_000_000  # points that are read at a time, where the format allows


class DamageError(Exception):
    """Says in our own words what is wrong with a file."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of empty or short files, which are counted here
            yield
    except (HetprError, ImportError, MemoryError, PermissionError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic of the LAZ decoder is no Exception
        cause = error if isinstance(error, DamageError) else f"it is damaged, or no {path.suffix} file"
        raise HetprError(f"cannot read {path} as a cloud: {cause}; copy or export it again") from error


def check_count(path: Path, declared: int, held: int) -> None:
    if declared > MOST_POINTS:
        raise HetprError(
            f"{path} declares {declared:,} points, and the limit is {MOST_POINTS:,} in one file; "
            "copy it again if it is damaged, or else cut it into a folder of tiles"
        )
    if held < declared:
        raise DamageError(f"it holds at most {held} of the {declared} points that it declares")
