"""Fits the weights of `hetpr_ros.verification.evidence`, and prints them beside those in use.

The data are simulated worlds of FIT_SEED and every so-many-th scan of the real recordings. The part `indoors`
and the scoreboard at every scan then report on others.
"""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np

from hetpr_ros import Map, Recognizer, Scan, Settings, Trajectory, build_map
from hetpr_ros.geometry.transforms import separation
from hetpr_ros.scans.aggregation import Submap, aggregate
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS
from hetpr_ros.verification.evidence import WEIGHTS, Evidence, Weights
from hetpr_ros.verification.measure import Fit
from hetpr_ros.verification.verdict import UNIT

from .common import Rows, kept_map, shared_recordings, submaps

FIT_SEED = 11
DENSE, SPARSE = {"velodyne": 50, "aeva": 120}, {"avia": 20, "velodyne": 50}
# A world, metres of route, speed, the share of it that is mapped, the map's LiDAR, and counts of queries.
SCENES = [
    ("office", 90, 4, 0.5, "velodyne", DENSE),
    ("hall", 100, 5, 1.0, "velodyne", DENSE),
    ("car_park", 400, 10, 1.0, "velodyne", DENSE),
    ("restocked_warehouse", 200, 7, 0.5, "velodyne", DENSE),
    ("warehouse", 85, 5, 1.0, "velodyne", DENSE),
    # A narrow LiDAR maps little of the twin that lies beside its route.
    ("office", 90, 4, 0.6, "mid360", SPARSE),
    ("hall", 100, 5, 0.6, "aeva", SPARSE),
    ("restocked_warehouse", 150, 7, 0.6, "avia", SPARSE),
]
STRIDES = {"kitti00": 19, "nclt": 7, "orchard": 23, "balm_hall": 4, "warsaw_in_out": 2, "warsaw_corridor": 2}
RIVALS = 4
WITHHELD = "without the true pose"
EXCUSED = 3  # of those, as the rivals of a runner-up are not sought
HEADROOM = 0.88  # share of the margin that no wrong pose may reach
# These guard against chance likenesses, such as of a few cars on two floors, too rare for a sample.
# Walls settle few single queries, but add up along a drive.
HELD = ("doubt", "unexplained_movable", "least_doubt", "walls")
STEPS = 3000

Query = tuple[Submap, np.ndarray]  # and its true pose


def run(options: Namespace) -> Rows:
    if not (kept := options.work / "verification.npz").exists():
        records = [
            record
            for case in (*simulated(options, FIT_SEED, 1), *_real(options))
            for record in _records(*case)
        ]
        np.savez(kept, *map(np.array, zip(*records, strict=True)))
    groups, on_map, right, *measured = np.load(kept).values()

    def merit(weights: Weights) -> tuple[float, float]:
        """Return the mean share found, taken softly, and the best score of a wrong pose; 1 is the margin."""
        scores = _scores(weights, *measured)
        found = right / (1 + np.maximum(scores, 1e-3) ** -8)
        shares = [found[on_map & (groups == group)].mean() for group in np.unique(groups[on_map])]
        withheld = np.sort(scores[groups == WITHHELD])[:-EXCUSED]
        return float(np.mean(shares)), float(np.append(scores[~right & (groups != WITHHELD)], withheld).max())

    def objective(weights: Weights) -> float:
        found, worst = merit(weights)
        return (
            found - 3 * max(worst - HEADROOM, 0) - 0.004 * np.abs(np.log(np.divide(weights, WEIGHTS))).sum()
        )

    rng, best, value = np.random.default_rng(0), WEIGHTS, objective(WEIGHTS)
    free = [name not in HELD for name in Weights._fields]
    for _ in range(STEPS):
        tried = Weights(*best * np.exp(rng.normal(0, 0.25, len(best)) * (rng.random(len(best)) < 0.2) * free))
        if (own := objective(tried)) > value:
            best, value = tried, own
    yield f"{len(groups)} queries", "In use", "Fitted"
    yield from zip(Weights._fields, WEIGHTS, map(float, best), strict=True)
    yield from zip(("found", "best wrong score"), merit(WEIGHTS), merit(best), strict=True)
    for group in np.unique(groups[on_map]):
        own = on_map & (groups == group)
        yield group, *(float(np.mean((right & (_scores(w, *measured) > 1))[own])) for w in (WEIGHTS, best))


