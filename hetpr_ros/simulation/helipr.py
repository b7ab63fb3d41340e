"""A drive in the folder layout of the HeLiPR dataset."""

from pathlib import Path

import numpy as np

from ..sources.clouds.bin_files import record_layout
from ..sources.helipr import scan_folder, truth_file
from ..sources.poses.pose_files import write_tum
from ..support.files import new_folder
from ..support.progress import progress
from .drive import Drive


def write_helipr(sequence: Path, drive: Drive) -> None:
    """Add one sensor's scans and true poses to a sequence."""
    sensor = drive.sensor.name.capitalize()
    with new_folder(scan_folder(sequence, sensor)) as folder:
        folder.mkdir()
        for scan in progress(drive, f"simulating {drive.sensor.name}", len(drive)):
            records = np.empty(len(scan.records), record_layout(sensor, scan.stamp_ns))
            for name in records.dtype.names:
                records[name] = scan.records[name]
            records.tofile(folder / f"{scan.stamp_ns}.bin")
        write_tum(truth_file(sequence, sensor), drive.truth, nanoseconds=True)
