"""Putting a drive into a map: what has vanished goes, and a stretch is not stored twice."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import scipy

from ..geometry.transforms import inverse, transform
from ..maps.layout import Layout, Poses
from ..maps.map import BETWEEN_DRIVES, Map
from ..maps.range_images import FURTHEST
from ..motion.matching import Target
from ..support.kernels import Array
from ..support.progress import progress
from ..support.threads import in_order
from .revisits import SAME_LEVEL, Placed, Seam, seams
from .upkeep import seen_through
from .writing import Draft

SAME_ROUTE = 5.0  # m from a map's route, within which a drive follows it
NEW_VOXEL = 0.85  # voxels from the map's nearest point, beyond which a further drive's point adds something
LEAST_CONFIRMED = 0.5  # share of an old patch in view that must be seen again, or it may just be misplaced
SAME_VIEW = 0.5  # difference between the mean directions of two clouds' points, from 0 to 2
LEAST_RAYS = 1


def copy_map(draft: Draft, source: Placed) -> None:
    """Fill a draft with a map's points, laid out anew."""
    _copy_clouds(draft, source.map, np.arange(len(source.map)), np.arange(len(source.layout.ranged)))
    for patch in range(len(source.layout.spans)):
        draft.copy_patch(source.map, patch)
    draft.header |= {name: source.map.header[name] for name in ("aggregate", "livox", "counted", "drives")}
    draft.layout = source.layout


def combine(draft: Draft, old: Placed, new: Placed, spacing: float) -> None:
    """Fill a draft with an old map, which stays where it is, and a new one that is in its frame."""
    met: dict[int, list[Seam]] = defaultdict(list)  # by new patch
    for seam in seams(old, new):
        met[seam.meeting.patches[1]].append(seam)
    beside = _beside(old, new.layout.frames)
    frame_patches = new.layout.patch_at(new.layout.frames.along)
    folded = np.array(
        [
            patch in met and np.isfinite(beside[frame_patches == patch]).all()
            for patch in range(len(new.layout.spans))
        ]
    )
    # What a folded patch adds goes to the old patches along its route, and so do its places and frames.
    draft.since = old.layout.spans[-1, 1] + BETWEEN_DRIVES
    along = np.where(folded[frame_patches], beside, new.layout.frames.along + draft.since)
    frames = replace(new.layout.frames, along=along)
    added = _additions(old, new, met, frames, frame_patches, folded)

    def renewed(patch: int) -> Array | None:
        gone = _vanished(old, patch, new, met) if draft.settings.upkeep else None
        if gone is None and patch not in added:
            return None
        points = old.map.patch_points[patch]
        return np.concatenate([points if gone is None else points[~gone], *added.get(patch, [])])

    for patch, points in enumerate(
        in_order(renewed, progress(range(len(old.layout.spans)), "updating the map"))
    ):
        draft.copy_patch(old.map, patch, points)
    for patch in np.flatnonzero(~folded).tolist():
        draft.copy_patch(new.map, patch)
    places, kept = _new_places(old, new, folded, draft.since, spacing)
    images = np.flatnonzero(~folded[frame_patches[new.layout.ranged]])
    _copy_clouds(draft, old.map, np.arange(len(old.map)), np.arange(len(old.layout.ranged)))
    _copy_clouds(draft, new.map, kept, images)
    ties = [(seams[0].meeting.along[0], seams[0].meeting.along[1]) for seams in met.values()]
    loops = [
        (first + draft.since, second + draft.since)
        for first, second in new.layout.loops
        if not folded[new.layout.patch_at(np.array([first, second]))].any()
    ]
    loops += [
        (first, second + draft.since) for first, second in ties if not folded[new.layout.patch_at(second)]
    ]
    draft.layout = Layout(
        old.layout.places + places[kept],
        old.layout.frames + frames,
        np.append(old.layout.ranged, new.layout.ranged[images] + len(old.layout.frames)),
        np.concatenate([old.layout.patch_poses, new.layout.patch_poses[~folded]]),
        np.concatenate([old.layout.spans, new.layout.spans[~folded] + draft.since]),
        np.concatenate([old.layout.doubts, new.layout.doubts[~folded]]),
        np.concatenate([old.layout.loops, np.reshape(loops, (-1, 2))]),
    )
    draft.header |= {name: old.map.header[name] for name in ("aggregate", "livox", "counted", "up")}
    draft.header |= {"drives": old.map.drives + new.map.drives, "weak": old.map.header.get("weak", [])}
    weak = np.reshape(draft.findings.weak + new.map.header.get("weak", []), (-1, 2))
    draft.findings.weak = (weak[~folded[new.layout.patch_at(weak[:, 0])]] + draft.since).tolist()
    if widths := [seam.metres for seams in met.values() for seam in seams]:
        draft.findings.figures |= {
            "seam": round(float(np.median(widths)), 3),
            "widest_seam": round(max(widths), 3),
        }


