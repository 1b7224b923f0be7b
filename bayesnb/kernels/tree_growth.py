"""Compiled loops that grow a tree. `tree_layout` describes the arrays.

Indices are cast to unsigned integers in the innermost loops, which spares the test for negative
ones.
"""

import numpy as np

from bayesnb.kernels.jit import loop
from bayesnb.kernels.tree_layout import (
    CHILD,
    COLUMN,
    MAX_DEPTH,
    THRESHOLD,
    TIE,
)


@loop
def grow(
    positions: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    tried: int,
    min_weight: float,
    rng: np.random.Generator,
    classes: int,
    bins: int,
    min_score: float,
) -> np.ndarray:
    """Grow the nodes of one tree, breadth first. The first arguments are those of a `Sapling`.

    Each node is cut where the classes differ most by Pearson's chi-squared, among the edges of a
    randomly shifted grid of `bins` in each of `tried` random columns. Further columns are tried
    until a cut scores above `min_score`. There are at most 60 `bins`.
    """
    width, size = positions.shape
    most_nodes = 2 * size + 1
    nodes = np.zeros((most_nodes, 3), np.int32)
    # The rows of a node are `order[starts[node] : stops[node]]`.
    order = np.arange(size)
    starts = np.zeros(most_nodes, np.int32)
    stops = np.zeros(most_nodes, np.int32)
    depths = np.zeros(most_nodes, np.int32)
    columns = np.arange(width)

    # These are working space, which each node fills with its own rows.
    values = np.zeros(size, np.int32)
    row_classes = np.zeros(size, np.int32)
    row_weights = np.zeros(size)
    class_totals = np.zeros(classes)
    class_numbers = np.zeros(classes, np.int32)
    precisions = np.zeros(classes)
    below = np.zeros(classes)
    histogram = np.zeros((bins + 1) * classes)

    stops[0] = size
    node_count = 1
    leaf_count = 0
    for node in range(most_nodes):
        if node == node_count:
            break
        rows = order[starts[node] : stops[node]]
        totals = _total_classes(rows, labels, weights, class_totals, class_numbers)
        total_weight = totals.sum()

        best_score = min_score
        best_column = -1
        best_threshold = 0
        if len(totals) > 1 and total_weight >= min_weight and depths[node] < MAX_DEPTH:
            for i, row in enumerate(rows):
                row_classes[i] = class_numbers[labels[row]]
                row_weights[i] = weights[row]
            # Chi-squared divides by a class's total. The mean total is added to that, so that a
            # rare class cannot decide the cut.
            for k in range(len(totals)):
                precisions[k] = 1 / (totals[k] + total_weight / len(totals))
            varying = 0
            for turn in range(width):
                # One step of Fisher and Yates's shuffle draws the next column.
                drawn = turn + int(rng.random() * (width - turn))
                columns[turn], columns[drawn] = columns[drawn], columns[turn]
                low, high = _gather(positions[columns[turn]], rows, values)
                if low == high:
                    continue

                step = (high - low) // bins + 1
                origin = low - int(rng.random() * step)
                occupied = 0
                inverse_step = 1 / step
                for i in range(len(rows)):
                    place = int((values[i] - origin + 0.5) * inverse_step)
                    histogram[np.uint32(place * len(totals) + row_classes[i])] += row_weights[i]
                    occupied |= 1 << place

                score, last_bin = _best_edge(
                    histogram, occupied, totals, precisions, total_weight, best_score, below
                )
                if last_bin >= 0:
                    best_score = score
                    best_column = columns[turn]
                    best_threshold = origin + (last_bin + 1) * step - 1
                varying += 1
                if varying >= tried and best_column >= 0:
                    break

        if best_column < 0:
            nodes[node, CHILD] = ~leaf_count
            leaf_count += 1
            continue

        rows_below, least_above = _split(rows, positions[best_column], best_threshold)
        nodes[node, COLUMN] = best_column
        nodes[node, THRESHOLD] = (best_threshold + least_above) // 2
        nodes[node, CHILD] = node_count
        starts[node_count] = starts[node]
        stops[node_count] = starts[node] + rows_below
        starts[node_count + 1] = stops[node_count]
        stops[node_count + 1] = stops[node]
        depths[node_count] = depths[node_count + 1] = depths[node] + 1
        node_count += 2
    return nodes[:node_count].copy()


@loop
def _total_classes(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    """Give the weight of each class that the `rows` have, and put its place there in `numbers`."""
    totals[:] = 0
    for row in rows:
        totals[labels[row]] += weights[row]
    present = 0
    for k in range(len(totals)):
        if totals[k] > 0:
            numbers[k] = present
            totals[present] = totals[k]
            present += 1
    return totals[:present]


@loop
def _gather(column: np.ndarray, rows: np.ndarray, values: np.ndarray) -> tuple[int, int]:
    """Copy some `rows` of a `column` into `values`, and give the lowest and highest of them."""
    low = 255
    high = 0
    for i, row in enumerate(rows):
        values[i] = column[np.uint32(row)]
        low = min(low, values[i])
        high = max(high, values[i])
    return low, high


@loop
def _best_edge(
    histogram: np.ndarray,
    occupied: int,
    totals: np.ndarray,
    precisions: np.ndarray,
    total_weight: float,
    to_beat: float,
    below: np.ndarray,
) -> tuple[float, int]:
    """Find the best score and the last bin below its cut, which is -1 if none is above `to_beat`.

    With the share `s` of the weight below the cut, the score is the sum over the classes of
    `2 precision (below - s total)^2 / (s (1 - s))`. The bits of `occupied` mark the bins that hold
    rows. The `histogram` is left empty, and `below` is working space.
    """
    classes = len(totals)
    best_score = to_beat
    best_bin = -1
    weight_below = 0.0
    for k in range(classes):
        below[k] = 0
    while occupied:
        last_bin = _lowest_bit(occupied)
        occupied &= occupied - 1
        weight_before = weight_below
        for k in range(classes):
            place = np.uint32(last_bin * classes + k)
            below[k] += histogram[place]
            weight_below += histogram[place]
            histogram[place] = 0
        if not occupied or weight_below == weight_before:
            continue

        share = weight_below / total_weight
        score = 0.0
        for k in range(classes):
            score += (below[k] - share * totals[k]) ** 2 * precisions[k]
        score *= 2 / (share * (1 - share))
        if score > best_score * (1 + TIE):
            best_score = score
            best_bin = last_bin
    return best_score, best_bin


@loop
def _lowest_bit(bits: int) -> int:
    """Give the place of the lowest bit that is set, by the exponent of its value as a float."""
    return int(np.float64(bits & -bits).view(np.int64) >> 52) - 1023


@loop
def _split(rows: np.ndarray, column: np.ndarray, threshold: int) -> tuple[int, int]:
    """Move the `rows` that are not above the `threshold` to the front. Give their number, and the
    least value among the others."""
    rows_below = 0
    least_above = 255
    for i in range(len(rows)):
        value = column[rows[i]]
        if value <= threshold:
            rows[i], rows[rows_below] = rows[rows_below], rows[i]
            rows_below += 1
        else:
            least_above = min(least_above, value)
    return rows_below, least_above
