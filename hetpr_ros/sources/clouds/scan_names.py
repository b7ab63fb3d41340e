"""Where the scan files of a folder are, and what their names say about their order and time."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from ...errors import HetprError
from ..bags.bag_files import storage_files
from ..poses.stamps import to_nanoseconds
from .cloud_files import cloud_files

log = logging.getLogger(__name__)

# As SC-LIO-SAM and its relatives, KITTI and MulRan name them.
SCAN_FOLDERS = ("Scans", "scans", "pcd", "velodyne", "sensor_data/Ouster", "Ouster")
_NUMBERED = re.compile(r"(.*?)(\d{9,10}_\d{1,9}|\d+\.\d+|\d+)(\D*)", re.ASCII)
_MOST_FRAMES = 10**8  # a larger whole number is a stamp


@dataclass(frozen=True)
class ScanFile:
    path: Path
    number: int  # in its name; -1 if that is a stamp
    stamp_ns: int | None


def scan_folder(path: Path) -> Path | None:
    """Return the folder of scans that a dataset or a SLAM system keeps under `path`."""
    folders = [path / name for name in SCAN_FOLDERS] if path.is_dir() and not storage_files(path) else []
    return next((folder for folder in folders if folder.is_dir() and cloud_files(folder)), None)


def homes_of(folder: Path) -> list[Path]:
    """Return where the poses, times and calibration of a folder of scans may lie."""
    folder = folder.absolute()
    depth = max((name.count("/") + 1 for name in SCAN_FOLDERS if folder.match(name)), default=0)
    return [folder, *list(folder.parents)[:depth]]


def numbered_files(folder: Path) -> list[ScanFile]:
    """Return the largest family of files whose names differ only in a number, in the order of that."""
    files, families = cloud_files(folder), defaultdict(list)
    for file in files:
        if name := _NUMBERED.fullmatch(file.stem):
            seconds, split, nanoseconds = name[2].partition("_")
            number = f"{seconds}.{nanoseconds.zfill(9)}" if split else name[2]
            families[name[1], name[3], file.suffix.lower()].append((number, file))
    family, *others = sorted(families.values(), key=len, reverse=True) or [[]]
    if not family or any(len(other) > 1 or len(family) == 1 for other in others):
        raise HetprError(
            f"the clouds in {folder} are not one numbered series; name scans by their number or stamp, "
            "such as 000012.pcd, or build from pieces of a map with `--clouds tiles`"
        )
    if strays := sorted(set(files) - {file for _, file in family}):
        log.warning(
            "%s is not one of the numbered scans, and is left out", ", ".join(f.name for f in strays[:5])
        )
    numbers, paths = zip(*sorted(family, key=lambda pair: Decimal(pair[0])), strict=True)
    if len(set(map(Decimal, numbers))) < len(numbers):
        raise HetprError(f"two scans in {folder} have the same number; remove or rename one")
    if all(number.isdecimal() and int(number) < _MOST_FRAMES for number in numbers):
        return [ScanFile(path, int(number), None) for number, path in zip(numbers, paths, strict=True)]
    return [
        ScanFile(path, -1, stamp) for path, stamp in zip(paths, to_nanoseconds(numbers, folder), strict=True)
    ]