def _copy_clouds(draft: Draft, source: Map, places: Array, images: Array) -> None:
    assert source.place_points
    for place in progress(places.tolist(), "copying places"):
        draft.clouds.copy(source.place_points, place)
    for number in images.tolist():
        draft.add_image(source.packed_images[number])


def _beside(old: Placed, path: Poses) -> Array:
    """Return the old map's metre of path beside each pose, or infinity where its route is not near."""
    route, up = old.layout.frames, old.map.up
    stretched = np.eye(3) + (SAME_ROUTE / SAME_LEVEL - 1) * np.outer(up, up)
    tree = scipy.spatial.KDTree(route.positions @ stretched)
    rows = tree.query(path.positions @ stretched, distance_upper_bound=SAME_ROUTE)[1]
    return np.append(route.along, np.inf)[rows]


def _snap(seams: list[Seam]) -> Array:
    """Return the shift that lays a new patch on the old pass that it fits best."""
    seam = min(seams, key=lambda seam: seam.metres)
    return seam.pose @ inverse(seam.meeting.pose)


def _additions(
    old: Placed, new: Placed, met: dict[int, list[Seam]], frames: Poses, frame_patches: Array, folded: Array
) -> dict[int, list[Array]]:
    """Return, by old patch and in its frame, the points of the folded patches that the map lacks."""
    added: dict[int, list[Array]] = defaultdict(list)
    for patch in progress(np.flatnonzero(folded).tolist(), "folding the drive in"):
        route, points = frames[frame_patches == patch], new.map.patch_points[patch]
        pose, homes = _snap(met[patch]) @ new.layout.patch_poses[patch], old.layout.patch_at(route.along)
        near = {home: inverse(pose) @ old.layout.patch_poses[home] for home in np.unique(homes).tolist()}
        known = [
            old.map.patch_points.read(near),
            *(transform(near[home], part) for home in near for part in added.get(home, [])),
        ]
        points = points[
            ~Target(np.concatenate(known), np.eye(4), old.map.voxel).near(
                points, np.eye(4), NEW_VOXEL * old.map.voxel
            )
        ]
        own = (route.positions - pose[:3, 3]) @ pose[:3, :3]
        nearest = homes[scipy.spatial.KDTree(own).query(points[:, :3])[1]]
        for home, T_patch_home in near.items():
            added[home].append(transform(inverse(T_patch_home), points[nearest == home]))
    return added


def _vanished(old: Placed, patch: int, new: Placed, met: dict[int, list[Seam]]) -> Array | None:
    """Return which points of an old patch the new drive saw through, or None if it tells nothing of them."""
    frames, pose = new.layout.frames[new.layout.ranged], old.layout.patch_poses[patch]
    near = np.linalg.norm(frames.positions - pose[:3, 3], axis=1) < old.map.patch_radii[patch] + FURTHEST
    owners, images = new.layout.patch_at(frames.along), []
    for owner in sorted(met.keys() & set(owners[near].tolist())):
        direct = [seam for seam in met[owner] if seam.meeting.patches[0] == patch]
        snap = _snap(direct or met[owner])
        images += [
            (inverse(snap @ frames.poses[i]) @ pose, i)
            for i in np.flatnonzero(near & (owners == owner)).tolist()
        ]
    if not images:
        return None
    gone, seen = seen_through(
        old.map.patch_points[patch],
        old.map.voxel,
        ((at, new.map.range_image(i)) for at, i in images),
        LEAST_RAYS,
    )
    return gone if gone.any() and seen.sum() >= LEAST_CONFIRMED * (seen.sum() + gone.sum()) else None


def _new_places(old: Placed, new: Placed, folded: Array, since: float, spacing: float) -> tuple[Poses, Array]:
    """Return the new places, and which are kept: all but those whose view an old place near by has too."""
    places = new.layout.places
    again = folded[new.layout.patch_at(places.along)]
    tree, kept = scipy.spatial.KDTree(old.layout.places.positions), ~again
    for place in np.flatnonzero(again).tolist():
        facing = _facing(new, place)
        others = (
            _facing(old, other) for other in tree.query_ball_point(places.positions[place], max(spacing, 1))
        )
        kept[place] = not any(
            min(np.linalg.norm(other - facing), np.linalg.norm(other)) < SAME_VIEW for other in others
        )
    kept[0] |= not kept.any()  # so that the places tell of every drive
    return replace(places, along=np.where(again, _beside(old, places), places.along + since)), np.flatnonzero(
        kept
    )


def _facing(placed: Placed, place: int) -> Array:
    """Return the mean level direction of a place's points: next to nothing if its LiDAR sees all around."""
    assert placed.map.place_points
    rays = placed.map.place_points[place][::20, :3] @ placed.layout.places.poses[place, :3, :3].T
    mean = np.sum(rays / np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-6), axis=0) / max(
        len(rays), 1
    )
    return mean - placed.map.up * (mean @ placed.map.up)
