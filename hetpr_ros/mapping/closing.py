"""Bending a drive so that its passes coincide, with each other and with a map."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import UP, inverse, rigid, separation, upright
from ..maps.layout import Layout
from ..maps.map import Map
from ..support.progress import progress
from .gravity import level_edges
from .loops import Finder, Fix, find_loops, grouped
from .pose_graph import FIXED, Edge, PoseGraph, root_of
from .revisits import Placed, seams

log = logging.getLogger(__name__)

# Standard deviations in metres and radians.
DRIFT = np.array([0.015, 0.0005])  # of a path of one metre; they grow with the root of its length
FIX_NOISE = (0.2, np.radians(0.7))  # of a recognised pose against a whole patch
TIE_NOISE = (0.05, np.radians(0.1))  # of a loop that has been closed before
GATE = 35.0  # squared standard deviations by which a group of fixes may strain the graph
GATE_DOUBLES = 1000.0  # m of path; the longer a loop, the likelier that the odometry slipped in it
LEAST_FIXES = 3  # that place a drive in a map
CLEAR_LEAD = 2.0  # times as many fixes as contradict them
SAME_FRAME = (0.5, 1.0)  # metres and degrees within which a drive's poses are in the map's frame already
LEVEL_ENOUGH = np.cos(np.radians(5))  # the first scan's frame becomes the map's if its z is this near to up


class Closer:
    """The pose graph of one map's patches."""

    def __init__(self, lidar_map: Map) -> None:
        self._map, layout = lidar_map, lidar_map.layout
        self._graph = PoseGraph(layout.patch_poses[:, :3, 3], _own_edges(layout))
        self._loops = layout.loops.tolist()
        self.shifts = np.tile(np.eye(4), (len(layout.spans), 1, 1))

    @property
    def placed(self) -> Placed:
        """The map as it lies by now."""
        moved = self._map.layout.moved(self.shifts)
        return Placed(self._map, replace(moved, loops=np.reshape(self._loops, (-1, 2))))

    def close_loops(self, odometry: Trajectory | None) -> None:
        """Level the drive and join its revisits. It starts where the odometry does, or else at the origin."""
        layout, start = self._map.layout, self._map.layout.frames.poses[0]
        level = rigid(upright(self._map.up).T, start[:3, 3])
        held = [
            Edge((FIXED, 0), (level, level), np.diag([10, 10, 10, 1, 1, 100.0])),
            *level_edges(self._map, odometry),
        ]
        self._graph.edges += held
        self.shifts = self._graph.solve(self.shifts)[0]
        # Where look-alike places compete with the true ones, those that ask for least are likelier.
        groups = sorted(
            find_loops(self._map),
            key=lambda group: group[0].metres / np.sqrt(group[0].along - group[0].found_along),
        )
        taken = self._consistent(groups, layout, [group[0].along - group[0].found_along for group in groups])
        self._tighten(None)
        self._loops += [
            [group[len(group) // 2].found_along, group[len(group) // 2].along]
            for group in compress(groups, taken)
        ]
        log.info(
            "closed %d loops%s",
            sum(taken),
            f", and left out {len(taken) - sum(taken)} that do not fit" * (not all(taken)),
        )
        self._graph.edges = [edge for edge in self._graph.edges if edge.patches[0] != FIXED]
        if not odometry:
            up = self._map.up @ (self.shifts[0] @ start)[:3, :3]
            origin = np.eye(4) if up @ UP > LEVEL_ENOUGH else rigid(upright(up))
            self.shifts = origin @ inverse(self.shifts[0] @ start) @ self.shifts

    def join(self, onto: Map, exact: bool) -> None:
        """Move into another map's frame. `exact` poses stay as they are if they are in it already."""
        layout, finder = self._map.layout, Finder(onto, self._map)
        patches = layout.patch_at(layout.places.along)
        parts = (
            np.flatnonzero(patches == patch).tolist()
            for patch in progress(np.unique(patches), "locating the drive")
        )
        groups = grouped(fix for places in parts for fix in finder.fixes(places, lambda _: None).values())
        groups.sort(key=len, reverse=True)
        if (count := sum(map(len, groups))) < LEAST_FIXES:
            raise HetprError(
                f"the drive is recognised at {count} spots of the map, too few to align it; record one that "
                "overlaps the map by 30 m or more, or add --aligned if its poses are in the map's "
                "frame already"
            )
        # Poses that are right where they are outweigh any look-alike: they would not be so by chance.
        there = [group for group in groups if exact and _in_place(group)]
        if trusted := sum(map(len, there)) >= LEAST_FIXES:
            groups = there + [group for group in groups if not _in_place(group)]
        first = groups[0][len(groups[0]) // 2]
        self.shifts = first.shift @ inverse(self.shifts[layout.patch_at(first.along)]) @ self.shifts
        taken = self._consistent(groups, None, [abs(group[0].along - first.along) for group in groups])
        kept = [fix for group in compress(groups, taken) for fix in group]
        if not trusted and (len(kept) < LEAST_FIXES or len(kept) < CLEAR_LEAD * (count - len(kept))):
            raise HetprError(
                f"the drive is recognised at spots of the map that contradict each other "
                f"({len(kept)} against "
                f"{count - len(kept)}), as look-alike places are; record one that overlaps a "
                f"distinctive part of "
                "the map, or add --aligned if its poses are in the map's frame already"
            )
        if exact and _in_place(kept):
            log.info("the drive's poses are in the map's frame already")
            self.shifts[:] = np.eye(4)
        else:
            log.info("aligned the drive with the map at %d spots", len(kept))
            self._tighten(Placed(onto, onto.layout))

    def _consistent(
        self, groups: Sequence[list[Fix]], found_in: Layout | None, ways: list[float]
    ) -> list[bool]:
        """Add each group that the graph can bear, and return which. `ways` are their loops' lengths."""
        taken, cost = [], self._graph.solve(self.shifts)[1]
        for group, way in zip(groups, ways, strict=True):
            edges = [_edge(fix, found_in, self._map.layout) for fix in group]
            trial = edges[len(edges) // 2]._replace(doubtful=False)
            shifts, raised = self._graph.solve(self.shifts, [trial])
            taken.append(raised - cost < GATE * (1 + way / GATE_DOUBLES))
            if taken[-1]:
                self._graph.edges += edges
                self.shifts, cost = self._graph.solve(shifts)
        return taken

    def _tighten(self, onto: Placed | None) -> None:
        """Register the patches that now lie side by side, which is far more exact than a fix."""
        placed = self.placed
        for seam in seams(onto or placed, placed):
            first, second = seam.meeting.patches
            back = np.eye(4) if onto else inverse(self.shifts[first])
            poses = back @ seam.pose, inverse(self.shifts[second]) @ seam.meeting.pose
            self._graph.edges.append(
                Edge((FIXED if onto else first, second), poses, seam.root, doubtful=True)
            )
        self.shifts = self._graph.solve(self.shifts)[0]


def _own_edges(layout: Layout) -> list[Edge]:
    """Return the edges that hold a map in its shape: from each patch to the next, and across its loops."""
    edges, lengths = [], np.maximum(np.diff(layout.spans.mean(axis=1)), 1)
    joints = layout.poses_at(layout.spans[:, 0])
    for patch, length in enumerate(lengths):
        joint, doubt = joints[patch + 1], layout.doubts[patch : patch + 2].mean(axis=0)
        edges.append(
            Edge((patch, patch + 1), (joint, joint), root_of(*DRIFT * np.sqrt(length) + doubt), metres=length)
        )
    for pair in layout.loops:
        (first, second), joint = layout.patch_at(pair).tolist(), layout.poses_at(pair)[1]
        edges.append(Edge((first, second), (joint, joint), root_of(*TIE_NOISE)))
    return edges


def _edge(fix: Fix, found_in: Layout | None, own: Layout) -> Edge:
    patches = int(found_in.patch_at(fix.found_along)) if found_in else FIXED, int(own.patch_at(fix.along))
    return Edge(patches, (fix.found, fix.pose), root_of(*FIX_NOISE), doubtful=True)


def _in_place(fixes: Sequence[Fix]) -> bool:
    return bool(
        (np.percentile([separation(fix.pose, fix.found) for fix in fixes], 90, axis=0) < SAME_FRAME).all()
    )
