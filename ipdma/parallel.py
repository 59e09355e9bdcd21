"""Long loops: spread over cores when that pays, with progress, and with draws that ignore the workers."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]

WORKER_START_SECONDS = 3.0
THREAD_START_SECONDS = 0.3

_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_in_task: ContextVar[bool] = ContextVar("in_task", default=False)


def generator(seed: int, *names: str | int) -> np.random.Generator:
    """Random numbers that depend only on the project's seed and on what they are for."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


@contextmanager
def reporting_progress(callback: Progress) -> Iterator[None]:
    """Have each loop call `callback(label, done, total)`."""
    token = _progress.set(callback)
    try:
        yield
    finally:
        _progress.reset(token)


def workers(jobs: int, private_folder: Path) -> parallel_config:
    """Have loops use `jobs` workers, which share large arrays through files in `private_folder`."""
    if str(private_folder).isascii():
        return parallel_config(n_jobs=jobs, temp_folder=str(private_folder))
    # joblib fails on any other path, even one that it never writes to. So each worker gets a copy instead.
    unused = Path(private_folder.anchor, "ipdma-unused")
    return parallel_config(n_jobs=jobs, temp_folder=str(unused), max_nbytes=None)


def map_tasks(
    function: Callable[[Item], Result], items: Iterable[Item], label: str, threads: bool = False
) -> list[Result]:
    """`function` of each item, in order, on the workers of joblib's active `parallel_config`.

    The first task is timed, and a loop that would end before workers could start stays in this process.
    `threads` suits tasks that spend their time in numpy on large shared arrays. Only the outermost loop
    with several tasks is spread.
    """
    tasks = list(items)
    if _in_task.get() or len(tasks) < 2:
        return [function(item) for item in tasks]
    report = _progress.get() or (lambda *_: None)
    started = time.perf_counter()
    results = [_run_task(function, tasks[0])]
    worth_spreading = (time.perf_counter() - started) * (len(tasks) - 1) > (
        THREAD_START_SECONDS if threads else WORKER_START_SECONDS
    )
    rest: Iterable[Result] = (_run_task(function, item) for item in tasks[1:])
    if worth_spreading:
        workers = Parallel(backend="threading" if threads else None, return_as="generator")
        rest = workers(delayed(_run_task)(function, item) for item in tasks[1:])
    for result in rest:
        results.append(result)
        report(label, len(results), len(tasks))
    return results


def _run_task(function: Callable[[Item], Result], item: Item) -> Result:
    token = _in_task.set(True)
    try:
        return function(item)
    finally:
        _in_task.reset(token)
