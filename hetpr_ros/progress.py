"""Progress bars on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
shown = True  # workers turn this off, as their bars would overwrite each other


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, with a bar once they take long. A log gets fewer updates than a terminal."""
    pause = 0.5 if sys.stderr.isatty() else 5.0
    yield from tqdm(items, title, total, leave=False, disable=not shown, delay=pause, mininterval=pause)
