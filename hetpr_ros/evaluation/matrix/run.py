"""Planning a benchmark: which files it needs, which of them the cache lacks, and the scored result."""

import fcntl
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import HetprError
from ...maps.map import Map
from ...methods import create_method
from ...settings import LEARNED
from ...support.files import atomic_write
from ..protocol import Evaluation
from .config import Config, Pair
from .inputs import Input, code_version, digest, find_inputs
from .tasks import Locate, Prepare, earlier_places, read_answers, read_truth
from .workers import workers

log = logging.getLogger(__name__)


class Cell(NamedTuple):
    pair: Pair
    method: str
    map_sensor: str
    query_sensor: str


class _Files(NamedTuple):
    map: Path
    queries: Path
    answers: Path
    excluded: float | None  # seconds, in a loop closure


def run_benchmark(
    config: Config, folder: Path, jobs: int = 1, scheduler: str | None = None
) -> dict[Cell, Evaluation]:
    """Compute what the cache in `folder` lacks, and score every cell."""
    inputs, folder = find_inputs(config, chain(*config.pairs)), folder.resolve()
    cells = [Cell(*parts) for parts in product(config.pairs, config.methods, config.sensors, config.sensors)]
    learned = create_method(config.settings_for(LEARNED)).equip({}) if LEARNED in config.methods else {}
    with claimed(folder):
        if learned:
            config = replace(config, weights=str(_keep(learned["weights"].tobytes(), folder)))
        files = {cell: _files(cell, config, inputs, folder) for cell in cells}
        preparations, searches = _plan(files, config, inputs)
        log.info(
            "%d recordings to read, and %d maps to search with a method", len(preparations), len(searches)
        )
        with workers(jobs, scheduler) as run:
            run(preparations, "reading recordings")
            run(searches, "locating")
    open_map = cache(Map)
    return {cell: _score(open_map(own.map), own, config.radius) for cell, own in files.items()}


def _keep(weights: bytes, folder: Path) -> Path:
    """Copy weights into the cache, where workers find them and no training run replaces them."""
    path = folder / f"{hashlib.sha256(weights).hexdigest()[:20]}.safetensors"
    if not path.exists():
        with atomic_write(path) as file:
            file.write(weights)
    return path


def _files(cell: Cell, config: Config, inputs: dict[tuple[str, str], Input], folder: Path) -> _Files:
    """Name each file by all that shapes it, so that a stale one is never found."""
    settings = config.settings_for(cell.method)
    mapped, queried = inputs[cell.pair.map, cell.map_sensor], inputs[cell.pair.query, cell.query_sensor]
    clouds = [
        code_version(),
        settings.aggregate,
        settings.anchor,
        settings.deskew,
        settings.max_range,
        settings.voxel,
    ]
    clouds.append(settings.needs.counted_voxel)
    lidar_map = digest(mapped.fingerprint, clouds, config.place_spacing)
    queries = digest(queried.fingerprint, queried.motion, clouds, config.query_spacing)
    excluded = config.exclude_seconds if cell.pair.query == cell.pair.map else None
    answers = digest(lidar_map, queries, settings.flat(), excluded)
    return _Files(
        folder / f"{lidar_map}.hetpr", folder / f"{queries}.queries", folder / f"{answers}.json", excluded
    )


def _plan(
    files: dict[Cell, _Files], config: Config, inputs: dict[tuple[str, str], Input]
) -> tuple[list[Prepare], list[Locate]]:
    preparations = {
        name: Prepare(recording, {}, {}, config.place_spacing, config.query_spacing)
        for name, recording in inputs.items()
    }
    searches: dict[tuple[Path, str], Locate] = {}
    for cell, own in files.items():
        settings = config.settings_for(cell.method)
        if not own.map.exists():
            preparations[cell.pair.map, cell.map_sensor].maps.setdefault(own.map, settings)
        if not own.queries.exists():
            preparations[cell.pair.query, cell.query_sensor].queries.setdefault(own.queries, settings)
        if not own.answers.exists():
            search = searches.setdefault((own.map, cell.method), Locate(own.map, settings, {}))
            search.jobs[own.answers] = own.queries, own.excluded
    return [task for task in preparations.values() if task.maps or task.queries], list(searches.values())


def _score(lidar_map: Map, own: _Files, radius: float) -> Evaluation:
    answers = read_answers(own.answers)
    allowed = [np.ones(len(lidar_map), bool)] * len(answers)
    if own.excluded is not None:
        allowed = [earlier_places(lidar_map, answer.stamp_ns, own.excluded) for answer in answers]
    return Evaluation(lidar_map, answers, read_truth(own.queries), radius, allowed)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder, and clear away what a killed one left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HetprError(f"another run is using {folder}; wait for it, or choose another -o") from None
        for draft in folder.glob(".*.part"):
            draft.unlink()
        yield
