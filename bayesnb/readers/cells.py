"""A column as it was written, and how to read it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.readers.numbers import POINT


class Column(NamedTuple):
    """Its `kind` is 'number', 'category', 'text' or 'date'. The rest is known from training."""

    kind: str
    levels: Sequence[Any] | None = None
    size: float | None = None  # of a typical number


class Raw(NamedTuple):
    """The cells of one column, the line of each, and what the format says its codes stand for."""

    name: str
    cells: pa.Array
    lines: np.ndarray
    value_labels: Mapping[Any, str] | None = None

    @property
    def text(self) -> pa.Array:
        return pc.replace_substring(self.cells.cast(pa.large_string()).fill_null(""), POINT, ".")

    def labelled(self) -> "Raw":
        """The same column, with each code that has a label spelt as that label."""
        if not self.value_labels:
            return self
        pairs = zip(self.cells.to_pylist(), self.text.to_pylist(), strict=True)
        cells = [self.value_labels.get(code, text).strip() for code, text in pairs]
        return Raw(self.name, pa.array(cells, pa.large_string()), self.lines)

    def blanked(self, where: np.ndarray) -> "Raw":
        """The same column, with the cells of some rows empty."""
        empty = "" if pa.types.is_large_string(self.cells.type) else None
        return self._replace(cells=pc.if_else(where, pa.scalar(empty, self.cells.type), self.cells))

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """Give the distinct cells, and each row's position among them."""
        coded = self.text.dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def sample(self, size: int, among: np.ndarray) -> list[str]:
        rows = np.flatnonzero(among)
        return self.text.take(rows[:: len(rows) // size + 1]).to_pylist()

    def first(self, where: np.ndarray) -> str:
        row = int(where.argmax())
        return f"{self.text[row].as_py()!r:.40} on line {self.lines[row]}"
