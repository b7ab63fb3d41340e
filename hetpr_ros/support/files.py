"""Where files go by default, and how they are written."""

import fcntl
import glob
import logging
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ..errors import HetprError

log = logging.getLogger(__name__)


def default_map() -> Path:
    """Return where `build-map` writes, and the node reads, unless told otherwise."""
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "hetpr" / "map.hetpr"


@contextmanager
def atomic_write(path: Path, text: bool = False, like: Path | None = None) -> Iterator[IO[Any]]:
    """Yield a file that takes the place of `path` only once it is complete and on disk.

    It has the owner and permissions of the file that it replaces, or else those of `like`.
    """
    if path.is_dir():
        raise HetprError(f"{path} is a folder; give the name of a file to write")
    if path.exists() and not path.is_file():
        raise HetprError(f"{path} is not a regular file; give the name of a file to write")
    path = path.resolve()  # write through a link rather than over it
    with _draft(path, folder=False) as draft:
        with draft.open("w", encoding="utf-8", newline="") if text else draft.open("rb+") as file:
            _copy_access(path if path.exists() else like, file)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _copy_access(model: Path | None, file: IO[Any]) -> None:
    if model is None or not model.exists():
        return
    status = model.stat()
    # Only root may give a file away, and some file systems know neither owners nor modes.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(file.fileno(), owner, group)
    with suppress(OSError):
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is replacing a file, and make the others wait in turn."""
    while path.is_file():
        with _opened(path) as handle:
            with suppress(OSError):  # some network file systems have no locks
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    log.info("waiting for another command that is writing %s", path)
                    fcntl.flock(handle, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(handle), path.stat()):  # or else it was replaced meanwhile
                yield
                return
    yield


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield where to create a folder, which is moved to `path` once it is complete."""
    if path.exists():
        raise HetprError(f"{path} exists already; remove it or choose another name")
    with _draft(path, folder=True) as scratch:
        yield scratch / path.name
        (scratch / path.name).rename(path)


@contextmanager
def _draft(path: Path, folder: bool) -> Iterator[Path]:
    """Yield an empty file or folder beside `path`. It is locked while in use, and removed afterwards.

    A process that is killed loses its lock, so the next writer of `path` knows which drafts to clear away.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError), _opened(old) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(old)
    while True:
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
        with ExitStack() as stack:
            (draft.mkdir if folder else draft.touch)(exist_ok=False)
            stack.callback(_remove, draft)
            with suppress(OSError):  # some network file systems have no locks; there, nothing is cleared
                fcntl.flock(stack.enter_context(_opened(draft)), fcntl.LOCK_EX)
            if draft.exists():  # unless another writer cleared it just before it was locked
                yield draft
                return


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDWR if path.is_file() and os.access(path, os.W_OK) else os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
