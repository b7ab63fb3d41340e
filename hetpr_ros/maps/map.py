"""An open map: places with their poses and clouds, and the fused surfaces around them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import HetprError
from ..geometry.transforms import inverse, rigid
from ..geometry.voxels import downsample, strided
from ..scene.levelling import Surfaces, View
from ..scene.visibility import visible
from ..settings import Settings
from ..support.kernels import Array
from ..support.progress import progress
from ..support.threads import in_order
from .container import Reader
from .layout import NO_STAMP as NO_STAMP
from .layout import Layout, read_patch_poses
from .packing import CloudReader
from .range_images import unpack_image

STRETCH = 50.0  # metres of path, each way, whose frames make up a place's surroundings
KEPT_PATCHES = 12  # that stay unpacked
KEPT_CUBES = 256  # the same in a cloud's map, whose patches are small
FUSED_VOXEL = 1.5  # voxels of a place's cloud: fused surfaces may be coarser, as they have no gaps
BETWEEN_DRIVES = 3 * STRETCH  # counted as path, so that no place draws on another drive's patches
# Where a map has no counts, each voxel is taken to be hit by this share of the frames that its cloud
# stands for: more if the cloud is one frame than if it is merged from many.
HITS_OF_A_FRAME = 0.7
HITS_OF_MERGED = 0.25


class Map:
    """A map file, `mapped` into memory or read piece by piece. Poses are float64 and in the map frame."""

    def __init__(self, path: str | Path, reader: Reader | None = None, mapped: bool = True) -> None:
        self.path = Path(path)
        building = reader is not None
        if reader is None:
            if not self.path.is_file():
                raise HetprError(
                    f"no map at {self.path}; run `hetpr build-map BAG --poses TOPIC -o {self.path}`"
                )
            with self.path.open("rb") as file:
                reader = Reader(file, str(self.path), mapped)
        self.reader = reader
        self.header = reader.header
        if "id" not in self.header:
            raise HetprError(f"{self.path} holds descriptors only; give the map that lies beside it")
        if "scale" not in self.header and not building:  # it ends at the table that its builder read it by
            raise reader.damaged("is truncated")
        places, patches = reader.series("places/"), reader.series("patches/")
        self.poses: Array = places["poses"][0]
        self.stamps_ns: Array = places["stamps"][0]
        self.along: Array = places["along"][0]  # metres of path before each place; all 0 in a cloud's map
        self.route: Array = places["route"][0]  # the position of every frame
        self._patch_bounds: Array = patches["bounds"][0]  # origin x, y, z, radius, first and last `along`
        self.patch_radii: Array = self._patch_bounds[:, 3]
        self._patch_poses = read_patch_poses(reader)
        self.patch_points = CloudReader(
            reader, "patches", KEPT_PATCHES if self.header["aggregate"] else KEPT_CUBES
        )
        self.place_points = CloudReader(reader, "places") if self.header["aggregate"] else None

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def up(self) -> Array:
        """The direction against gravity, as the map's surfaces give it."""
        return np.array(self.header["up"])

    @property
    def scale(self) -> float:
        """The size of the scene relative to a street, by which cells and tolerances shrink indoors."""
        return float(self.header["scale"])

    @cached_property
    def settings(self) -> Settings:
        """Those that it was built with, less any that this release does not know or allow."""
        settings, stored = Settings(), self.header["settings"]
        with suppress(HetprError):
            return settings.updated(stored | {"weights": ""})
        for name in 2 * [name for name in stored if name != "weights"]:  # twice, as some limit each other
            with suppress(HetprError):
                settings = settings.updated({name: stored[name]})
        return settings

    @property
    def voxel(self) -> float:
        """The size of the fused surfaces' voxels."""
        return FUSED_VOXEL * float(self.header["settings"]["voxel"])

    @property
    def drives(self) -> list[dict[str, Any]]:
        """Each drive's count of `scans`, and the figures of its self-check if it had one."""
        if "drives" in self.header or not self.header["aggregate"]:
            return list(self.header.get("drives", []))
        # Formats 1 and 2 tell where a drive starts only by the metres that they add to the path there.
        starts = self._patch_bounds[np.isin(self._patch_bounds[:, 4], self.along + BETWEEN_DRIVES), :3]
        rows = [0]
        for start in starts:
            rows.append(rows[-1] + 1 + int((self.route[rows[-1] + 1 :] == start).all(axis=1).argmax()))
        return [{"scans": int(count)} for count in np.diff([*rows, len(self.route)])]

    @cached_property
    def layout(self) -> Layout:
        return Layout.read(self.reader)

    @cached_property
    def packed_images(self) -> Sequence[Array]:
        return self.reader.series("ranges/").get("packed", [])

    def range_image(self, number: int) -> Array:
        """Return the image of the frame `layout.ranged[number]`."""
        return unpack_image(self.packed_images[number])

    @cached_property
    def positions(self) -> Array:
        return np.ascontiguousarray(self.poses[:, :3, 3])

    def stamp_of(self, place: int) -> int | None:
        return None if self.stamps_ns[place] == NO_STAMP else int(self.stamps_ns[place])

    def nearest_place(self, position: Array, allowed: Array | None = None) -> int:
        offsets = self.positions - position
        squares = np.einsum("ij,ij->i", offsets, offsets)
        return int((squares if allowed is None else np.where(allowed, squares, np.inf)).argmin())

    def cloud(self, place: int, settings: Settings) -> Array:
        """Return a place's cloud in its sensor's frame, as a query with these settings would be.

        Where they ask for more frames than the map's windows had, neighbouring places stand in for them.
        A map made from one cloud gives what can be seen from the place.
        """
        stored, wanted = self.header["aggregate"], settings.frames()
        if self.place_points is None:
            others, points = [place], visible(self.surroundings(place, self.poses[place], settings.max_range))
        else:
            extra = round(max(wanted - stored, 0) * len(self) / len(self.route))
            step = 1 if settings.anchor == "first" else -1
            others = [i for i in range(place, place + step * (extra + 1), step) if 0 <= i < len(self)]
            points = self.place_points.read({i: inverse(self.poses[place]) @ self.poses[i] for i in others})
        if settings.counted and not self.header["counted"]:
            points[:, 3] = max(wanted / len(others) * (HITS_OF_A_FRAME if stored == 1 else HITS_OF_MERGED), 1)
        return downsample(points, settings.voxel, settings.max_range, total=settings.counted)

    def view(self, place: int, settings: Settings) -> tuple[View, Array]:
        """Return a place's levelled cloud and the pose of its level frame."""
        points = self.cloud(place, settings)
        level = (
            Surfaces(points).level_near(self.up @ self.poses[place, :3, :3]) if settings.levelled else None
        )
        view = View.of(points, level)
        return view, self.poses[place] @ inverse(view.T_level_sensor)

    def views(self, settings: Settings) -> Iterator[tuple[View, Array]]:
        places = progress(range(len(self)), "describing places")
        return in_order(lambda place: self.view(place, settings), places)

    def stored_clouds(self) -> Iterator[Array]:
        if self.place_points:
            yield from (self.place_points[place] for place in range(len(self)))

    def patches(self) -> Iterator[tuple[Array, Array, float, float]]:
        """Yield each patch's origin, its points relative to that, and its first and last metre of path."""
        for i, bounds in enumerate(self._patch_bounds):
            points = self.patch_points.read({i: rigid(self._patch_poses[i, :3, :3])})
            yield bounds[:3], points, bounds[4], bounds[5]

    def overview(self, most: int) -> Array:
        """Return x, y and z of at most so many points from all over the map."""
        each = max(most // len(self._patch_bounds), 1)
        return np.concatenate(
            [strided(points, each)[:, :3] + origin for origin, points, *_ in self.patches()]
        )

    def surroundings(self, place: int, T_map_frame: Array, reach: float) -> Array:
        """Return the fused surfaces within `reach` of a frame's origin, in that frame: x, y, z and hits.

        Only the place's own stretch of the drive contributes, so that neither another level of a bridge
        nor the drift between two passes blurs them.
        """
        origins, (radii, first, last) = self._patch_bounds[:, :3], self._patch_bounds[:, 3:].T
        nearby = np.linalg.norm(origins - T_map_frame[:3, 3], axis=1) <= radii + reach
        nearby &= (first - STRETCH <= self.along[place]) & (self.along[place] <= last + STRETCH)
        T_frame_map = inverse(T_map_frame)
        poses = {i: T_frame_map @ self._patch_poses[i] for i in np.flatnonzero(nearby).tolist()}
        return self.patch_points.read(poses, reach)
