"""What every format is read into: named columns of raw cells, in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bayesnb.readers.cells import Column


class Chunk(NamedTuple):
    """Consecutive rows: their line numbers, and one array of cells for each column."""

    lines: np.ndarray
    columns: list[pa.Array]


@dataclass
class RawTable:
    """The content of a file before any value is interpreted."""

    form: str  # in words, for the user
    header: list[str] | None
    width: int
    chunks: Iterator[Chunk]
    declared: dict[int, Column] = field(default_factory=dict)  # by the format itself
    aside: list[int] = field(default_factory=list)  # columns that it says are no features
    weights: dict[int, str] = field(default_factory=dict)  # by line, of the rows read so far
    sep: str | None = None
    value_labels: dict[int, dict[Any, str]] = field(default_factory=dict)  # by column


def chunk_rows(width: int) -> int:
    """How many rows of a table of this `width` to read at once."""
    return int(np.clip(400_000 // max(width, 1), 100, 20_000))
