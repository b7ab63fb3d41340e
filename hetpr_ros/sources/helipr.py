"""A sequence of the HeLiPR dataset: LiDAR/<Sensor>/<nanoseconds>.bin, and poses in LiDAR_GT."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..scans.scan import Scan
from .clouds.bin_files import read_records, record_layout
from .hints import NO_HINTS, Hints
from .poses.pose_files import read_poses
from .scans import GROUND_TRUTH, Clock, Scans

SENSORS = ("Ouster", "Velodyne", "Avia", "Aeva")


def scan_folder(sequence: Path, sensor: str) -> Path:
    return sequence / "LiDAR" / sensor


def truth_file(sequence: Path, sensor: str) -> Path:
    """Return the poses in the frame that all sequences of one site share."""
    return sequence / "LiDAR_GT" / f"global_{sensor}_gt.txt"


def sensor_folders(path: Path) -> list[Path]:
    """Return the scan folders of a sequence, the path if it is such a folder itself, or nothing."""
    path = path.absolute()
    folders = [path] if path.name in SENSORS else [scan_folder(path, sensor) for sensor in SENSORS]
    return [folder for folder in folders if folder.parent.name == "LiDAR" and folder.is_dir()]


class HeliprScans(Scans):
    """One sensor's scans. A file is read only when its points are asked for."""

    def __init__(self, path: Path, sensor: str | None = None, hints: Hints = NO_HINTS) -> None:
        folders = sensor_folders(path)
        chosen = [folder for folder in folders if sensor is None or folder.name.lower() == sensor.lower()]
        if len(chosen) != 1:
            problem = f"has no scans of {sensor}" if sensor else "has several LiDARs"
            raise HetprError(
                f"{path} {problem}; choose from {', '.join(f.name for f in folders)} with --topic"
            )
        self._folder, self.topic = chosen[0], chosen[0].name
        self.hints = hints
        named = {int(file.stem): file for file in self._folder.glob("*.bin") if file.stem.isdecimal()}
        self._files = dict(sorted(named.items()))
        if not self._files:
            raise HetprError(
                f"{self._folder} holds no <nanoseconds>.bin files; unpack the sensor's archive there"
            )
        for stamp_ns, file in self._files.items():
            if file.stat().st_size % (size := record_layout(self.topic, stamp_ns).itemsize):
                raise HetprError(f"{file} is not made of {size}-byte {self.topic} records; copy it again")

    @property
    def frame_id(self) -> str:
        return self.topic.lower()

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Scan]:
        for stamp_ns, file in self._files.items():
            records = read_records(file, record_layout(self.topic, stamp_ns))
            yield Scan(stamp_ns, records, self.frame_id, livox=self.topic == "Avia")

    def recorded_poses(self, source: str | None) -> tuple[Trajectory, Clock]:
        """Return the poses of a file, or by default the ground truth."""
        file = self._pose_file(source)
        if not file.is_file():
            raise HetprError(
                f"there is no pose file {file}; give one, or {GROUND_TRUTH} with LiDAR_GT in place"
            )
        return read_poses(file, self.hints, lambda: list(self._files)), Clock()

    def files(self, *poses: str) -> list[Path]:
        return [*self._files.values(), *map(self._pose_file, poses)]

    def _pose_file(self, source: str | None) -> Path:
        if source is None or source.lstrip("/") == GROUND_TRUTH:
            return truth_file(self._folder.parent.parent, self.topic)
        return Path(source)
