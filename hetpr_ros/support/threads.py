"""Work on several cores with threads, as kernels release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Submit = Callable[[Callable[[], Any], Callable[[Any], None]], None]
MOST_THREADS = 4  # beyond this, they mostly wait for the interpreter


def cores() -> int:
    """Return how many cores to work on."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, MOST_THREADS)


@contextmanager
def pipeline(ahead: int = 4) -> Iterator[Submit]:
    """Yield `submit(work, then)`. Work runs on any core; each `then` gets its result here, in order.

    Up to `ahead` pieces of work per core are held.
    """
    if (threads := cores()) == 1:
        yield lambda work, then: then(work())
        return
    pending = deque[tuple[Future, Callable[[Any], None]]]()

    def submit(work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        pending.append((pool.submit(work), then))
        while pending and (pending[0][0].done() or len(pending) > ahead * threads):
            future, then = pending.popleft()
            then(future.result())

    with ThreadPoolExecutor(threads + 1) as pool:  # the spare one works while another waits
        yield submit
        for future, then in pending:
            then(future.result())


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield what `map` would, working on a few items ahead."""
    done: deque[Result] = deque()
    with pipeline() as submit:
        for item in items:
            submit(partial(work, item), done.append)
            while done:
                yield done.popleft()
    yield from done
