"""A cache of compiled code that survives damaged files and folders that cannot be written.

It extends classes that Numba does not promise to keep. `jit` does without it if they change.
"""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize


class _CheckedCode(caching.CompileResultCacheImpl):
    """Machine code is stored with a checksum, because LLVM aborts the process on damaged code."""

    def reduce(self, result: Any) -> Any:
        payload = serialize.dumps(super().reduce(result))
        return zlib.crc32(payload), payload

    def rebuild(self, context: Any, stored: Any) -> Any:
        checksum, payload = stored
        if zlib.crc32(payload) != checksum:
            raise ValueError("the cached code is damaged")
        return super().rebuild(context, pickle.loads(payload))


class _CheckedCache(caching.FunctionCache):
    """A cache that cannot be read or written costs a compilation, and never an error."""

    _impl_class = _CheckedCode

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(*arguments, **keywords)
        with suppress(Exception):
            self.flush()
        return None

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments, **keywords)


def replace_cache(compiled: Any) -> None:
    """Put a checked cache in the place of the one that Numba has given a `compiled` function."""
    if isinstance(compiled._cache, caching.FunctionCache):
        compiled._cache = _CheckedCache(compiled.py_func)
