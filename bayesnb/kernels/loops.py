"""The loops over levels, bins and counts. Each has a NumPy twin in the family that calls it.

None assumes NaN or inf away. A loop skips NaN, which marks a missing cell, and reports a bad
cell by a flag or a result that is not finite; the caller then lets the plain path name it.
"""

import numpy as np

from bayesnb.kernels.intrinsics import (
    prefetch,
    prefetch_between,
)
from bayesnb.kernels.jit import loop

TILE = 128  # rows turned on their side at a time, so that the innermost loop runs along rows
_WORDS_AHEAD = 16  # how early a word's evidence is asked from memory
_ROWS_AHEAD = 4  # how early a row is asked from memory


@loop
def count_small_integers(
    x: np.ndarray, codes: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> bool:
    """Add each cell's weight to `out[k, j, x]`; false if a cell is no position on that axis."""
    for i in range(len(x)):
        counts = out[codes[i]]
        weight = weights[i]
        for j in range(x.shape[1]):
            value = x[i, j]
            if 0 <= value < out.shape[2] and value == int(value):
                counts[j, np.uintp(value)] += weight
            elif value == value:
                return False
    return True


@loop
def sum_small_integers(x: np.ndarray, evidence: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out[k, i]` with the sum over present cells of `evidence[k, j, x]`.

    The result is false if a cell is no position on that last axis.
    """
    width, size = evidence.shape[1:]
    tile = np.empty((width, TILE), dtype=np.uint8)
    total = np.empty(TILE)
    for start in range(0, len(x), TILE):
        part = x[start : start + TILE]
        for i in range(len(part)):
            for j in range(width):
                value = part[i, j]
                if 0 <= value < size - 1 and value == int(value):
                    tile[j, i] = np.uint8(value)
                elif value == value:
                    return False
                else:
                    tile[j, i] = size - 1  # the last entry of `evidence` is zero
        for k in range(len(evidence)):
            total[:] = 0.0
            for j in range(width):
                for i in range(len(part)):
                    total[i] += evidence[k, j, tile[j, i]]
            target = out[k, start:]
            for i in range(len(part)):
                target[i] = total[i]
    return True


@loop
def count_codes(cells: np.ndarray, codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add each cell's weight to `out[k, cell]`, unless the cell is -1."""
    for i in range(len(cells)):
        counts = out[codes[i]]
        weight = weights[i]
        for cell in cells[i]:
            if cell >= 0:
                counts[np.uintp(cell)] += weight


@loop
def sum_codes(cells: np.ndarray, evidence: np.ndarray, out: np.ndarray) -> None:
    """Add `evidence[cell]` to `out[i]` for each cell of row `i`."""
    for i in range(len(cells)):
        for cell in cells[i]:
            for k in range(out.shape[1]):
                out[i, k] += evidence[cell, k]


@loop
def find_bins(x: np.ndarray, edges: np.ndarray, first: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[i, j]` with `first[j]` plus the number of edges at or below `x`; -1 for a gap."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i, j] = first[j] if x[i, j] == x[i, j] else -1
        for edge in range(len(edges)):
            for j in range(x.shape[1]):
                out[i, j] += 1 if edges[edge, j] <= x[i, j] else 0


@loop
def sum_counts(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Add each weighted CSR row to `out[k]`; false if a count is negative, infinite or NaN."""
    valid = True
    # One class at a time, so that its row of `out` stays in the cache.
    ends = np.zeros(len(out) + 1, dtype=np.intp)
    for k in codes:
        ends[k + 1] += 1
    ends = np.cumsum(ends)
    order = np.empty(len(codes), dtype=np.intp)
    for row, k in enumerate(codes):
        order[ends[k]] = row
        ends[k] += 1
    for place, i in enumerate(order):
        # A class's rows lie all over the matrix, so ask for a later one while adding this one.
        later = order[min(place + _ROWS_AHEAD, len(order) - 1)]
        prefetch_between(data, indptr[later], indptr[later + 1])
        prefetch_between(indices, indptr[later], indptr[later + 1])
        totals = out[codes[i]]
        weight = weights[i]
        for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            valid &= 0 <= data[entry] < np.inf
            totals[np.uintp(indices[entry])] += weight * data[entry]
    return valid


@loop
def weigh_counts(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, evidence: np.ndarray, out: np.ndarray
) -> bool:
    """Add the CSR matrix times `evidence` to `out`; false if a count is not valid."""
    classes = out.shape[1]
    valid = True
    for i in range(len(out)):
        for entry in range(indptr[i], indptr[i + 1]):
            # Words fall all over `evidence`, so ask for a later one's row while adding this one's.
            later = np.uintp(indices[np.uintp(min(entry + _WORDS_AHEAD, len(indices) - 1))])
            address = np.intp(evidence.ctypes.data) + np.intp(later) * evidence.strides[0]
            for k in range(0, min(classes + 7, 64), 8):
                prefetch(address + 8 * k)
            count = data[np.uintp(entry)]
            word = np.uintp(indices[np.uintp(entry)])
            valid &= 0 <= count < np.inf
            for k in range(classes):
                out[i, k] += count * evidence[word, k]
    return valid
