"""Several LiDARs on one robot, merged through TF into one stream of scans, live and offline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.trajectory import Frames
from ..geometry.transforms import move
from ..scans.scan import Scan
from ..support.kernels import Array
from .body import OWN_RANGE
from .frame_tree import FrameTree

LONGEST_WAIT_NS = 150_000_000  # of stamps, for the other LiDARs: a sweep and a half
SAME_SWEEP_NS = 50_000_000  # scans closer than this belong together: half a sweep
OTHER_CLOCK_NS = 2 * 10**9  # no LiDAR's scans are this much later than another's
SILENT_SCANS = 10  # of one LiDAR, after which another's last stamp no longer says what time it is
MERGED_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "time", OWN_RANGE)])


@dataclass(eq=False)
class _Lidar:
    frame: str
    awaited: bool = True
    stamp_ns: int = 0  # of its newest scan
    step_ns: int = 0  # from the scan before that
    number: int = 0  # of its newest scan, counted from 1 among those of all LiDARs


class Rig:
    """Merges each round of scans into one, in the frame of the main LiDAR. One thread at a time may call it.

    A LiDAR is a topic and a frame. The main one is on the first of `topics`, and there has the first frame
    by name. A lone LiDAR's scans pass through untouched, and a silent LiDAR is not waited for.
    """

    def __init__(self, tree: FrameTree, topics: Sequence[str] = ()) -> None:
        self.problem = ""  # why the last scan was left out
        self._tree, self._topics = tree, list(topics)
        self._lidars: dict[tuple[int, str], _Lidar] = {}
        self._round: list[tuple[_Lidar, Scan, Array]] = []
        self._closed_ns: int | None = None
        self._count = 0

    @property
    def frame_id(self) -> str:
        return self._lidars[min(self._lidars)].frame if self._lidars else ""

    def expect(self, frame: str, topic: str = "") -> None:
        """Wait for a LiDAR from the start. Otherwise it joins once it has been heard."""
        self._lidars.setdefault(self._key(frame, topic), _Lidar(frame.lstrip("/")))

    def add(self, scan: Scan, topic: str = "") -> list[Scan]:
        """Take a scan, and return the merged scans that are now complete."""
        key, self.problem = self._key(scan.frame_id, topic), ""
        self._count += 1
        lidar = self._lidars.get(key) or _Lidar(key[1], awaited=False)
        if set(self._lidars) <= {key}:
            self._heard(key, lidar, scan)
            self._closed_ns = scan.stamp_ns
            return [scan]
        if not self._usable(lidar, scan):
            return []
        done = self.flush() if key not in self._lidars else []  # it may become the main LiDAR
        newcomer = not lidar.awaited
        self._heard(key, lidar, scan)
        if self._round and abs(scan.stamp_ns - self._round[0][1].stamp_ns) > LONGEST_WAIT_NS:
            done += self.flush()
            lidar.awaited = True  # though it was not in that round
        elif (
            newcomer and self._closed_ns is not None and abs(scan.stamp_ns - self._closed_ns) < SAME_SWEEP_NS
        ):
            return done  # its round has gone, and it would be one behind in every later round
        self._round.append((lidar, scan, self._mount(lidar, scan)))
        if {other for other in self._lidars.values() if other.awaited} <= {part[0] for part in self._round}:
            done += self.flush()
        return done

    def flush(self) -> list[Scan]:
        """Return what is still waiting, as when the stream ends."""
        parts, self._round = self._round, []
        if not parts:
            return []
        lidars = [self._lidars[key] for key in sorted(self._lidars)]
        for lidar in lidars:
            lidar.awaited = lidar in (part[0] for part in parts)
        first = next(lidar for lidar in lidars if lidar.awaited)
        self._closed_ns = stamp_ns = max(scan.stamp_ns for lidar, scan, _ in parts if lidar is first)
        table = np.concatenate([_rows(scan, mount, stamp_ns) for _, scan, mount in parts])
        sparse = all(scan.livox for _, scan, _ in parts)
        return [Scan(stamp_ns, table.view(MERGED_POINT)[:, 0], self.frame_id, sparse)]

    def _key(self, frame: str, topic: str) -> tuple[int, str]:
        if topic not in self._topics:
            self._topics.append(topic)
        return self._topics.index(topic), frame.lstrip("/")

    def _heard(self, key: tuple[int, str], lidar: _Lidar, scan: Scan) -> None:
        self._lidars[key] = lidar
        lidar.step_ns = abs(scan.stamp_ns - lidar.stamp_ns) if lidar.number else 0
        lidar.awaited, lidar.stamp_ns, lidar.number = True, scan.stamp_ns, self._count

    def _usable(self, lidar: _Lidar, scan: Scan) -> bool:
        """Return whether a scan can be merged with the others. If none is left, it starts the rig afresh."""
        recent = self._count - SILENT_SCANS * len(self._lidars)
        others = [self._lidars[key] for key in sorted(self._lidars) if self._lidars[key] is not lidar]
        alive = [other for other in others if other.number >= recent]
        if self._tree.pose(Frames(self.frame_id, lidar.frame), scan.stamp_ns) is None:
            if not alive:
                self._lidars, self._round = {}, []
                return True
            self.problem = (
                f"no TF links the clouds' frames {self.frame_id} and {lidar.frame}; "
                "publish or record both mountings on /tf_static"
            )
        elif alive and alive[0].number > lidar.number and lidar is not self._lidars[min(self._lidars)]:
            apart_ns = abs(scan.stamp_ns - alive[0].stamp_ns)
            if apart_ns > OTHER_CLOCK_NS + alive[0].step_ns:
                self.problem = (
                    f"the stamps of {lidar.frame} are {apart_ns / 1e9:.1f} s from those of {alive[0].frame}; "
                    "put the LiDARs on one clock"
                )
        return not self.problem

    def _mount(self, lidar: _Lidar, scan: Scan) -> Array:
        mount = self._tree.pose(Frames(self.frame_id, lidar.frame), scan.stamp_ns)
        assert mount is not None
        return mount


def _rows(scan: Scan, mount: Array, stamp_ns: int) -> Array:
    """Return a scan's points as the columns of MERGED_POINT, timed from another stamp."""
    points, seconds = scan.timed_points()
    rows = np.empty((len(points), len(MERGED_POINT)), np.float32)
    rows[:, :4], rows[:, 5] = points, np.sqrt(np.einsum("ij,ij->i", points[:, :3], points[:, :3]))
    rows[:, 4] = (scan.stamp_ns - stamp_ns) / 1e9 + (0.0 if seconds is None else seconds)
    move(mount, rows)
    return rows
