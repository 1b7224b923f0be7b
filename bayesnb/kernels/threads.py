"""Running the pieces of a job on threads.

The loops release the GIL and are serial. Numba's own thread pools are avoided, because each is
unsafe either after a fork or under calls from several threads.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_nested: ContextVar[bool] = ContextVar("nested", default=False)

# Below both sizes, the steps of a fit are so short that threads mostly wait for the GIL.
_THREADED_ROWS = 4000
_THREADED_CELLS = 100_000


@cache
def _pools(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


class _SerialBlas:
    """A context that keeps BLAS to one thread, since its own would fight with ours for the cores.

    The limit holds for the whole process, so the last of several jobs to end is the one to lift it.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._jobs = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._jobs == 0:
                self._limit = _pools("blas").limit(limits=1)
            self._jobs += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._jobs -= 1
            if self._jobs == 0:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


def thread_count() -> int:
    """The tightest of the limits set through the environment, threadpoolctl and Numba."""
    limits = [joblib.cpu_count(), *(pool["num_threads"] for pool in _pools("openmp").info())]
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[variable]))
    with suppress(KeyError, AttributeError, ValueError):
        numba = sys.modules["numba"]
        numba.threading_layer()  # raises unless the user has started Numba's threads
        limits.append(numba.get_num_threads())
    return max(1, min(limits))


@contextmanager
def threads_for(rows: int, columns: int) -> Iterator[None]:
    """Run a job of many steps on our threads alone, or on one thread if its table is small.

    BLAS's threads spin for a while after each call, and would take the cores from the next step.
    """
    is_small = rows < _THREADED_ROWS and rows * columns < _THREADED_CELLS
    token = _nested.set(is_small or _nested.get())
    try:
        with _serial_blas:
            yield
    finally:
        _nested.reset(token)


def in_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """`map(work, pieces)`, in order, with only a few results in memory at a time."""
    is_serial = len(pieces) < 2 or _nested.get()
    threads = 1 if is_serial else min(thread_count(), len(pieces))
    if threads == 1:
        yield from map(work, pieces)
        return
    context = copy_context()
    context.run(_nested.set, True)
    running: deque[Future[Result]] = deque()
    with _serial_blas, ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            running.append(pool.submit(context.copy().run, work, piece))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
