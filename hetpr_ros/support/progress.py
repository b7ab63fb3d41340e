"""Progress bars on standard error."""

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_hidden = threading.Event()


def hide_bars() -> None:
    """Show no more bars from this process: those of several workers would overwrite each other."""
    _hidden.set()


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, with a bar once they take long. A log gets fewer updates than a terminal."""
    pause = 0.5 if sys.stderr.isatty() else 5.0
    yield from tqdm(
        items, title, total, leave=False, disable=_hidden.is_set(), delay=pause, mininterval=pause
    )


def say(line: str) -> None:
    """Print a line of results without breaking a bar that shares its terminal."""
    (tqdm.write if sys.stdout.isatty() and sys.stderr.isatty() else print)(line)
