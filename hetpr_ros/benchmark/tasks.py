"""The units of work. Each writes its files atomically, and may run in any process that sees them."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ..clouds.aggregation import Submap, aggregate
from ..clouds.scan import Scan
from ..clouds.trajectory import Trajectory
from ..clouds.windows import QueryPicker, covered
from ..errors import HetprError
from ..files import atomic_write
from ..kernels import Array
from ..maps.container import Reader, Writer
from ..maps.from_drive import growing_maps
from ..maps.packing import CloudReader, CloudWriter
from ..maps.place_map import Map
from ..progress import progress
from ..recognizer import Recognition, Recognizer
from ..settings import Settings
from ..sources.recordings import open_scans
from .inputs import Input

RANKED = 10
# A tile of the fused map holds the frames of up to 90 m ahead, so a loop must be longer than that.
SHORTEST_LOOP = 100.0


@dataclass(frozen=True)
class Prepare:
    """Reads a recording once, into the maps and the query clouds of all methods."""

    recording: Input
    maps: dict[Path, Settings]
    queries: dict[Path, Settings]
    place_spacing: float
    query_spacing: float

    def run(self) -> None:
        scans = open_scans(self.recording.source, self.recording.topic)
        truth = scans.poses(self.recording.truth)
        motion = scans.poses(self.recording.motion) if self.recording.motion else None
        with ExitStack() as stack:
            sinks = []
            if self.maps:
                sinks.append(stack.enter_context(growing_maps(self.maps, truth, self.place_spacing)))
            for path, settings in self.queries.items():
                sinks.append(stack.enter_context(self._growing_queries(path, settings, truth, motion)))
            for scan in covered(scans, truth):
                for add in sinks:
                    add(scan)

    @contextmanager
    def _growing_queries(
        self, path: Path, settings: Settings, truth: Trajectory, motion: Trajectory | None
    ) -> Iterator[Callable[[Scan], None]]:
        """Keep each query's points and stamp, and not its odometry pose, which may be the true one."""
        picker, stamps = QueryPicker(truth, self.query_spacing, settings), []
        with atomic_write(path) as file:
            writer = Writer(file)
            points, sharp = CloudWriter(writer, "points"), CloudWriter(writer, "sharp")

            def add(scan: Scan) -> None:
                if (motion is None or motion.covers(scan.stamp_ns)) and (window := picker.push(scan)):
                    submap = aggregate(window, motion, settings)
                    stamps.append(submap.stamp_ns)
                    points.append(submap.points)
                    if submap.sharp is not None:
                        sharp.append(submap.sharp)

            yield add
            if not stamps:
                raise HetprError(f"{self.recording.source} has no full window with poses; check `motion`")
            points.close()
            sharp.close()
            writer.append("stamps", np.array(stamps))
            writer.append("truth", truth.at(stamps))
            writer.finish({})


@dataclass(frozen=True)
class Locate:
    """Answers sets of queries in one map with one method."""

    map: Path
    settings: Settings
    jobs: dict[
        Path, tuple[Path, float | None]
    ]  # by result file: the queries, and seconds to exclude in a loop

    def run(self) -> None:
        recognizer = Recognizer(self.map, self.settings)
        recognizer.warm_up()
        for result, (queries, excluded) in self.jobs.items():
            rows = []
            for submap in progress(_submaps(queries), self.settings.method):
                allowed = (
                    None if excluded is None else earlier_places(recognizer.map, submap.stamp_ns, excluded)
                )
                answer = recognizer.recognize_submap(submap, allowed=allowed, ranked=RANKED)
                rows.append(asdict(replace(answer, covariance=None)))
            with atomic_write(result, text=True) as file:
                json.dump(rows, file, default=np.ndarray.tolist)


def earlier_places(site: Map, stamp_ns: int, seconds: float) -> Array:
    """Return which places of a query's own drive are far enough behind it to close a loop with."""
    along = np.interp(stamp_ns - site.stamps_ns[0], site.stamps_ns - site.stamps_ns[0], site.along)
    return (site.stamps_ns <= stamp_ns - round(seconds * 1e9)) & (site.along <= along - SHORTEST_LOOP)


def read_answers(path: Path) -> list[Recognition]:
    return [
        Recognition(**row | {"ranking": tuple(row["ranking"]), "pose": row["pose"] and np.array(row["pose"])})
        for row in json.loads(path.read_text("utf-8"))
    ]


def read_truth(queries: Path) -> Trajectory:
    series = _reader(queries).series()
    return Trajectory.from_matrices(series["stamps"][0], series["truth"][0])


def _submaps(path: Path) -> Iterator[Submap]:
    reader, same = _reader(path), np.eye(4)
    points = CloudReader(reader, "points")
    sharp = CloudReader(reader, "sharp") if "points" in reader.series("sharp/") else None
    for i, stamp_ns in enumerate(reader.series()["stamps"][0].tolist()):
        yield Submap(stamp_ns, points.read(i, same), sharp=sharp.read(i, same) if sharp else None)


def _reader(path: Path) -> Reader:
    with path.open("rb") as file:
        return Reader(file, str(path))
