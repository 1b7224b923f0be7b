"""Compiled loops for the evidence terms. Those named `add_` add to logits of shape (rows, classes).

Indices are cast to unsigned integers in the innermost loops, which spares the test for negative
ones.
"""

import math

import numpy as np

from bayesnb.kernels.jit import loop
from bayesnb.kernels.normal import log1p
from bayesnb.kernels.plain_terms import MAX_SHORTFALL

_TILE = 512  # shortfalls whose logarithms are taken in one vectorised run


@loop
def add_clipped(
    evidence: np.ndarray, weight: np.ndarray, clip_scale: float, out: np.ndarray
) -> None:
    """Add `weight` times `-clip_scale * log1p(shortfall / clip_scale)`, summed over the terms.

    `evidence` has shape (rows, classes, terms). A class's shortfall is from the term's best class.
    """
    _, classes, terms = evidence.shape
    rows_per_tile = max(1, _TILE // (classes * terms))
    shortfall = np.empty((rows_per_tile, classes, terms))
    flat = shortfall.reshape(-1)
    best = np.empty(terms)
    inverse_scale = 1 / clip_scale
    for start in range(0, len(evidence), rows_per_tile):
        rows = min(rows_per_tile, len(evidence) - start)
        for i in range(rows):
            row = np.uintp(start + i)
            for t in range(terms):
                best[t] = -np.inf
            for k in range(classes):
                for t in range(terms):
                    best[t] = evidence[row, k, t] if evidence[row, k, t] > best[t] else best[t]
            for k in range(classes):
                for t in range(terms):
                    shortfall[i, k, t] = best[t] - evidence[row, k, t]

        for n in range(rows * classes * terms):
            bounded = flat[n] if flat[n] < MAX_SHORTFALL else MAX_SHORTFALL
            flat[n] = log1p(bounded * inverse_scale)

        # Two sums run side by side, so that neither waits for the other.
        for i in range(rows):
            for k in range(classes):
                even = weight[terms - 1] * shortfall[i, k, terms - 1] if terms % 2 else 0.0
                odd = 0.0
                for pair in range(terms // 2):
                    first = np.uintp(2 * pair)
                    second = first + np.uintp(1)
                    even += weight[first] * shortfall[i, k, first]
                    odd += weight[second] * shortfall[i, k, second]
                out[start + i, k] -= clip_scale * (even + odd)


@loop
def draw_words(
    words: np.ndarray,
    starts: np.ndarray,
    binary: bool,
    alpha: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out[row, 0, class]` the log chance of drawing the row's words from a Polya urn."""
    for i in range(len(out)):
        row_words = words[starts[i] : starts[i + 1]].copy()
        row_words.sort()
        drawn = 0
        repeats = 0
        for n, word in enumerate(row_words):
            is_repeated = n > 0 and word == row_words[n - 1]
            if binary and is_repeated:
                continue
            repeats = repeats + 1 if is_repeated else 0
            for k in range(len(totals)):
                out[i, 0, k] += math.log((alpha[k, word] + repeats) / (totals[k] + drawn))
            drawn += 1


@loop
def count_words(words: np.ndarray, starts: np.ndarray, binary: bool) -> np.ndarray:
    """List each row's distinct words in order, as three arrays: the row, the word and its count."""
    out = np.empty((3, len(words)), np.intp)
    size = 0
    for i in range(len(starts) - 1):
        previous = -1
        for word in np.sort(words[starts[i] : starts[i + 1]]):
            if word != previous:
                out[0, size] = i
                out[1, size] = word
                out[2, size] = 1
                size += 1
            elif not binary:
                out[2, size - 1] += 1
            previous = word
    return out[:, :size]


@loop
def squared_distances(points: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[row, class]` with the squared distance from the class's mean.

    A row of `points` holds one point for all classes, or one for each class side by side.
    """
    classes, width = means.shape
    stride = width if points.shape[1] > width else 0
    for i in range(len(points)):
        for k in range(classes):
            point = points[i, k * stride :]
            total = 0.0
            for j in range(width):
                total += (point[j] - means[k, j]) ** 2
            out[i, k] = total


@loop
def add_interpolated(
    places: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each term's part of `table`, interpolated at its column's place. NaN adds nothing."""
    for t in range(len(columns)):
        for i, place in enumerate(places[columns[t]]):
            if math.isnan(place):
                continue
            share = place - int(place)
            below = starts[t] + int(place)
            above = below + 1 if share > 0 else below
            for k in range(out.shape[1]):
                rise = table[above, k] - table[below, k]
                out[i, k] += weight[t] * (table[below, k] + share * rise)


@loop
def find_cells(
    codes: np.ndarray, axes: np.ndarray, ends: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Find each row's cell in each table, in an array of shape (tables, rows). A gap gives -1.

    The rows of `axes` up to `ends[table]` describe the table's axes. Each has its column, its
    number of levels, and where in `levels` its map from codes begins. The entry before that
    beginning is the -1 of a missing cell.
    """
    out = np.zeros((len(ends), codes.shape[1]), np.int32)
    start = 0
    for table, end in enumerate(ends):
        cells = out[table]
        for column, size, first in axes[start:end]:
            column_codes = codes[column]
            for i in range(len(cells)):
                level = levels[np.uint32(first + column_codes[i])]
                is_present = (cells[i] | level) >= 0
                cells[i] = cells[i] * size + level if is_present else -1
        start = end
    return out


@loop
def add_cells(
    cells: np.ndarray,
    tables: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each term's `values`, which begin at its `starts`, at the `cells` of its table."""
    for t in range(len(tables)):
        for i, cell in enumerate(cells[tables[t]]):
            if cell >= 0:
                for k in range(out.shape[1]):
                    out[i, k] += weight[t] * values[np.uint32(starts[t] + cell), k]


@loop
def locate(
    x: np.ndarray, edges: np.ndarray, knots: np.ndarray, codes: np.ndarray, places: np.ndarray
) -> None:
    """Fill in each number's bin, and its place between the bins' `knots`; or -1 and NaN for a gap.

    `edges` has shape (columns, 256), filled up with infinity, and `knots` likewise with NaN.
    """
    for j in range(x.shape[1]):
        column_edges = edges[j]
        column_knots = knots[j]
        for i in range(len(x)):
            value = x[i, j]
            # A binary search without branches.
            code = np.intp(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                code += step * np.intp(column_edges[np.uint32(code + step - 1)] <= value)

            knot = column_knots[code]
            direction = 1 if value > knot else -1
            share = (value - knot) / (column_knots[code + direction] - knot)
            share = share if share > 0 else 0.0  # it is NaN beyond the outermost knots
            is_missing = math.isnan(value)
            codes[j, i] = -1 if is_missing else code
            places[j, i] = np.nan if is_missing else code + share * direction


@loop
def log_bayes_factors(
    cell: np.ndarray,
    cells: int,
    levels: np.ndarray,
    features: np.ndarray,
    sizes: np.ndarray,
    moments: np.ndarray,
    precision: float,
) -> np.ndarray:
    """Weigh a normal effect on each class's logit in each cell against none, for each of the
    `features` when it is crossed with `cell`.

    `moments` are each row's residuals, and then their variances. With their sums `r` and `v` in a
    cell, twice its log Bayes factor is `r^2 / (precision + v) - log(1 + v / precision)`.
    """
    classes = moments.shape[1] // 2
    by_class = moments.T.copy()
    crossed = np.empty(len(cell), np.uint32)
    gains = np.zeros(len(features))
    for number, feature in enumerate(features):
        size = sizes[feature]
        level = levels[feature]
        spare = cells * size  # the cell of the rows that have a gap, which counts for nothing
        for i in range(len(cell)):
            is_present = (cell[i] | level[i]) >= 0
            crossed[i] = cell[i] * size + level[i] if is_present else spare

        # One class at a time, the sums stay in the processor's cache.
        for k in range(classes):
            residuals = by_class[k]
            variances = by_class[classes + k]
            sums = np.zeros((spare + 1, 2))
            for i in range(len(cell)):
                place = crossed[i]
                residual = sums[place, 0] + residuals[i]
                variance = sums[place, 1] + variances[i]
                sums[place, 0] = residual
                sums[place, 1] = variance
            for place in range(spare):
                spread = sums[place, 1] / precision
                gains[number] += sums[place, 0] ** 2 / (precision * (1 + spread)) - log1p(spread)
    return gains
