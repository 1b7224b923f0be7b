"""The loops of the normal families: their moments, and their normal and Student t densities.

Each makes one pass over the rows, and asks for the next rows from memory while it computes, a
cache line at a step. NaN marks a missing cell, and a bad cell gives a result that is not finite.
"""

import numpy as np

from bayesnb.kernels.intrinsics import (
    BLOCK,
    address_of_row,
    prefetch,
    prefetch_between,
    transpose_block,
)
from bayesnb.kernels.jit import loop
from bayesnb.kernels.lanes import any_above, greater, if_present, lesser, load, store

_WAITING_CELLS = 2**16  # of all classes, which stay in the second cache
_TURNED_ROWS = 512  # of a data frame at a time
_TILE = 32  # rows whose densities are summed side by side
_SMALL = 1 / 256  # up to here, six terms of the series of `log1p` fill a double


@loop
def shifted_sums(
    x: np.ndarray, codes: np.ndarray, weights: np.ndarray, out: np.ndarray, ends: np.ndarray
) -> None:
    """Fill `out[k]` with a shift, and the count, sum and sum of squares of `x` less that shift.

    The shift is the class's first value, which keeps the sums small and a constant column's
    exactly zero. The two `ends` are moved out to each column's lowest and highest value.
    """
    unshifted = np.full(len(out), x.shape[1])
    if x.strides[1] == x.itemsize:
        _add_rows(x, codes, weights, unshifted, out, ends)
        return
    # A data frame's columns lie together in memory, and are turned into rows a tile at a time.
    tile = np.empty((_TURNED_ROWS, x.shape[1]))
    for start in range(0, len(x), len(tile)):
        part = x[start : start + len(tile)]
        _turn(part.T, tile)
        _add_rows(tile[: len(part)], codes[start:], weights[start:], unshifted, out, ends)


@loop
def _add_rows(
    x: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    unshifted: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Let each class's rows wait, and add several at a time, so that its sums move less often."""
    classes, _, width = out.shape
    capacity = min(max(_WAITING_CELLS // (classes * width), 4), 64)
    waiting = np.empty((classes, capacity), np.uintp)
    sizes = np.zeros(classes, np.uintp)
    ahead = address_of_row(x, classes * capacity)
    for i in range(len(x)):
        if weights[i] == 0:
            continue
        k = np.uintp(codes[i])
        waiting[k, sizes[k]] = i
        sizes[k] += 1
        if sizes[k] == capacity:
            if unshifted[k]:
                unshifted[k] -= _find_shifts(x, waiting[k], out[k])
            _add_class(x, waiting[k], weights, out[k], ends, ahead)
            ahead += capacity * x.strides[0]
            sizes[k] = 0
    for label in np.flatnonzero(sizes):
        rows = waiting[label, : sizes[label]]
        if unshifted[label]:
            unshifted[label] -= _find_shifts(x, rows, out[label])
        _add_class(x, rows, weights, out[label], ends, ahead)


@loop
def _find_shifts(x: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> int:
    """Shift each column that has no count yet by its first value, and say how many had one."""
    found = 0
    for j in range(x.shape[1]):
        if sums[1, j] == 0:
            for i in rows:
                if x[i, j] == x[i, j]:
                    sums[0, j] = x[i, j]
                    found += 1
                    break
    return found


@loop
def _add_class(
    x: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    ends: np.ndarray,
    ahead: int,
) -> None:
    for j in range(0, x.shape[1], BLOCK):
        shift = load(sums, 0, j, BLOCK)
        count = load(sums, 1, j, BLOCK)
        total = load(sums, 2, j, BLOCK)
        squares = load(sums, 3, j, BLOCK)
        lowest = load(ends, 0, j, BLOCK)
        highest = load(ends, 1, j, BLOCK)
        step = min(BLOCK, x.shape[1] - j) * x.itemsize
        for i in rows:
            prefetch(ahead)
            ahead += step
            value = load(x, i, j, BLOCK)
            deviation = if_present(value, value - shift)
            count = count + if_present(value, weights[i])
            total = total + weights[i] * deviation
            squares = squares + weights[i] * deviation * deviation
            lowest = lesser(value, lowest)
            highest = greater(value, highest)
        store(sums, 1, j, count)
        store(sums, 2, j, total)
        store(sums, 3, j, squares)
        store(ends, 0, j, lowest)
        store(ends, 1, j, highest)


@loop
def _turn(x: np.ndarray, tile: np.ndarray) -> None:
    """Copy the rows of `x` into the first columns of `tile`."""
    rows, width = x.shape
    done = 0
    while x.strides[1] == x.itemsize and width >= BLOCK and done + BLOCK <= rows:
        for j in range(0, width, BLOCK):
            column = min(j, width - BLOCK)  # the last block overlaps the one before it
            transpose_block(x, done, column, tile)
        done += BLOCK
    if done == rows:
        return
    for j in range(width):
        if x.strides[0] == x.itemsize:
            prefetch_between(x[:, j], 2 * rows, 3 * rows)
        for i in range(np.uintp(done), np.uintp(rows)):
            tile[j, i] = x[i, j]


@loop
def log1p(u: float) -> float:
    """Compute `log(1 + u)` for `u >= 0` without a call, which would stop a loop being vectorised.

    With `1 + u = m * 2**e` and `m` within a factor of root two of 1, the logarithm is
    `e log 2 + 2 atanh((m - 1) / (m + 1))`, and ten terms of that series fill a double.
    """
    bits = np.float64(1.0 + u).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    excess = np.int64(bits - (exponent << 52)).view(np.float64) - 1.0 if exponent else u
    s = excess / (2.0 + excess)
    t = s * s
    series = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t * (1 / 19))))
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * series))))
    return exponent * 0.6931471805599453 + 2.0 * s * series + 0.0 * u  # NaN if u is inf


