"""Where files go by default, and how they are written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from .errors import HetprError


def default_map() -> Path:
    """Return where `build-map` writes, and the node reads, unless told otherwise."""
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "hetpr" / "map.hetpr"


@contextmanager
def atomic_write(path: Path, text: bool = False) -> Iterator[IO[Any]]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    if path.is_dir():
        raise HetprError(f"{path} is a folder; give the name of a file to write")
    if path.exists() and not path.is_file():
        raise HetprError(f"{path} is not a regular file; give the name of a file to write")
    path = path.resolve()  # write through a link rather than over it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("x", encoding="utf-8", newline="") if text else draft.open("xb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield where to create a folder, which is moved to `path` once it is complete."""
    if path.exists():
        raise HetprError(f"{path} exists already; remove it or choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".part", ".", path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).rename(path)
