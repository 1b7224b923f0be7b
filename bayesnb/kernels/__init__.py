"""Compiled loops over plain arrays, and the rules for when and on how many threads they run."""

from bayesnb.kernels.dispatch import compiled, compiling, frozen
from bayesnb.kernels.threads import in_threads, thread_count

__all__ = ["compiled", "compiling", "frozen", "in_threads", "thread_count"]
