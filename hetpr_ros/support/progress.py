"""Progress on standard error: a bar on a terminal, and whole lines anywhere else."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

BAR_PAUSE = 0.5  # seconds before a bar appears, and between its updates
LINE_PAUSE = 10.0  # seconds between the lines of a log

Item = TypeVar("Item")
log = logging.getLogger(__name__)
_hidden = threading.Event()


def hide_bars() -> None:
    """Show no more progress from this process: the bars of several workers would overwrite each other."""
    _hidden.set()


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show how far they have come once they take long."""
    if _hidden.is_set():
        yield from items
    elif sys.stderr.isatty():
        yield from tqdm(items, title, total, leave=False, delay=BAR_PAUSE, mininterval=BAR_PAUSE)
    else:
        yield from _logged(items, title, total or (len(items) if isinstance(items, Sized) else None))


def _logged(items: Iterable[Item], title: str, total: int | None) -> Iterator[Item]:
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last >= LINE_PAUSE:
            last = time.monotonic()
            log.info("%s: %s", title, f"{done:,} of {total:,}" if total else f"{done:,}")


def say(line: str) -> None:
    """Print a line of results without breaking a bar that shares its terminal."""
    (tqdm.write if sys.stdout.isatty() and sys.stderr.isatty() else print)(line)
