"""Where the parts of a map lie. Closing a loop or merging a drive changes this, and no stored point."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..geometry.trajectory import to_rows
from ..geometry.transforms import rigid
from ..support.kernels import Array
from .container import Reader, Writer

NO_STAMP = -1


@dataclass(frozen=True)
class Poses:
    """Poses of the sensor, in the order in which they were driven."""

    stamps_ns: Array
    poses: Array
    along: Array  # metres of path before each, which also tell the patch that it moves with

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, rows: Array | slice) -> "Poses":
        return Poses(self.stamps_ns[rows], self.poses[rows], self.along[rows])

    def __add__(self, other: "Poses") -> "Poses":
        pairs = (self.stamps_ns, other.stamps_ns), (self.poses, other.poses), (self.along, other.along)
        return Poses(*map(np.concatenate, pairs))

    @property
    def positions(self) -> Array:
        return self.poses[:, :3, 3]


@dataclass(frozen=True)
class Layout:
    places: Poses
    frames: Poses  # every scan. Formats 1 and 2 kept only their positions; then they have no stamps
    ranged: Array  # the frames whose range images are stored
    patch_poses: Array
    spans: Array  # each patch's first and last metre of path
    doubts: Array  # metres and radians of drift within each patch that its scans could not rule out
    loops: Array  # pairs of metres of path that were joined

    def patch_at(self, along: Array | float) -> Array:
        return np.maximum(np.searchsorted(self.spans[:, 0], along, "right") - 1, 0)

    def poses_at(self, along: Array) -> Array:
        """Return where the sensor was after so many metres of path."""
        order = np.argsort(self.frames.along, kind="stable")
        rows = np.searchsorted(self.frames.along[order], along).clip(0, len(order) - 1)
        return self.frames.poses[order[rows]]

    def moved(self, shifts: Array) -> "Layout":
        """Return the layout after each patch, and all that was seen with it, has been moved by its shift."""
        places, frames = (
            replace(path, poses=shifts[self.patch_at(path.along)] @ path.poses)
            for path in (self.places, self.frames)
        )
        return replace(self, places=places, frames=frames, patch_poses=shifts @ self.patch_poses)

    def write(self, writer: Writer, radii: Array) -> None:
        bounds = np.column_stack([self.patch_poses[:, :3, 3], radii, self.spans])
        for name, kind, array in (
            ("places/stamps", "<i8", self.places.stamps_ns),
            ("places/poses", "<f8", self.places.poses),
            ("places/along", "<f8", self.places.along),
            ("places/route", "<f8", self.frames.positions),
            ("frames/stamps", "<i8", self.frames.stamps_ns),
            ("frames/quaternions", "<f4", to_rows(self.frames.poses)[:, 3:]),
            ("frames/along", "<f8", self.frames.along),
            ("ranges/frames", "<i8", self.ranged),
            ("patches/bounds", "<f8", bounds),
            ("patches/rotations", "<f8", self.patch_poses[:, :3, :3]),
            ("patches/doubts", "<f8", self.doubts),
            ("loops/along", "<f8", self.loops),
        ):
            writer.append(name, np.asarray(array, kind))

    @classmethod
    def read(cls, reader: Reader) -> "Layout":
        series = reader.series()
        places = Poses(*(series[f"places/{name}"][0] for name in ("stamps", "poses", "along")))
        route, spans = series["places/route"][0], series["patches/bounds"][0][:, 4:]
        if reader.version < 3:
            return cls.bare(places, route, read_patch_poses(reader), spans)
        rotations = scipy.spatial.transform.Rotation.from_quat(series["frames/quaternions"][0].astype(float))
        frames = Poses(
            series["frames/stamps"][0], rigid(rotations.as_matrix(), route), series["frames/along"][0]
        )
        doubts, loops = series["patches/doubts"][0], series["loops/along"][0]
        return cls(places, frames, series["ranges/frames"][0], read_patch_poses(reader), spans, doubts, loops)

    @classmethod
    def bare(cls, places: Poses, route: Array, patch_poses: Array, spans: Array) -> "Layout":
        """Return the layout of a map that knows only the positions of its frames."""
        nearest = scipy.spatial.KDTree(places.positions).query(route)[1]
        unturned = rigid(np.broadcast_to(np.eye(3), (len(route), 3, 3)), route)
        frames = Poses(np.full(len(route), NO_STAMP), unturned, places.along[nearest])
        return cls(places, frames, np.empty(0, int), patch_poses, spans, 0 * spans, np.empty((0, 2)))


def read_patch_poses(reader: Reader) -> Array:
    series = reader.series("patches/")
    origins = series["bounds"][0][:, :3]
    unturned = np.broadcast_to(np.eye(3), (len(origins), 3, 3))
    return rigid(series["rotations"][0] if "rotations" in series else unturned, origins)
