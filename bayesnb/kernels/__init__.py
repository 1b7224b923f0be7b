"""Compiled loops over plain arrays, and the rules for when and on how many threads they run."""

from bayesnb.kernels.dispatch import (
    compiles_terms,
    compiling,
    forest_kernels,
    numba_loops_for,
    readonly,
    term_kernels,
)
from bayesnb.kernels.threads import in_threads, thread_count, threads_for

__all__ = [
    "compiles_terms",
    "compiling",
    "forest_kernels",
    "in_threads",
    "numba_loops_for",
    "readonly",
    "term_kernels",
    "thread_count",
    "threads_for",
]
