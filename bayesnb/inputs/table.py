"""One view of arrays, sparse matrices and data frames, which copies only what it is asked for."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.inputs.dates import as_days
from bayesnb.inputs.dict_rows import are_dicts, frame_of_dicts

Positions = range | np.ndarray

_FEW_ROWS = 32


class Table(ABC):
    """Cells with column names and row numbers, both of which errors quote."""

    def __init__(self, cells: Any, names: Sequence[Any], index: Any = None) -> None:
        self.cells = cells
        self.names = names
        self.index = range(cells.shape[0]) if index is None else index

    @cached_property
    def _factorized(self) -> dict[Any, Any]:
        """What `levels.factorize` has found in each column of these rows, by name."""
        return {}

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def stored(self) -> int:
        """How many cells are held in memory."""
        return len(self) * self.width

    def rows(self, which: slice | np.ndarray) -> Self:
        """A slice of the rows, or those at some positions."""
        return type(self)(self._rows(which), self.names, self._row_numbers(which))

    def _row_numbers(self, which: slice | np.ndarray) -> Any:
        """Return `index[which]`, without writing out a range for the sake of a few of its rows."""
        index = self.index
        if isinstance(which, slice) or not isinstance(index, range):
            return index[which]
        positions = np.asarray(which)
        if positions.dtype == bool:
            positions = np.flatnonzero(positions)
        from_start = positions.astype(int) % len(index)
        return index.start + index.step * from_start

    def columns(self, positions: Positions) -> Self:
        """The columns at some positions."""
        if not isinstance(positions, range):
            names = [self.names[position] for position in positions]
            return type(self)(self._columns(positions), names, self.index)
        if len(positions) == self.width:
            return self
        span = slice(positions.start, positions.stop)
        return type(self)(self._columns(span), self.names[span], self.index)

    @property
    def numeric(self) -> bool:
        """Whether every column is stored as numbers."""
        return True

    def _rows(self, which: slice | np.ndarray) -> Any:
        return self.cells[which]

    def _columns(self, positions: slice | np.ndarray) -> Any:
        return self.cells[:, positions]

    def renamed(self, names: Sequence[Any]) -> Self:
        twin = copy(self)
        twin.names = names
        twin._factorized = {}
        return twin

    def with_numbers(self, values: np.ndarray) -> "Table":
        """Other cells under the same names and row numbers."""
        return ArrayTable(values, self.names, self.index)

    def with_columns(self, positions: Any, values: np.ndarray) -> "Table":
        """A copy in which the columns at some `positions` hold other `values`."""
        cells = self.numbers().astype(float)
        cells[:, positions] = values
        return self.with_numbers(cells)

    def as_frame(self) -> "FrameTable":
        columns = {j: self.column(j).reset_index(drop=True) for j in range(self.width)}
        return FrameTable(
            pd.DataFrame(columns).set_axis(self.names, axis=1), self.names, self.index
        )

    def stacked(self, other: Self) -> Self:
        """These rows and then the `other` ones, numbered afresh."""
        return type(self)(self._stacked(other.cells), self.names)

    @abstractmethod
    def _stacked(self, cells: Any) -> Any: ...

    @abstractmethod
    def column(self, position: int) -> pd.Series:
        """One column, as it was given."""

    def listed(self, position: int) -> list[Any]:
        """One column as Python values, `None` where missing."""
        return self.column(position).to_numpy(object, copy=True, na_value=None).tolist()

    @abstractmethod
    def numbers(self) -> np.ndarray:
        """All cells as a dense numeric array, NaN where missing. It may be a view of the input.

        Dates and durations are in days.
        """

    def nonzeros(self) -> sparse.csr_array:
        """All cells as a sparse numeric matrix, NaN where missing. It may hold duplicates."""
        return sparse.csr_array(self.numbers(), dtype=float)

    def missing(self) -> sparse.csr_array:
        """Which cells are missing."""
        return sparse.csr_array(np.asarray(pd.isna(self.cells)))

    def floats(self) -> np.ndarray:
        """All cells as float64, NaN where missing, after checking that none is infinite."""
        values = self.numbers().astype(float, copy=False)
        self.reject(values, np.isinf, "replace it, or leave the cell empty")
        return values

    def reject(self, values: Any, is_bad: Callable[[np.ndarray], Any], advice: str) -> None:
        """Raise a `ValueError` about the first of `values`, dense or CSR, that `is_bad`."""
        bad = is_bad(values if isinstance(values, np.ndarray) else values.data)
        if not bad.any():
            return
        first = int(bad.argmax())
        if isinstance(values, np.ndarray):
            row, position = divmod(first, self.width)
        else:
            row = int(np.searchsorted(values.indptr, first, "right")) - 1
            position = values.indices[first]
        raise self.error(row, position, f"{values[row, position]:g}", advice)

    def error(self, row: int, position: int, value: str, advice: str) -> ValueError:
        return ValueError(
            f"column {self.names[position]!r} has {value} in row {self.index[row]}; {advice}"
        )


class ArrayTable(Table):
    def _stacked(self, cells: np.ndarray) -> np.ndarray:
        return np.vstack([self.cells, cells])

    def column(self, position: int) -> pd.Series:
        return pd.Series(self.cells[:, position], copy=False)

    def numbers(self) -> np.ndarray:
        return self.cells


class SparseTable(Table):
    @property
    def stored(self) -> int:
        return self.cells.nnz

    def _rows(self, which: slice | np.ndarray) -> sparse.csr_array:
        if not isinstance(which, slice) or which.step is not None:
            return self.cells[which]
        # SciPy's slicing and its constructor both copy the non-zeros.
        start, stop, _ = which.indices(len(self))
        first, last = self.cells.indptr[[start, stop]]
        view = sparse.csr_array((stop - start, self.width), dtype=self.cells.dtype)
        view.data, view.indices = self.cells.data[first:last], self.cells.indices[first:last]
        view.indptr = self.cells.indptr[start : stop + 1] - first
        return view

    def _stacked(self, cells: sparse.csr_array) -> sparse.csr_array:
        return sparse.vstack([self.cells, cells])

    def column(self, position: int) -> pd.Series:
        return pd.Series(self.cells[:, [position]].toarray().ravel())

    def numbers(self) -> np.ndarray:
        return self.cells.toarray()

    def nonzeros(self) -> sparse.csr_array:
        return self.cells

    def with_columns(self, positions: Any, values: np.ndarray) -> Table:
        replaced = np.asarray(positions)
        kept = np.setdiff1d(np.arange(self.width), replaced)
        joined = sparse.hstack([self.cells[:, kept], sparse.csr_array(values)], format="csr")
        return SparseTable(joined[:, np.argsort(np.r_[kept, replaced])], self.names, self.index)

    def missing(self) -> sparse.csr_array:
        cells = self.cells
        return sparse.csr_array((np.isnan(cells.data), cells.indices, cells.indptr), cells.shape)


class FrameTable(Table):
    def columns(self, positions: Positions) -> Self:
        part = super().columns(positions)
        part._factorized = self._factorized
        return part

    def _rows(self, which: slice | np.ndarray) -> pd.DataFrame:
        return self.cells.iloc[which]

    def _columns(self, positions: slice | np.ndarray) -> pd.DataFrame:
        return self.cells.iloc[:, positions]

    def with_columns(self, positions: Any, values: np.ndarray) -> Table:
        cells = self.cells.copy(deep=False)
        for position, column in zip(positions, values.T, strict=True):
            cells.isetitem(position, column)
        return FrameTable(cells, self.names, self.index)

    def _stacked(self, cells: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([self.cells, cells], ignore_index=True)

    def column(self, position: int) -> pd.Series:
        return self.cells.iloc[:, position]

    @property
    def numeric(self) -> bool:
        dtypes = set(self.cells.dtypes)
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)

    def numbers(self) -> np.ndarray:
        if self.numeric:
            return self.cells.to_numpy()
        return np.stack([self._parsed(j) for j in range(self.width)]).T

    def _parsed(self, position: int) -> np.ndarray:
        given = self.column(position)
        parsed = given
        if given.dtype.kind not in "biuf":
            if (days := as_days(given)) is not None:
                return days
            parsed = pd.to_numeric(given.astype(object), errors="coerce")
            unreadable = (given.notna() & (parsed.isna() | (parsed.dtype.kind == "c"))).to_numpy()
            if unreadable.any():
                row = int(unreadable.argmax())
                advice = "give a number, leave the cell empty, or choose another family for it"
                raise self.error(row, position, repr(given.iloc[row]), advice)
        return parsed.to_numpy(float, na_value=np.nan)


class FewRows(FrameTable):
    """A frame so short that each call into pandas would cost more than the work on its cells.

    They are held as `objects`, and the frame is made only if something asks for it.
    """

    def __init__(
        self, cells: Any, names: Sequence[Any], index: Any = None, objects: Any = None
    ) -> None:
        self._frame = cells
        self.names = names
        self._objects = cells.to_numpy(object) if objects is None else objects
        self.index = range(len(self._objects)) if index is None else index

    @cached_property
    def cells(self) -> pd.DataFrame:  # type: ignore[override]
        return self._frame if isinstance(self._frame, pd.DataFrame) else self._frame()

    def columns(self, positions: Positions) -> Self:
        if isinstance(positions, range) and len(positions) == self.width:
            return self
        kept = np.asarray(positions, int)
        names = [self.names[position] for position in kept.tolist()]
        part = type(self)(lambda: self._columns(kept), names, self.index, self._objects[:, kept])
        part._factorized = self._factorized
        return part

    def listed(self, position: int) -> list[Any]:
        cells = self._objects[:, position].tolist()
        return [v if type(v) is str or pd.isna(v) is not True else None for v in cells]

    def numbers(self) -> np.ndarray:
        if set(map(type, self._objects.flat)) <= {int, float}:
            return self._objects.astype(float)
        return super().numbers()


def as_table(X: Any) -> Table:
    """View an array, a sparse matrix, or a pandas or polars table as a `Table`."""
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray:
        return _from_array(X)
    if type(X) is list and 0 < len(X) <= _FEW_ROWS and all(type(text) is str for text in X):
        objects = np.array(X, object)[:, None]
        return FewRows(lambda: pd.DataFrame(objects).infer_objects(), range(1), None, objects)
    if are_dicts(X):
        X = frame_of_dicts(X)
    elif isinstance(X, dict) and not sparse.issparse(X):
        raise ValueError("X is a dict; pass one row as [X], or columns as pandas.DataFrame(X)")
    if sparse.issparse(X):
        _require_real_matrix(X)
        return SparseTable(sparse.csr_array(X), range(X.shape[1]))
    if not isinstance(X, pd.DataFrame | pd.Series):
        X = _from_other_library(X)
    named = isinstance(X, pd.Series) and isinstance(X.name, str)
    if (named and _all_strings(X)) or _are_token_lists(X):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            twice = X.columns[X.columns.duplicated()][0]
            raise ValueError(f"column {twice!r} appears twice; rename or drop one of them")
        few = len(X) <= _FEW_ROWS and X.shape[1] <= 1000
        return (FewRows if few else FrameTable)(X, X.columns.tolist())
    if isinstance(X, np.ma.MaskedArray):
        return _from_array(np.ma.filled(X.astype(float), np.nan))
    values = np.asarray(X)
    # NumPy gives a list of mixed rows one type: numbers become strings, and booleans numbers.
    listed = isinstance(X, list) and values.ndim == 2 and len(X) > 0
    if values.dtype.kind in "US" or (listed and any(isinstance(cell, bool) for cell in X[0])):
        values = np.asarray(X, dtype=object)
    return _from_array(values)


def numbers_at(table: Table, positions: np.ndarray) -> np.ndarray:
    """Return the columns at some positions, of which there may be none, as float64."""
    if not len(positions):
        return np.empty((len(table), 0))
    if not np.array_equal(positions, np.arange(table.width)):
        table = table.columns(positions)
    return table.numbers().astype(float, copy=False)


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection."""
    return "dask" in sys.modules and hasattr(type(X), "to_delayed")


