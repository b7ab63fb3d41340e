"""Running tasks in this process, on local cores, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial

from ...errors import HetprError, one_line
from ...support.processes import process_pool
from ...support.progress import hide_bars, progress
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
        with process_pool(jobs, "spawn", "run again with fewer --jobs") as pool:
            yield partial(_run_on, pool)
    else:
        yield _run_here


def _run_here(tasks: Tasks, title: str) -> None:
    for task in progress(tasks, title):
        task.run()


def _run_on(executor: Executor, tasks: Tasks, title: str) -> None:
    futures = [executor.submit(_run_quietly, task, code_version()) for task in tasks]
    for future in progress(as_completed(futures), title, len(futures)):
        future.result()


def _run_quietly(task: Prepare | Locate, version: str) -> None:
    if version != code_version():
        raise HetprError("a worker has another version of hetpr_ros; install the same one everywhere")
    hide_bars()
    task.run()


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
