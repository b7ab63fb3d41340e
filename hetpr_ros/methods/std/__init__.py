"""STD, the stable triangle descriptor (Yuan et al., 2023): like triangles of key points vote for a place."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...scene.levelling import View
from ...support.kernels import Array
from ..base import Candidate, Index, MapLike, Method
from .key_points import key_points
from .planes import fit_planes, moved, plane_icp, plane_overlap
from .presets import PRESETS, Preset
from .triangles import BUCKETS, Stored, bucket_of, consensus, find_matches, triangles_of

VOTED_PLACES = 50
LEAST_VOTES = 5
LEAST_SUPPORT = 4


@dataclass(frozen=True)
class Descriptor:
    planes: Array
    key_points: Array
    triangles: Array


class StableTriangles(Method):
    name = "std"
    slack = 1.5
    any_attitude = True

    def recipe(self) -> list[Any]:
        return [1, self.settings.std.preset]

    def build(self, lidar_map: MapLike) -> Iterator[tuple[str, Array]]:
        self._preset, frames, points, triangles = self._preset_for(lidar_map), [], [], []
        for view, T_map_level in lidar_map.views(self.settings):
            descriptor = self.describe(view)
            frames.append(T_map_level)
            points.append(descriptor.key_points)
            triangles.append(descriptor.triangles)
            yield "planes", descriptor.planes
        places = np.repeat(np.arange(len(frames), dtype=np.int32), [len(part) for part in triangles])
        table = np.concatenate(triangles)
        buckets = bucket_of(table)
        order = np.argsort(buckets, kind="stable")
        yield "frames", np.array(frames)
        yield "key_points", np.concatenate(points)
        yield "first_points", np.cumsum([0] + [len(part) for part in points])
        yield "table", table[order]
        yield "places", places[order]
        yield "directory", np.searchsorted(buckets[order], np.arange(BUCKETS**2 + 1) * BUCKETS)

    def load(self, lidar_map: MapLike, index: Index) -> None:
        self._preset, self._planes, self._frames = (
            self._preset_for(lidar_map),
            index["planes"],
            index["frames"][0],
        )
        self._stored = Stored(*(index[name][0] for name in Stored._fields))

    def describe(self, view: View) -> Descriptor:
        voxels = fit_planes(view.points, self._preset.voxel)
        planes, points = voxels.planes[voxels.planar], key_points(view.points, voxels, self._preset)
        return Descriptor(
            planes[np.argsort(planes[:, 0], kind="stable")], points, triangles_of(points, self._preset)
        )

    def search(self, descriptor: Descriptor, count: int, allowed: Array | None = None) -> list[Candidate]:
        table, _, places, stored_points, first_points = self._stored
        ours, theirs = find_matches(descriptor.triangles, descriptor.key_points, self._stored, self._preset).T
        voters = places[theirs]
        votes = np.bincount(voters, minlength=len(self._frames)) * (True if allowed is None else allowed)
        voted = np.argsort(-votes, kind="stable")[:VOTED_PLACES]
        found = []
        for place in voted[votes[voted] >= LEAST_VOTES].tolist():
            own = np.flatnonzero(voters == place)
            support, pose = consensus(
                descriptor.key_points[descriptor.triangles[ours[own], 3:], :3].astype(np.float64),
                stored_points[first_points[place] :][table[theirs[own], 3:], :3].astype(np.float64),
            )
            if support >= LEAST_SUPPORT:
                score = plane_overlap(moved(pose, descriptor.planes), self._planes[place])
                refine = partial(self._pose, descriptor.planes, place, pose)
                found.append(Candidate(place, score, score > self._preset.min_overlap, refine))
        return sorted(found, key=lambda candidate: -candidate.score)[:count]

    def _preset_for(self, lidar_map: MapLike) -> Preset:
        """Map and query must share a preset, as it sets the strengths that are compared."""
        name = self.settings.std.preset
        preset = PRESETS[name if name != "auto" else "livox" if lidar_map.header["livox"] else "spinning"]
        # Strengths from guessed counts cannot be compared; no two differ by more than 2.
        return preset if lidar_map.header["counted"] else preset._replace(strength_tolerance=2.0)

    def _pose(self, planes: Array, place: int, pose: Array) -> Array:
        if self.settings.std.plane_icp:
            pose = plane_icp(planes, self._planes[place], pose)
        return self._frames[place] @ pose
