"""Where the scan files of a folder are, and what their names say about their order and time."""

import logging
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import pstdev

from ...errors import HetprError
from ..bags.bag_files import storage_files
from ..poses.stamps import to_nanoseconds
from .cloud_files import cloud_files

log = logging.getLogger(__name__)

# As SC-LIO-SAM, other keyframe savers, KITTI and MulRan name them.
SCAN_FOLDERS = (
    *("Scans", "scans", "pcd", "clouds", "key_frames", "keyframes"),
    *("velodyne", "velodyne_points/data", "data", "sensor_data/Ouster", "Ouster"),
)
_NUMBERED = re.compile(r"(.*?)(?:(\d{9,10})([^\d.]+)(\d{1,9})|(\d+)(?:(\.)(\d+))?)(\D*)", re.ASCII)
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
    names = {file: name for file in files if (name := _NUMBERED.fullmatch(file.stem))}
    prefixes = Counter(name[1] for name in names.values())
    for file, name in names.items():
        whole, mark, fraction = (name[group] or name[group + 3] or "" for group in (2, 3, 4))
        counted = int(whole) >= _MOST_FRAMES and prefixes[name[1]] == 1  # a counter comes before the stamp
        prefix = re.sub(r"\d+", "#", name[1]) if counted else name[1]
        families[prefix, name[8], file.suffix.lower()].append((whole, mark, fraction, file))
    family, *others = sorted(families.values(), key=len, reverse=True) or [[]]
    if not family or any(len(other) > 1 or len(family) == 1 for other in others):
        raise HetprError(
            f"the clouds in {folder} are not one numbered series; name scans by their number or stamp, "
            "such as 000012.pcd, or build from pieces of a map with `--clouds tiles`"
        )
    if strays := sorted(set(files) - {file for *_, file in family}):
        log.warning(
            "%s is not one of the numbered scans, and is left out", ", ".join(f.name for f in strays[:5])
        )
    named = zip(
        _numbers([parts[:3] for parts in family], folder), (parts[3] for parts in family), strict=True
    )
    numbers, paths = zip(*sorted(named, key=lambda pair: Decimal(pair[0])), strict=True)
    if len(set(map(Decimal, numbers))) < len(numbers):
        raise HetprError(f"two scans in {folder} have the same number; remove or rename one")
    if all(number.isdecimal() and int(number) < _MOST_FRAMES for number in numbers):
        return [ScanFile(path, int(number), None) for number, path in zip(numbers, paths, strict=True)]
    return [
        ScanFile(path, -1, stamp) for path, stamp in zip(paths, to_nanoseconds(numbers, folder), strict=True)
    ]


def _numbers(names: list[tuple[str, str, str]], folder: Path) -> list[str]:
    """Join each name's whole number and fraction. `5.25` may be 25 nanoseconds, printed without zeros."""
    fractions, pointed = [fraction for *_, fraction in names], names[0][1] in ("", ".")
    if (
        not pointed
        and len({whole for whole, *_ in names}) == 1
        and 0 < max(map(int, fractions)) < 10 * len(names)
    ):
        return fractions  # a counter after the stamp of the whole recording
    longest = max(map(len, fractions))
    decimal, padded = (
        [f"{whole}.{fraction.zfill(digits)}" if fraction else whole for whole, _, fraction in names]
        for digits in (0, -(-longest // 3) * 3)
    )
    zeros = any(len(fraction) > 1 and fraction[0] == "0" for fraction in fractions)
    even = len(set(map(len, fractions))) == 1 and (pointed or longest != 8)
    if zeros or even or longest not in (3, 6, 8, 9):
        return decimal
    as_decimal, as_padded = _unevenness(decimal), _unevenness(padded)
    if 2 * as_decimal < as_padded or list(map(Decimal, decimal)) == list(map(Decimal, padded)):
        return decimal
    if 2 * as_padded < as_decimal or longest > 6 or not pointed:
        return padded
    raise HetprError(
        f"the stamps in the names of the scans in {folder} have fractions of unlike length, which may lack "
        "zeros in front or behind; pad them all to the same number of digits"
    )


def _unevenness(numbers: list[str]) -> Decimal:
    return pstdev(after - before for before, after in pairwise(sorted(map(Decimal, numbers))))
