"""The base of all fitted state."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

Result = TypeVar("Result")


class Record:
    """A frozen dataclass of arrays, plain values and other records.

    Whatever is built from records can be saved without pickle. A model file names a record of
    your own by its class and its fields.
    """


def once_per_record(function: Callable[[Any], Result]) -> Callable[[Any], Result]:
    """Keep a function's result while its record lives, but outside it, so that it is not saved."""
    results: WeakKeyDictionary[Any, Result] = WeakKeyDictionary()

    @wraps(function)
    def kept(record: Any) -> Result:
        if (result := results.get(record)) is None:
            result = results[record] = function(record)
        return result

    return kept


def same(first: Any, second: Any) -> bool:
    """Equality that looks inside records, containers and arrays."""
    if first is second:
        return True
    if isinstance(first, Record):
        return type(first) is type(second) and same(vars(first), vars(second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if hasattr(first, "axes") or hasattr(second, "axes"):  # pandas objects, whose labels count
        return type(first) is type(second) and bool(first.equals(second))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return bool(np.array_equal(first, second))
