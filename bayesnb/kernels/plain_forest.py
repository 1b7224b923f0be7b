"""What `tree_growth` and `forest` do, in NumPy, for tables too small to be worth a compilation.

All trees are handled together, one depth at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesnb.kernels.tree_layout import (
    CHILD,
    COLUMN,
    MAX_DEPTH,
    MIN_MASS,
    NEGLIGIBLE,
    THRESHOLD,
    TIE,
    Sapling,
)


class _Rows(NamedTuple):
    """The rows of all trees that are still in open nodes, in the order of those nodes."""

    node: np.ndarray
    positions: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, which: np.ndarray, node: np.ndarray) -> "_Rows":
        return _Rows(node, self.positions[which], self.labels[which], self.weights[which])

    def in_nodes(self, kept: np.ndarray) -> "_Rows":
        """Keep the rows of the nodes in a mask, and number those nodes afresh."""
        which = np.flatnonzero(kept[self.node])
        return self.take(which, np.cumsum(kept)[self.node[which]] - 1)

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.node, prepend=-1))


def grow_together(
    saplings: Sequence[Sapling], classes: int, bins: int, min_score: float
) -> list[np.ndarray]:
    """Grow each tree's nodes by the rule of `tree_growth.grow`, though with other random draws."""
    rows = _Rows(
        np.repeat(np.arange(len(saplings)), [len(sapling.labels) for sapling in saplings]),
        np.vstack([sapling.positions.T for sapling in saplings]).astype(np.int32),
        np.concatenate([sapling.labels for sapling in saplings]),
        np.concatenate([sapling.weights for sapling in saplings]),
    )
    tried = np.array([sapling.tried for sapling in saplings])
    min_weight = np.array([sapling.min_weight for sapling in saplings])
    rng = saplings[0].rng

    tree = np.arange(len(saplings))  # of each node at this depth
    trees_by_depth = []
    cuts_by_depth = []
    for depth in range(MAX_DEPTH + 1):
        cuts = np.full((len(tree), 2), -1)
        trees_by_depth.append(tree)
        cuts_by_depth.append(cuts)
        cells = rows.node * classes + rows.labels
        totals = np.bincount(cells, rows.weights, len(tree) * classes).reshape(len(tree), classes)
        is_open = (np.count_nonzero(totals, axis=1) > 1) & (totals.sum(axis=1) >= min_weight[tree])
        if depth == MAX_DEPTH or not is_open.any():
            break

        rows = rows.in_nodes(is_open)
        scores, thresholds = _best_edges(rows, totals[is_open], bins, rng)
        column = _chosen_columns(scores, tried[tree[is_open]], min_score, rng)
        is_cut = column >= 0
        if not is_cut.any():
            break

        column = column[is_cut]
        rows, threshold = _split(rows.in_nodes(is_cut), column, thresholds[is_cut, column])
        cut_nodes = np.flatnonzero(is_open)[is_cut]
        cuts[cut_nodes] = np.column_stack([column, threshold])
        tree = np.repeat(tree[cut_nodes], 2)

    all_trees = np.concatenate(trees_by_depth)
    all_cuts = np.vstack(cuts_by_depth)
    return [_linked(all_cuts[all_trees == number]) for number in range(len(saplings))]


