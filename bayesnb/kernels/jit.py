"""How every loop is compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numba.extending

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def loop(function: Callable[..., Any]) -> Any:
    """Compile a function at its first call, and keep the code on disk where that is possible."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**_OPTIONS)(function)

    # If Numba's internals have changed in any way, its own public cache stays in place.
    with suppress(Exception):
        from bayesnb.kernels.checked_cache import replace_cache

        replace_cache(compiled)
    return compiled


def intrinsic(typed: Callable[..., Any]) -> Any:
    """Define an operation in LLVM's own terms. It sees the value of a constant argument."""
    return numba.extending.intrinsic(prefer_literal=True)(typed)
