"""A folder with a file for each scan."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ...errors import HetprError
from ...geometry.trajectory import Trajectory
from ...scans.point_times import TIME_FIELDS
from ...scans.scan import Scan, is_livox
from ...support.kernels import Array
from ..hints import Hints
from ..poses.pose_files import TIMES, made_up_stamps, read_pose_rows, trajectory_of
from ..poses.pose_frames import MULRAN_POSES, SLAM_POSES
from ..poses.stamps import paired, read_times
from ..scans import GROUND_TRUTH, Clock, Scans
from .bin_files import find_layout, read_records
from .cloud_files import TABLES, is_bare, read_scan
from .scan_names import ScanFile, homes_of, numbered_files
from .tiles import LIO_SAM_POSES, centre_of, follow_the_poses, sampled, wander

POSE_FILES = (
    *(SLAM_POSES[0], MULRAN_POSES, "poses.txt", "poses_tum.txt", "poses_kitti.txt", "poses.csv"),
    *("trajectory/optimized.txt", LIO_SAM_POSES),
)
POSE_SUFFIXES = (".tum", ".g2o")  # of a file that holds the poses whatever its name, if it is the only one
_POSE_WORDS = r"pose|traj|path|odom|truth|gt|kitti|tum|g2o"


class FolderScans(Scans):
    """Scans in the order of the numbers in their names.

    Their stamps come from a times file, from their names, or from the first pose file that is read.
    Failing all three, they are made up, and the points' own times are then of no use.
    """

    def __init__(self, folder: Path, hints: Hints) -> None:
        self.topic, self._folder, self.hints = folder.absolute().name, folder, hints
        self._homes, self._files = homes_of(folder), numbered_files(folder)
        self._paths = [file.path for file in self._files]
        self._record = find_layout(self._paths, hints.use("layout")) if is_bare(self._paths[0]) else None
        self._may_adopt = True
        self._said_to_be_scans = hints.clouds == "scans" and hints.use("clouds")
        times = Path(hints.use("times")) if hints.times else None if self.stamped else self._beside(*TIMES)
        if times:
            stamps = read_times(times)
            lines = self._keep_paired(len(stamps), f"stamps in {times}")
            self._stamp([stamps[line] for line in lines])
            self._paths.append(times)

    @property
    def stamped(self) -> bool:
        return self._files[0].stamp_ns is not None

    @property
    def default_poses(self) -> Path | None:
        """The pose file that comes with the scans. KITTI keeps that of sequences/00 as poses/00.txt."""
        sequence = self._homes[-1]
        kitti = sequence.parent.parent / "poses" / f"{sequence.name}.txt"
        others = [
            file for home in self._homes for suffix in POSE_SUFFIXES for file in home.glob(f"*{suffix}")
        ]
        return self._beside(*POSE_FILES) or (
            kitti if kitti.is_file() else others[0] if len(others) == 1 else None
        )

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Scan]:
        for file, stamp_ns in zip(self._files, self._stamps(), strict=True):
            records = self._records(file)
            names = records.dtype.names
            if file.stamp_ns is None:
                records = records[[name for name in names if name not in TIME_FIELDS]]
            yield Scan(stamp_ns, records, self.frame_id, is_livox(names))

    def recorded_poses(self, source: str | None) -> tuple[Trajectory, Clock]:
        """Return the poses of a file, or of the one that comes with the scans."""
        file = self._pose_file(source)
        stamps, rows = read_pose_rows(file, self.hints, self._homes)
        counting = stamps in [made_up_stamps(range(first, first + len(self))) for first in (0, 1)]
        if stamps is None or counting or not self.stamped:
            lines = self._keep_paired(len(rows), f"poses in {file}")
            if stamps and not counting and self._may_adopt:
                self._stamp([stamps[line] for line in lines])
            stamps, rows = self._stamps(), rows[lines]
            if len(set(stamps)) < len(stamps):
                raise HetprError(f"{file} gives two scans the same stamp; save it with all its digits")
        self._may_adopt = False  # poses have been handed out on the stamps as they are
        poses = trajectory_of(stamps, rows, file)
        if self._record is None and not self._said_to_be_scans and follow_the_poses(self._centres, poses):
            raise HetprError(
                f"the clouds in {self._folder} move along with the poses, so they are in the map's frame; "
                "build from them with `--clouds tiles`, or insist with `--clouds scans`"
            )
        return poses, Clock()

    def check_unposed(self, longest_step: Callable[[], float]) -> None:
        """Before scans are mapped without poses, refuse what may be a pose file or pieces of one map."""
        problem = f"no pose file of a known name comes with the scans in {self._folder}"
        tables = [
            file for home in self._homes for end in (*TABLES, *POSE_SUFFIXES) for file in home.glob(f"*{end}")
        ]
        if unknown := [file for file in tables if re.search(_POSE_WORDS, file.name, re.IGNORECASE)]:
            raise HetprError(
                f"{problem}; give `--poses {unknown[0]}`, or `--odometry builtin` if it holds none"
            )
        if (
            self._record is None
            and not self._said_to_be_scans
            and wander(self._centres.values(), longest_step)
        ):
            raise HetprError(
                f"{problem}, and they lie apart though they show no motion; give --poses, "
                "`--odometry builtin`, or `--clouds tiles` if they are pieces of one map"
            )

    def files(self, *poses: str) -> list[Path]:
        calibration = self.hints.calibration or self._beside("calib.txt")
        return [*self._paths, *map(self._pose_file, poses), *([Path(calibration)] if calibration else [])]

    @cached_property
    def _centres(self) -> dict[int, Array | None]:
        chosen = sampled(list(zip(self._stamps(), self._files, strict=True)))
        return {stamp: centre_of(read_scan(file.path).valid_points()) for stamp, file in chosen}

    def _records(self, file: ScanFile) -> Array:
        return read_scan(file.path).records if self._record is None else read_records(file.path, self._record)

    def _stamps(self) -> list[int]:
        return [f.number * 10**9 if f.stamp_ns is None else f.stamp_ns for f in self._files]

    def _stamp(self, stamps_ns: list[int]) -> None:
        self._files = [replace(f, stamp_ns=stamp) for f, stamp in zip(self._files, stamps_ns, strict=True)]

    def _keep_paired(self, count: int, what: str) -> list[int]:
        """Keep the scans that have one of `count` lines, and return their lines."""
        counted = f"there are {len(self)} scans in {self._folder} and {count} {what}"
        pairs = paired([file.number for file in self._files], count, self.hints, counted)
        self._files = [self._files[position] for position in pairs]
        return list(pairs.values())

    def _beside(self, *names: str) -> Path | None:
        return next((home / name for home in self._homes for name in names if (home / name).is_file()), None)

    def _pose_file(self, source: str | None) -> Path:
        if source is not None and source.lstrip("/") != GROUND_TRUTH:
            return Path(source)
        if self.default_poses is None:
            raise HetprError(
                f"no pose file comes with the scans in {self._folder}; "
                f"give one with --poses, or `--poses builtin` for the built-in odometry"
            )
        return self.default_poses
