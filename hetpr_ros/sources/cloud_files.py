"""PCD and PLY files, and folders of them."""

import re
from pathlib import Path

import numpy as np

from ..clouds.records import INTENSITY_FIELDS
from ..clouds.scan import Scan
from ..errors import HetprError, one_line
from ..kernels import Array

SUFFIXES = (".pcd", ".ply")
FURTHEST = 1e8  # metres; beyond any coordinate system on Earth, so a point out there is garbage


def cloud_files(path: Path) -> list[Path]:
    """Return the file itself if it is a cloud, the clouds in a folder, or nothing."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    if path.is_dir() and any(file.suffix in (".mcap", ".db3", ".zstd") for file in paths):
        return []  # a bag, whatever else was saved beside it
    return [file for file in paths if file.suffix.lower() in SUFFIXES and not file.name.startswith("._")]


def read_cloud(path: str | Path) -> Array:
    """Return a file's valid points as float64 rows of x, y, z and intensity."""
    path = Path(path)
    if not path.is_file():
        raise HetprError(f"{path} is not a file; give the path of a PCD or PLY file")
    try:
        columns = _ply(path) if path.suffix.lower() == ".ply" else _pcd(path)
    except ImportError:
        raise
    except Exception as error:  # neither reader has an exception of its own
        raise HetprError(
            f"cannot read {path} as a cloud ({one_line(error)}); copy or export it again"
        ) from error
    if not {"x", "y", "z"} <= set(columns):
        raise HetprError(f"{path} has no x, y and z fields, only: {', '.join(columns)}; export it with them")
    points = np.zeros((len(columns["x"]), 4))
    intensity = next((columns[name] for name in INTENSITY_FIELDS if name in columns), 0)
    with np.errstate(invalid="ignore"):
        for column, values in enumerate([columns["x"], columns["y"], columns["z"], intensity]):
            points[:, column] = values
    size = np.abs(points[:, 0]) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    valid = (size > 0) & (size < FURTHEST)
    return points if valid.all() else points[valid]


def read_scan(path: Path, max_range: float) -> Scan:
    """Return a cloud file as one scan, which must be in its sensor's frame."""
    points = read_cloud(path)
    if len(points) and np.linalg.norm(points[:, :3], axis=1).min() > max_range:
        raise HetprError(
            f"{path} has no point within {max_range:g} m of its origin; give a scan in the sensor's own frame"
        )
    return Scan.from_array(points)


def _pcd(path: Path) -> dict[str, Array]:
    from pypcd4 import PointCloud

    with path.open("rb") as file:
        # pypcd4 refuses versions before 0.7, which differ only by having no VIEWPOINT.
        version = re.search(rb"^VERSION.*\n", file.read(1024), re.MULTILINE)
        file.seek(version.end() if version else 0)
        cloud = PointCloud.from_fileobj(file)
    records = np.atleast_1d(cloud.pc_data)
    if len(records) != cloud.metadata.points:
        raise ValueError(f"it holds {len(records)} of the {cloud.metadata.points} points that it declares")
    return {name: records[name] for name in records.dtype.names or ()}


def _ply(path: Path) -> dict[str, Array]:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        vertex = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    columns = {name: np.ravel(vertex["data"][name]) for name in vertex["properties"]}
    if any(len(values) != vertex["length"] for values in columns.values()):
        raise ValueError(f"it holds fewer than the {vertex['length']} points that it declares")
    return {name.removeprefix("scalar_").lower(): values for name, values in columns.items()}
