"""Numbers whose squares would underflow are modelled in a smaller unit."""

from collections.abc import Mapping

import numpy as np

from bayesnb.inputs.table import FrameTable, SparseTable, Table

_TINY = 1e-100
_SAMPLE_ROWS = 50


def find_units(table: Table, positions: np.ndarray) -> dict[int, float]:
    """A power of ten for each of these columns in which every number is tiny."""
    if isinstance(table, FrameTable):
        positions = positions[(table.cells.dtypes == np.float64).to_numpy()[positions]]
    if isinstance(table, SparseTable) or not (len(positions) and len(table)):
        return {}
    sample = table.rows(slice(None, None, len(table) // _SAMPLE_ROWS + 1)).columns(positions)
    units = {}
    sizes = np.fmax.reduce(np.abs(sample.numbers().astype(float)))
    for position in positions[(sizes > 0) & (sizes < _TINY)].tolist():
        if (size := table.column(position).abs().max()) < _TINY:
            # In wide steps, so that models of other rows get the same unit, and can be merged.
            units[position] = 10.0 ** max(20 * round(np.log10(size) / 20), -300)
    return units


def in_units(table: Table, units: Mapping[int, float]) -> Table:
    """Only tiny numbers change, and none stays tiny, so that a second call changes nothing."""
    positions = np.array(list(units))
    x = table.columns(positions).floats()
    scaled = np.divide(x, list(units.values()), out=x.copy(), where=np.abs(x) < _TINY * 1e20)
    return table.with_columns(positions, np.where(np.abs(scaled) < _TINY * 1e20, 0, scaled))
