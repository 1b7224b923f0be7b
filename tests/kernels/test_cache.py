"""A cache of compiled code that is damaged or cannot be written costs only a compilation."""

import importlib
import sys

import pytest
from numba.core import caching

SOURCE = """
from bayesnb.kernels.jit import loop

@loop
def doubled(x):
    return 2 * x
"""


@pytest.fixture
def fresh_loop(tmp_path, monkeypatch):
    (tmp_path / "cached_loop.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def imported():
        sys.modules.pop("cached_loop", None)
        return importlib.import_module("cached_loop").doubled

    return imported


def flipped(content):
    middle = len(content) // 3
    return (
        content[:middle]
        + bytes(byte ^ 255 for byte in content[middle:][:9])
        + content[middle + 9 :]
    )


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:60], flipped])
def test_damaged_files_are_replaced(fresh_loop, tmp_path, pattern, damage):
    assert fresh_loop()(2) == 4
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    for hits in (0, 1):
        doubled = fresh_loop()
        assert doubled(2) == 4
        assert sum(doubled.stats.cache_hits.values()) == hits


@pytest.mark.parametrize(
    ("owner", "method"),
    [(caching.IndexDataCacheFile, "_open_for_write"), (caching._CacheLocator, "ensure_cache_path")],
    ids=["full disk", "read-only"],
)
def test_a_cache_that_cannot_be_written_is_done_without(fresh_loop, monkeypatch, owner, method):
    def refuse(*_):
        raise OSError("cannot write")

    monkeypatch.setattr(owner, method, refuse)
    assert fresh_loop()(2) == 4


def test_numbas_own_cache_serves_if_its_internals_change(fresh_loop, monkeypatch):
    monkeypatch.setitem(sys.modules, "bayesnb.kernels.checked_cache", None)  # the import now fails
    for hits in (0, 1):
        doubled = fresh_loop()
        assert doubled(2) == 4
        assert sum(doubled.stats.cache_hits.values()) == hits
