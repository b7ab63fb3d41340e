"""Whole commands on simulated 10 Hz bags, as users wait for them: wall time, memory and map size."""

import json
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hetpr_ros.errors import HetprError
from hetpr_ros.settings import LEARNED, METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import write_drive
from hetpr_ros.simulation.worlds import town

from .common import Rows, long_town

SEED = 23
# LiDAR and metres, at 10 m/s. The first two show how time grows.
DRIVES = (("ouster", 100), ("ouster", 1000), ("ouster", 2000), ("velodyne", 300), ("avia", 300))
POSES = "--poses", "/ground_truth"


def run(options: Namespace) -> Rows:
    yield "Command", "Input", "Cores", "Seconds", "Times real time", "Peak memory, MB", "Detail"
    work = options.work / "commands"
    site, report = work / "map.hetpr", work / "report"
    bags = {drive: [_bag(work, *drive, number) for number in (0, 1)] for drive in DRIVES}
    scoring = "--truth", "/ground_truth", "--odometry", "/odom", "-o", report
    cases = [
        *((METHODS[0], drive, 1) for drive in DRIVES[1:3]),
        *((METHODS[0], drive, 2) for drive in DRIVES),
    ]
    cases += [(method, DRIVES[0], 2) for method in METHODS[1:]]
    for method in METHODS:  # fills the kernel cache
        _timed(2, "build-map", bags[DRIVES[0]][0], *POSES, "-o", site, "--method", method)
        _timed(2, "evaluate", site, bags[DRIVES[0]][1], *scoring, "--method", method)

    yield _row(["--help"], "", 1)
    for method, drive, cores in cases:
        (mapping, query), chosen, label = (
            bags[drive],
            ("--method", method),
            "{}, {} m, ".format(*drive) + method,
        )
        seconds = drive[1] / 10
        row = _row(["build-map", mapping, *POSES, "-o", site, *chosen], label, cores, seconds)
        yield *row[:-1], f"{site.stat().st_size / drive[1] / 1e3:.0f} MB per km"
        row = _row(["evaluate", site, query, *scoring, *chosen], label, cores, seconds)
        stages = json.loads((report / "results.json").read_text())["timings_ms"]
        yield (
            *row[:-1],
            ", ".join(f"{stage} {times['median']:.0f}" for stage, times in stages.items()) + " ms",
        )
        if method == METHODS[0] and cores == 2:
            yield _row(
                ["locate", site, query, "--odometry", "builtin"], f"{label}, built-in odometry", 2, seconds
            )

    for kilometres in (1, 10, 100):
        world, large = long_town(options.work, kilometres, "ouster" if kilometres < 100 else "velodyne")
        Drive(world, "ouster", 2).scan(300).points().tofile(work / "scan.bin")
        yield _row(
            ["locate", large.path, work / "scan.bin", "--layout", "kitti"], f"one scan, {kilometres} km", 2
        )

    for metres in (100, 1000):
        config, output = work / "benchmark.yaml", work / "benchmark"
        pair = dict(zip(("map", "query"), (bag.name for bag in bags["ouster", metres]), strict=True))
        layout = {"source": "{sequence}", "topic": "/{sensor}/points", "truth": "/ground_truth"}
        config.write_text(
            json.dumps({"pairs": [pair], "sensors": ["ouster"], "methods": [METHODS[0]], **layout})
        )
        shutil.rmtree(output, ignore_errors=True)
        yield _row(
            ["benchmark", config, "--root", work, "-o", output], f"ouster, {metres} m, {METHODS[0]}", 2
        )
        if find_spec("torch"):
            shutil.rmtree(output)
            training = ["train", "drive", "--source", bags["ouster", metres][0], *POSES, "-o", output]
            yield _row([*training, "--minutes", 0], f"ouster, {metres} m, up to the first step", 2)

    if find_spec("torch"):  # untrained weights take as long to describe a cloud
        (mapping, query), label = bags[DRIVES[0]], f"ouster, {DRIVES[0][1]} m, {LEARNED}"
        weights = "--weights", output / "weights.safetensors"
        yield _row(["build-map", mapping, *POSES, "-o", site, "--method", LEARNED, *weights], label, 2)
        yield _row(["evaluate", site, query, *scoring, "--method", LEARNED], label, 2)


def _bag(work: Path, sensor: str, metres: int, number: int) -> Path:
    path = work / f"{sensor}_{metres}_{number}"
    if not path.exists():
        write_drive(path, Drive(town(metres, SEED), sensor, number))
    return path


def _row(words: list[Any], label: str, cores: int, recorded: float = 0.0) -> tuple[Any, ...]:
    """Return the quicker of two runs: the first may wait for the disk."""
    seconds, peak_mb = _timed(cores, *words)
    if words[0] not in ("benchmark", "train"):  # those would resume
        seconds, peak_mb = min((seconds, peak_mb), _timed(cores, *words))
    return f"`{words[0]}`", label, cores, seconds, recorded / seconds or "", round(peak_mb), ""


def _timed(cores: int, *words: Any) -> tuple[float, float]:
    """Run `hetpr` on some cores; return its wall time and its peak memory in MB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    # A child's peak would count this process's memory, so a small parent in between reports it.
    parent = (
        f"import os, resource, subprocess, sys, time; os.sched_setaffinity(0, {allowed}); "
        "start = time.perf_counter(); subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", parent, sys.executable, "-m", "hetpr_ros", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HetprError(f"`hetpr {words[0]}` failed: {done.stderr}")
    seconds, kib = map(float, done.stdout.split())
    return seconds, kib * 1.024e-3
