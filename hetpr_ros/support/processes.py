"""Work in other processes, for what holds the interpreter's lock too long to share it among threads."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from ..errors import HetprError

_inherited: Any = None  # in a forked worker, the function that it stands in for


@contextmanager
def process_pool(count: int, start: str, remedy: str, inherited: Any = None) -> Iterator[Executor]:
    """Yield workers that end with this block or this process. `remedy` is for a lack of memory."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context(start), _start, (inherited,))
    try:
        yield pool
    except BaseException as error:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()  # a task can take an hour, and what it has not finished is never used
        if isinstance(error, BrokenExecutor):
            raise HetprError(f"a worker died, perhaps for lack of memory; {remedy}") from error
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def forked(function: Callable[..., Any], count: int) -> Iterator[Callable[..., Any]]:
    """Yield a stand-in for a function, which any thread may call, and which a copy of this process answers.

    No other thread may be at work when the block begins.
    """
    with process_pool(count, "fork", "free some, or allow fewer cores with taskset", function) as pool:
        pool.submit(int)  # the first task makes the copies
        yield lambda *arguments: pool.submit(_call_inherited, *arguments).result()


def _call_inherited(*arguments: Any) -> Any:
    return _inherited(*arguments)


def _start(inherited: Any) -> None:
    """Leave Ctrl-C to the parent, and exit if that is killed rather than wait for ever."""
    global _inherited
    _inherited = inherited
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