def simulated(options: Namespace, seed: int, times: int) -> Iterator[tuple[str, Map, Iterator[Query], float]]:
    """Yield indoor maps with queries on and off them, on other days and among people, and the tolerance."""
    for kind, length, speed, share, own, queries in SCENES:
        world = WORLDS[kind](length, seed)
        path = options.work / f"{kind}_{own}_{share}_{seed}.hetpr"
        lidar_map = kept_map(path, partial(Drive, world, own, speed=speed), 2, share)
        for day, (sensor, count) in enumerate(queries.items(), 1):
            drive = Drive(world, sensor, seed + day, reverse=day == 1, speed=speed / times, traffic=True)
            yield kind, lidar_map, with_truth(drive, count * times), 1.0


def with_truth(drive: Drive, count: int) -> Iterator[Query]:
    return ((submap, drive.truth.at(submap.stamp_ns)) for submap in submaps(drive, count))


def _real(options: Namespace) -> Iterator[tuple[str, Map, list[Query], float]]:
    recordings = shared_recordings()
    for name, stride in STRIDES.items() if recordings else ():
        split, views = recordings.splits()[name], recordings.views(name)
        for number, (mapped, seen) in enumerate((mapped, seen) for mapped in views for seen in views):
            if not (path := options.work / f"{name}_{mapped}.hetpr").exists():
                drive, settings = (
                    recordings.drive(name, "map", mapped),
                    Settings(aggregate=recordings.VIEWS[mapped][1]),
                )
                poses = Trajectory.from_matrices(drive.stamps_ns, drive.poses)
                build_map(_scans(drive), poses, path, settings, split.get("spacing", [5])[0])
            drive, frames = recordings.drive(name, "query", seen), recordings.VIEWS[seen][1]
            scans, doubtful = _scans(drive), np.subtract(split.get("doubtful", []), split["query"][0])
            odometry = Trajectory.from_matrices(drive.stamps_ns, recordings.drifting_odometry(drive.poses))
            lasts = [i for i in range(frames + number % stride, len(scans), stride) if i not in doubtful]
            queries = [
                (aggregate(scans[i - frames + 1 : i + 1], odometry, Settings()), drive.poses[i])
                for i in lasts
            ]
            yield name, Map(path), queries, split.get("tolerance", 3)


def _scans(drive) -> list[Scan]:
    return [Scan.from_array(*frame) for frame in zip(drive.clouds, drive.stamps_ns, strict=True)]


def _records(group: str, lidar_map: Map, queries: Iterator[Query], tolerance: float) -> Iterator[tuple]:
    """Yield, for each query with a fit, the evidence of that, of its two slides and of its close rivals.

    Real recordings have few look-alikes off the map, so there a query also counts as if its place were.
    """
    searcher = Recognizer(lidar_map).searcher
    for submap, truth in queries:
        fits = searcher.search(submap, None, None, 1).fits
        right = [np.less(separation(fit.pose, truth), (tolerance, 10)).all() for fit in fits]
        on_map = np.linalg.norm(lidar_map.route - truth[:3, 3], axis=1).min() < 7.5
        if fits:
            yield group, on_map, right[0], *_measured(fits)
        if group in STRIDES and any(right) and (others := list(compress(fits, np.logical_not(right)))):
            yield WITHHELD, False, False, *_measured(others)


def _measured(fits: list[Fit]) -> tuple[list[Evidence], list[float]]:
    best, rivals = fits[0], [rival for rival in fits[1:] if rival.sample is fits[0].sample]
    allowances = [-best.handicap, *(rival.handicap - best.handicap for rival in rivals), *[np.inf] * RIVALS]
    evidence = [fit.evidence for fit in (best, *best.slides, *rivals, *[best] * RIVALS)]
    return evidence[: 3 + RIVALS], allowances[: 1 + RIVALS]


def _scores(weights: Weights, evidence: np.ndarray, allowances: np.ndarray) -> np.ndarray:
    """Return what `judge` goes by, for all queries at once, as a share of what it asks for."""
    rules, (best, *others) = (
        Settings().verification,
        (Evidence(*counts.T) for counts in evidence.transpose(1, 0, 2)),
    )
    losses = [best.loss_at(slid, weights) / rules.min_constraint for slid in others[:2]]
    leads = [best.odds_of_being_mapped(weights), *(best.lead_over(rival, weights) for rival in others[2:])]
    margins = (leads + allowances.T) / rules.min_margin
    return np.min([*losses, *margins], axis=0) / UNIT * (best.overlap > rules.min_overlap)