@loop
def _small_log1p(u: float) -> float:
    """Compute `log(1 + u)` by six terms of its series, which are exact up to `_SMALL`."""
    return u * (1 - u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * (1 / 5 - u * (1 / 6))))))


@loop
def total_density(
    x: np.ndarray,
    location: np.ndarray,
    rate: np.ndarray,
    offset: np.ndarray,
    power: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Fill `out[k, i]` with the sum over present cells of `offset - power * log1p(square)`.

    The square is that of `rate * (x - location)`. Without a `power`, the term is `offset - square`.
    """
    tile = np.zeros((x.shape[1], _TILE))
    logs = np.zeros((1, _TILE))
    zeros = load(logs, 0, 0, _TILE)
    step = _TILE * x.itemsize // len(location) + 1
    for start in range(0, len(x), _TILE):
        _turn(x[start : start + _TILE], tile)
        ahead = address_of_row(x, start + _TILE)
        for k in range(len(location)):
            total = zeros
            for j in range(x.shape[1]):
                prefetch(ahead)
                ahead += step
                value = load(tile, j, 0, _TILE)
                z = (value - location[k, j]) * rate[k, j]
                square = z * z
                if power is None:
                    term = offset[k, j] - square
                elif any_above(square, _SMALL):
                    store(logs, 0, 0, square)
                    for i in range(_TILE):
                        logs[0, i] = log1p(logs[0, i])
                    term = offset[k, j] - power[k, j] * load(logs, 0, 0, _TILE)
                else:  # after many training rows the squares are tiny
                    term = offset[k, j] - power[k, j] * _small_log1p(square)
                total = total + if_present(value, term)
            store(out, k, start, total)


@loop
def student_cells(
    x: np.ndarray,
    location: np.ndarray,
    rate: np.ndarray,
    offset: np.ndarray,
    power: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[i, k, j]` with the terms of `total_density`, whose squares stop at 1e200."""
    for i in range(len(x)):
        row = x[i]
        for k in range(len(location)):
            centre = location[k]
            factor = rate[k]
            constant = offset[k]
            exponent = power[k]
            target = out[i, k]
            for j in range(len(row)):
                square = ((row[j] - centre[j]) * factor[j]) ** 2
                term = constant[j] - exponent[j] * log1p(square if square < 1e200 else 1e200)
                target[j] = term if row[j] == row[j] else 0.0
