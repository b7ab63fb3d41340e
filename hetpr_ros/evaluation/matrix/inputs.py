"""Finding and checking every recording before any long work starts."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ...errors import HetprError
from ...sources.recordings import open_scans
from ...support.progress import progress
from .config import NO_MOTION, TRUTH, Config

SHOWN_PROBLEMS = 3


@dataclass(frozen=True)
class Input:
    """One sensor's recording of one sequence."""

    source: Path
    topic: str | None
    truth: str
    motion: str | None  # the poses that a query's frames are merged by
    fingerprint: str


def find_inputs(config: Config, sequences: Iterable[str]) -> dict[tuple[str, str], Input]:
    """Return the inputs by sequence and sensor, or raise one error for all that are unusable."""
    queried = {pair.query for pair in config.pairs}
    sequences = dict.fromkeys(sequences)
    inputs = {}
    problems: dict[str, None] = {}
    for sequence, sensor in progress([(a, b) for a in sequences for b in config.sensors], "checking inputs"):
        try:
            inputs[sequence, sensor] = _input(config, sequence, sensor, sequence in queried)
        except HetprError as error:
            problems[str(error)] = None
    if problems:
        more = f" | and {len(problems) - SHOWN_PROBLEMS} more" if len(problems) > SHOWN_PROBLEMS else ""
        raise HetprError(" | ".join(list(problems)[:SHOWN_PROBLEMS]) + more)
    return inputs


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:20]


@cache
def code_version() -> str:
    """Return a hash of the package's source, so that no result outlives the code that made it."""
    return digest([file.read_text("utf-8") for file in sorted(Path(__file__).parents[2].rglob("*.py"))])


def _input(config: Config, sequence: str, sensor: str, queried: bool) -> Input:
    def filled(pattern: str) -> str:
        pattern = pattern.replace("{sensor_lower}", sensor.lower()).replace("{sensor}", sensor)
        return pattern.replace("{sequence}", sequence)

    def poses(pattern: str) -> str:
        file = config.root / filled(pattern)
        return str(file) if file.is_file() or file.suffix else filled(pattern)

    source, topic, truth = (
        config.root / filled(config.source),
        filled(config.topic) or None,
        poses(config.truth),
    )
    if not source.exists():
        raise HetprError(f"there is no sequence {source}; add it, or leave it out")
    motion = None
    if queried and config.motion != NO_MOTION:
        motion = truth if config.motion == TRUTH else poses(config.motion)
    return checked_input(source, topic, truth, motion)


def checked_input(
    source: Path, topic: str | None, truth: str, motion: str | None = None, **hints: Any
) -> Input:
    scans, named = open_scans(source, topic, **hints), list(dict.fromkeys([truth, motion or truth]))
    for name in named:
        scans.poses(name).frames.doubt(scans.frame_id, name)
    # The change time catches a file that was replaced by one of the same size and modification time.
    stats = ((file, file.stat()) for file in scans.files(*named))
    files = [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
    return Input(source, topic, truth, motion, digest(files, topic, truth, hints))