def _best_edges(
    rows: _Rows, totals: np.ndarray, bins: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best score and its threshold, for each node and column. A constant one scores -1."""
    low = np.minimum.reduceat(rows.positions, rows.starts)
    high = np.maximum.reduceat(rows.positions, rows.starts)
    step = (high - low) // bins + 1
    origin = low - (rng.random(low.shape) * step).astype(np.int32)
    row_bins = (rows.positions - origin[rows.node]) // step[rows.node]

    # The histogram has shape (classes, bins, nodes, columns).
    nodes, classes = totals.shape
    used_bins = int(row_bins.max()) + 1
    cells = (rows.labels[:, None] * used_bins + row_bins) * low.size
    cells += rows.node[:, None] * low.shape[1] + np.arange(low.shape[1])
    weights = np.repeat(rows.weights, low.shape[1])
    histogram = np.bincount(cells.ravel(), weights, classes * used_bins * low.size)
    below = histogram.reshape(classes, used_bins, nodes, -1)
    for last_bin in range(1, used_bins):
        below[:, last_bin] += below[:, last_bin - 1]

    # The score is that of `forest._best_edge`.
    total_weight = totals.sum(axis=1)
    mean_total = total_weight / np.count_nonzero(totals, axis=1)
    share = below.sum(axis=0) / total_weight[:, None]
    scores = np.zeros(share.shape)
    for class_below, total in zip(below, totals.T, strict=True):
        scores += (class_below - share * total[:, None]) ** 2 / (total + mean_total)[:, None]
    is_edge = np.arange(used_bins)[:, None, None] < (high - origin) // step
    scores = np.where(is_edge, 2 * scores / np.maximum(share * (1 - share), 1e-300), -1.0)
    return scores.max(axis=0), origin + (_first_best(scores) + 1) * step - 1


def _first_best(scores: np.ndarray) -> np.ndarray:
    """Find the first of the scores along the first axis that ties with the highest."""
    return (scores >= scores.max(axis=0) * (1 - TIE)).argmax(axis=0)


def _chosen_columns(
    scores: np.ndarray, tried: np.ndarray, min_score: float, rng: np.random.Generator
) -> np.ndarray:
    """Choose the best of the columns that each node tries, or -1 if none is good enough."""
    # The columns that vary come first, in a random order.
    order = np.argsort(np.where(scores >= 0, rng.random(scores.shape), 1), axis=1, kind="stable")
    shuffled = np.take_along_axis(scores, order, axis=1)
    is_good = shuffled > min_score * (1 + TIE)
    last_tried = np.maximum(tried - 1, is_good.argmax(axis=1))
    shuffled[np.arange(scores.shape[1]) > last_tried[:, None]] = -1
    best = order[np.arange(len(order)), _first_best(shuffled.T)]
    return np.where(is_good.any(axis=1), best, -1)


def _split(rows: _Rows, column: np.ndarray, threshold: np.ndarray) -> tuple[_Rows, np.ndarray]:
    """Deal the rows to the children, and move each threshold halfway to the next row above it."""
    values = rows.positions[np.arange(len(rows.node)), column[rows.node]]
    is_above = values > threshold[rows.node]
    least_above = np.minimum.reduceat(np.where(is_above, values, 255), rows.starts)
    child = 2 * rows.node + np.where(is_above, 1, 0)
    order = np.argsort(child, kind="stable")
    return rows.take(order, child[order]), (threshold + least_above) // 2


def _linked(cuts: np.ndarray) -> np.ndarray:
    """Make a tree's nodes from their columns and thresholds, which come breadth first."""
    is_cut = cuts[:, COLUMN] >= 0
    children = np.where(is_cut, 2 * np.cumsum(is_cut) - 1, -np.cumsum(~is_cut))
    return np.column_stack([cuts.clip(0), children]).astype(np.int32)


def find_leaves(
    codes: np.ndarray, nodes: np.ndarray, roots: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    size = codes.shape[1]
    node = np.repeat(roots, size)  # of each path, by tree and then by row
    moving = np.flatnonzero(nodes[node, CHILD] >= 0)
    while len(moving):
        tree, row = np.divmod(moving, size)
        cut = nodes[node[moving]]
        code = codes[cut[:, COLUMN], row]
        child = cut[:, CHILD] + np.where(positions[tree, code] > cut[:, THRESHOLD], 1, 0)
        node[moving] = child
        moving = moving[nodes[child, CHILD] >= 0]
    return ~nodes[node, CHILD].reshape(len(roots), size)


def sum_marginal_shares(
    codes: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    roots: np.ndarray,
    positions: np.ndarray,
    of_parent: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    sums = np.zeros((codes.shape[1], shares.shape[1]))
    tree, row = np.divmod(np.arange(len(roots) * len(sums)), len(sums))  # of each path
    node = roots[tree]
    mass = np.ones(len(row))
    while len(row):
        column, threshold, child = nodes[node].T
        ends = (child < 0) | (mass < MIN_MASS)
        np.add.at(sums, row[ends], mass[ends, None] * shares[node[ends]])
        code = codes[column, row]
        is_above = positions[tree, code + starts[column]] > threshold
        below = np.flatnonzero(~ends & ((code < 0) | ~is_above))
        above = np.flatnonzero(~ends & ((code < 0) | is_above))
        path = np.concatenate([below, above])
        node = np.concatenate([child[below], child[above] + 1])
        mass = mass[path] * np.where(code[path] < 0, of_parent[node], 1)
        tree = tree[path]
        row = row[path]
    return sums


def sum_over_leaves(
    leaves: np.ndarray, counted: np.ndarray | None, values: np.ndarray
) -> np.ndarray:
    chosen = True if counted is None else counted[..., None]
    return values.take(leaves, axis=0).sum(axis=0, dtype=float, where=chosen)


def add_steps(ends: np.ndarray, links: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    parents, columns = links.T
    node = ends.ravel()
    row = np.tile(np.arange(len(out)), len(ends))
    while (has_parent := parents[node] >= 0).any():
        node = node[has_parent]
        row = row[has_parent]
        cells = row * out.shape[1] + columns[node]
        for k in range(out.shape[2]):
            moved = np.bincount(cells, steps[node, k], out[..., k].size)
            out[..., k] += moved.reshape(out.shape[:2])
        node = parents[node]


def sum_left_out_shares(
    ends: np.ndarray,
    counted: np.ndarray,
    parents: np.ndarray,
    count: np.ndarray,
    totals: np.ndarray,
    labels: np.ndarray,
    left_out: np.ndarray,
    pseudo_count: float,
    prior: np.ndarray,
) -> np.ndarray:
    size = len(labels)
    row = np.nonzero(counted)[1]  # of each path
    node = ends[counted]
    ancestors_part = np.ones(len(row))
    own_part = np.zeros(len(row))
    shares = np.zeros((len(row), len(prior)))
    while (is_rising := (parents[node] >= 0) & (ancestors_part > NEGLIGIBLE)).any():
        per_row = np.zeros(len(row))
        rows_seen = totals[node] - left_out[row] + pseudo_count
        np.divide(ancestors_part, rows_seen, out=per_row, where=is_rising)
        shares += per_row[:, None] * count.take(node, axis=0)
        own_part += per_row
        ancestors_part = np.where(is_rising, per_row * pseudo_count, ancestors_part)
        node = np.where(is_rising, parents[node], node)
    shares += ancestors_part[:, None] * prior
    shares[np.arange(len(row)), labels[row]] -= own_part * left_out[row]
    return np.column_stack([np.bincount(row, of_class, size) for of_class in shares.T])