def _are_token_lists(X: Any) -> bool:
    lists = list | tuple | np.ndarray
    return isinstance(X, pd.Series) and any(isinstance(cell, lists) for cell in X.iloc[:100])


def _all_strings(values: Any) -> bool:
    if values.dtype.kind not in "OUT":
        return False
    return all(isinstance(value, str) for value in pd.Series(values, dtype=object).dropna())


def _from_other_library(X: Any) -> Any:
    """A pandas view of whatever narwhals knows; anything else unchanged."""
    native = None if is_lazy(X) else nw.from_native(X, pass_through=True, allow_series=True)
    if is_lazy(X) or isinstance(native, nw.LazyFrame):
        raise ValueError(
            "X is lazy, and this needs its rows in memory; collect or compute it first"
        )
    if isinstance(native, nw.Series):
        return native.to_pandas().rename(native.name or None)
    if not isinstance(native, nw.DataFrame):
        return X
    columns = {
        column.name: column.to_numpy() if column.dtype.is_numeric() else column.to_pandas()
        for column in native.iter_columns()
    }
    return pd.DataFrame(columns, copy=False)


def _from_array(values: np.ndarray) -> Table:
    if values.ndim == 1 and _all_strings(values):
        values = values[:, None]
    _require_real_matrix(values)
    if values.dtype.kind in "biuf":
        return ArrayTable(values, range(values.shape[1]))
    return FrameTable(pd.DataFrame(values).infer_objects(), range(values.shape[1]))


def _require_real_matrix(values: Any) -> None:
    # scikit-learn's wording, which its checks and its users look for.
    if values.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {values.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row "
            "(from a data frame, take X.iloc[[i]])."
        )
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported; give real and imaginary parts as columns")
