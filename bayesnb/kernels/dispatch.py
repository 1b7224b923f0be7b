"""Choosing between the compiled loops and plain NumPy.

The choice follows from the size of the work alone, never from what happens to be compiled
already, so that the same call gives the same bits in every process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

# Below this many cells, NumPy is done before Numba has loaded its cache.
LARGE = 500_000
# Up to this many cells, NumPy grows a forest in some tens of milliseconds.
SMALL_TABLE = 5000

_choice: ContextVar[bool | None] = ContextVar("compiling", default=None)


def numba_loops_for(cells: int, module: str = "loops") -> Any:
    """A `module` of compiled loops if work on this many `cells` is worth it, else `None`."""
    choice = _choice.get()
    if choice is None:
        choice = cells >= LARGE
    return import_module(f"bayesnb.kernels.{module}") if choice else None


def compiles_terms(training_cells: float, cells: int) -> bool:
    """Whether the evidence terms of a model run in compiled loops, on a piece of this many `cells`.

    A model of many `training_cells` has loaded them already, and even one row is faster in them.
    """
    return training_cells > SMALL_TABLE or cells > 10 * SMALL_TABLE


@cache
def term_kernels(compiled: bool) -> Any:
    """Import the loops for the evidence terms, or their twins in NumPy."""
    return import_module("bayesnb.kernels.terms" if compiled else "bayesnb.kernels.plain_terms")


@cache
def forest_kernels(compiled: bool) -> Any:
    """Import the loops for the forest, or their twins in NumPy."""
    return import_module("bayesnb.kernels.forest" if compiled else "bayesnb.kernels.plain_forest")


@contextmanager
def compiling(choice: bool | None) -> Iterator[None]:
    """Settle the choice for a job whose pieces are small, whatever their size."""
    token = _choice.set(_choice.get() if choice is None else choice)
    try:
        yield
    finally:
        _choice.reset(token)


def readonly(values: np.ndarray) -> np.ndarray:
    """A read-only view in a type that the loops take, so that few variants are compiled."""
    if values.dtype.char not in "fdlqi" or not values.dtype.isnative:
        values = values.astype(float)
    view = values.view()
    view.flags.writeable = False
    return view
