"""Compiled loops that pass rows through a forest. `tree_layout` describes the arrays.

Indices are cast to unsigned integers in the innermost loops, which spares the test for negative
ones.
"""

import numpy as np

from bayesnb.kernels.jit import loop
from bayesnb.kernels.tree_layout import (
    CHILD,
    COLUMN,
    MAX_DEPTH,
    MIN_MASS,
    NEGLIGIBLE,
    THRESHOLD,
)


@loop
def find_leaves(
    codes: np.ndarray, nodes: np.ndarray, roots: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Find the leaf of each row in each tree, in an array of shape (trees, rows).

    The `codes` are numbered on, and none is missing. All rows go down a tree together, depth first.
    Those of a node are dealt from one of two lists to the two ends of the other, without a branch.
    """
    size = codes.shape[1]
    leaves = np.empty((len(roots), size), np.int32)
    lists = np.empty((2, size), np.uint32)
    # Each waiting entry is a node, the start and the stop of its rows, and the list that has them.
    waiting = np.empty((MAX_DEPTH + 2, 4), np.int64)
    for tree in range(len(roots)):
        for i in range(size):
            lists[0, i] = i
        node = np.int64(roots[tree])
        start = 0
        stop = size
        source = 0
        pending = 0
        while True:
            child = np.int64(nodes[np.uintp(node), CHILD])
            if child < 0 or start == stop:
                for i in range(np.uintp(start), np.uintp(stop)):
                    leaves[tree, lists[np.uintp(source), i]] = ~child
                if not pending:
                    break
                pending -= 1
                node = waiting[pending, 0]
                start = waiting[pending, 1]
                stop = waiting[pending, 2]
                source = waiting[pending, 3]
                continue

            column = np.uint32(nodes[np.uintp(node), COLUMN])
            threshold = nodes[np.uintp(node), THRESHOLD]
            target = 1 - source
            last = np.uintp(stop - 1)
            above = np.uintp(0)
            for i in range(np.uintp(start), np.uintp(stop)):
                row = lists[np.uintp(source), i]
                is_above = positions[tree, codes[column, row]] > threshold
                lists[np.uintp(target), i - above] = row
                lists[np.uintp(target), last - above] = row
                above += np.uintp(is_above)

            middle = stop - np.int64(above)
            _push(waiting, pending, child + 1, middle, stop, target)
            pending += middle < stop
            node = child
            stop = middle
            source = target
    return leaves


@loop
def _push(waiting: np.ndarray, place: int, node: int, start: int, stop: int, source: int) -> None:
    waiting[place, 0] = node
    waiting[place, 1] = start
    waiting[place, 2] = stop
    waiting[place, 3] = source


@loop
def sum_marginal_shares(
    codes: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    roots: np.ndarray,
    positions: np.ndarray,
    of_parent: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Sum `shares[node]` over the trees, for each row, with its missing cells marginalised.

    At the cut of a missing cell, a row goes both ways, as the training rows did (Quinlan's C4.5):
    each node has the part `of_parent` of its parent's.
    """
    sums = np.zeros((codes.shape[1], shares.shape[1]))
    waiting = np.empty(MAX_DEPTH + 2, np.int64)
    masses = np.empty(MAX_DEPTH + 2)
    for tree in range(len(roots)):
        for i in range(len(sums)):
            waiting[0] = roots[tree]
            masses[0] = 1
            pending = 1
            while pending:
                pending -= 1
                node = waiting[pending]
                mass = masses[pending]
                while nodes[node, CHILD] >= 0 and mass >= MIN_MASS:
                    column = nodes[node, COLUMN]
                    threshold = nodes[node, THRESHOLD]
                    node = nodes[node, CHILD]
                    if codes[column, i] >= 0:
                        node += positions[tree, codes[column, i] + starts[column]] > threshold
                        continue
                    waiting[pending] = node + 1
                    masses[pending] = mass * of_parent[node + 1]
                    pending += 1
                    mass *= of_parent[node]
                for k in range(shares.shape[1]):
                    sums[i, k] += mass * shares[node, k]
    return sums


@loop
def sum_over_leaves(
    leaves: np.ndarray, counted: np.ndarray | None, values: np.ndarray
) -> np.ndarray:
    """Sum `values[leaf]` for each row, over all trees or over those that are `counted` for it."""
    trees, rows = leaves.shape
    sums = np.zeros((rows, values.shape[1]))
    for tree in range(trees):
        for i in range(rows):
            if counted is None or counted[tree, i]:
                leaf = np.uint32(leaves[tree, i])
                for k in range(values.shape[1]):
                    sums[i, k] += values[leaf, k]
    return sums


@loop
def add_steps(ends: np.ndarray, links: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    """Add `steps[node]` to `out[row, column]` for each node on the paths of each row.

    `ends` are the nodes at which the paths end. A node's `links` are its parent, or -1, and the
    column that is cut there.
    """
    for tree in range(len(ends)):
        for i in range(len(out)):
            node = np.uint32(ends[tree, i])
            while links[node, 0] >= 0:
                column = np.uint32(links[node, 1])
                for k in range(out.shape[2]):
                    out[i, column, k] += steps[node, k]
                node = np.uint32(links[node, 0])


@loop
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
    """Sum each row's class shares over its `counted` trees, with the row out of every count.

    A node's shares are `(count + pseudo_count * parent's shares) / (total + pseudo_count)`, and a
    root's are the `prior`. They are unrolled from the node at which the row's path `ends`.
    """
    trees, rows = ends.shape
    sums = np.zeros((rows, len(prior)))
    for tree in range(trees):
        for i in range(rows):
            if not counted[tree, i]:
                continue
            node = ends[tree, i]
            ancestors_part = 1.0
            while parents[node] >= 0 and ancestors_part > NEGLIGIBLE:
                per_row = ancestors_part / (totals[node] - left_out[i] + pseudo_count)
                for k in range(len(prior)):
                    sums[i, k] += per_row * count[node, k]
                sums[i, labels[i]] -= per_row * left_out[i]
                ancestors_part = per_row * pseudo_count
                node = parents[node]
            for k in range(len(prior)):
                sums[i, k] += ancestors_part * prior[k]
    return sums
