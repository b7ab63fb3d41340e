"""The units of work. Each writes its files atomically, and may run in any process that sees them."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import HetprError
from ...geometry.trajectory import Trajectory
from ...mapping.from_drive import growing_maps
from ...maps.container import Reader, Writer
from ...maps.map import Map
from ...maps.packing import CloudReader, CloudWriter
from ...recognizer import Recognition, Recognizer
from ...scans.aggregation import Submap, aggregate
from ...scans.scan import Scan
from ...scans.windows import QueryPicker, covered
from ...settings import Settings
from ...sources.motions import Motions
from ...sources.recordings import open_scans
from ...support.files import atomic_write
from ...support.kernels import Array
from ...support.progress import progress
from .inputs import Input

RANKED = 10
PARTS = ("points", "rays", "origins")  # the clouds of a Submap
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
        motions = Motions(scans)
        truth = motions.poses(self.recording.truth)
        motion = motions.odometry(self.recording.motion) if self.recording.motion else None
        # The protocol says how many frames make a cloud, so that is not left to the data.
        livox = next(iter(scans)).livox
        maps, queries = (
            {path: replace(own, aggregate=own.frames(livox)) for path, own in variants.items()}
            for variants in (self.maps, self.queries)
        )
        with ExitStack() as stack:
            sinks = []
            if self.maps:
                sinks.append(stack.enter_context(growing_maps(maps, truth, self.place_spacing)))
            for path, settings in queries.items():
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
            parts = {name: CloudWriter(writer, name) for name in PARTS}

            def add(scan: Scan) -> None:
                if (motion is None or motion.covers(scan.stamp_ns)) and (window := picker.push(scan)):
                    submap = aggregate(window, motion, settings)
                    stamps.append(submap.stamp_ns)
                    for name, clouds in parts.items():
                        cloud = getattr(submap, name)
                        clouds.append(np.empty((0, 4), np.float32) if cloud is None else cloud)

            yield add
            if not stamps:
                raise HetprError(f"{self.recording.source} has no full window with poses; check `motion`")
            for clouds in parts.values():
                clouds.close()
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
                rows.append(asdict(replace(answer, covariance=None, measurements=())))
            with atomic_write(result, text=True) as file:
                json.dump(rows, file, default=np.ndarray.tolist)


def earlier_places(lidar_map: Map, stamp_ns: int, seconds: float) -> Array:
    """Return which places of a query's own drive are far enough behind it to close a loop with."""
    along = np.interp(
        stamp_ns - lidar_map.stamps_ns[0], lidar_map.stamps_ns - lidar_map.stamps_ns[0], lidar_map.along
    )
    return (lidar_map.stamps_ns <= stamp_ns - round(seconds * 1e9)) & (
        lidar_map.along <= along - SHORTEST_LOOP
    )


def read_answers(path: Path) -> list[Recognition]:
    return [
        Recognition(**row | {"ranking": tuple(row["ranking"]), "pose": row["pose"] and np.array(row["pose"])})
        for row in json.loads(path.read_text("utf-8"))
    ]


def read_truth(queries: Path) -> Trajectory:
    series = _reader(queries).series()
    return Trajectory.from_matrices(series["stamps"][0], series["truth"][0])


def _submaps(path: Path) -> Iterator[Submap]:
    reader = _reader(path)
    parts = [CloudReader(reader, name) for name in PARTS]
    for i, stamp_ns in enumerate(reader.series()["stamps"][0].tolist()):
        points, *others = (clouds[i] for clouds in parts)
        yield Submap(stamp_ns, points, None, *(cloud if len(cloud) else None for cloud in others))


def _reader(path: Path) -> Reader:
    with path.open("rb") as file:
        return Reader(file, str(path))
