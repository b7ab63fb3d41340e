"""Running tasks in this process, on local cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial

from ..errors import HetprError, one_line
from ..progress import hide_bars, progress
from .inputs import code_version
from .tasks import Locate, Prepare

Tasks = Sequence[Prepare | Locate]
CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int, scheduler: str | None) -> Iterator[Callable[[Tasks, str], None]]:
    """Yield a function that runs tasks, under a title, until all are done."""
    if scheduler:
        with _cluster(scheduler) as executor:
            yield partial(_run_on, executor)
    elif jobs > 1:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _end_with_parent)
        try:
            yield partial(_run_on, pool)
        except BaseException:
            for child in multiprocessing.active_children():
                child.kill()  # a task can take an hour, and what it has not finished is never used
            raise
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield _run_here


def _run_here(tasks: Tasks, title: str) -> None:
    for task in progress(tasks, title):
        task.run()


def _run_on(executor: Executor, tasks: Tasks, title: str) -> None:
    futures = [executor.submit(_run_quietly, task, code_version()) for task in tasks]
    try:
        for future in progress(as_completed(futures), title, len(futures)):
            future.result()
    except BrokenExecutor as error:
        raise HetprError("a worker died, perhaps for lack of memory; run again with fewer --jobs") from error


def _run_quietly(task: Prepare | Locate, version: str) -> None:
    if version != code_version():
        raise HetprError("a worker has another version of hetpr_ros; install the same one everywhere")
    hide_bars()
    task.run()


def _end_with_parent() -> None:
    """Make a worker exit when its parent is killed, rather than wait for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise HetprError("--scheduler needs Dask; run `pip install '.[dask]'` in the repository") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HetprError(f"cannot reach a Dask scheduler ({one_line(error)}); check --scheduler") from error
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("the scheduler has no workers yet; waiting for some")
        yield client.get_executor(pure=False)
