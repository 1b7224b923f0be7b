"""Evidence column by column, and each column's importance."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from bayesnb.explanations.words import token_evidence
from bayesnb.inputs.table import Table
from bayesnb.kernels.threads import in_threads
from bayesnb.model.attribution import Attribution, slots
from bayesnb.model.blocks import batches
from bayesnb.model.fitted import Model

_SUMMARY_ROWS = 300


def by_column(model: Model, table: Table) -> np.ndarray:
    """Of shape (rows, 1 + columns, classes). The prior comes first."""
    shares = model.attribution(table)
    out = np.empty((len(table), 1 + table.width, len(model.classes)))
    out[:, 0] = shares.prior.T
    out[:, 1:] = shares.values.transpose(2, 0, 1)[:, shares.slots]
    for columns, by_class in _counted_columns(model, table, shares):
        for k, values in enumerate(by_class):
            out[:, 1 + columns, k] = values.toarray()
    return out


def importance(model: Model, table: Table) -> np.ndarray:
    """For each column, the mean size of its evidence. With two classes, that is in log odds."""
    pieces = [table.rows(rows) for rows in _pieces(model, table)]
    return sum(in_threads(partial(_total_size, model), pieces), np.zeros(table.width)) / len(table)


def slot_importance(model: Model, table: Table) -> np.ndarray:
    """As `importance`, from only a few rows, and with each block of counts as one."""
    table = table.rows(np.unique(np.linspace(0, len(table) - 1, _SUMMARY_ROWS).astype(int)))
    sizes = (_size(model.attribution(table.rows(rows)).values) for rows in _pieces(model, table))
    return np.add.reduce(list(sizes)) / len(table)


def _pieces(model: Model, table: Table) -> Iterator[slice]:
    return batches(len(table), 8 * (slots(model.specification).max() + 1) * len(model.classes))


def _size(values: np.ndarray) -> np.ndarray:
    return 2 * np.abs(values - values.mean(axis=1, keepdims=True)).mean(axis=1).sum(axis=1)


def _total_size(model: Model, table: Table) -> np.ndarray:
    shares = model.attribution(table)
    total = _size(shares.values)[shares.slots]
    for columns, by_class in _counted_columns(model, table, shares):
        mean = sum(by_class[1:], by_class[0]) / len(by_class)
        total[columns] = 2 * np.mean([abs(each - mean).sum(axis=0) for each in by_class], axis=0)
    return total


def _counted_columns(
    model: Model, table: Table, shares: Attribution
) -> Iterator[tuple[np.ndarray, list[sparse.csr_array]]]:
    """For each block of counts, its columns, and for each class their evidence (rows, columns).

    What a row's length says is dealt out by the counts, and all of an empty row's to one column.
    """
    blocks = [b for b in model.blocks if b.holds_documents and len(b.columns) > 1]
    by_block = list(token_evidence(model, table)) if blocks else []
    for block in blocks:
        counts = sparse.csr_array(block.encode(table))
        totals = counts.sum(axis=1)
        columns = np.asarray(block.columns)
        empty = sparse.csr_array((totals == 0)[:, None] * 1.0)
        empty.resize(counts.shape)
        claims = sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ counts + empty
        of_column = [each for each in by_block if each.block.columns[0] == columns[0]]
        by_class = []
        for k, total in enumerate(shares.values[shares.slots[columns[0]]]):
            parts = (
                sparse.csr_array((t.evidence[:, k], (t.rows, t.tokens)), counts.shape)
                for t in of_column
            )
            words = sum(parts, sparse.csr_array(counts.shape))
            by_class.append(words + sparse.diags_array(total - words.sum(axis=1)) @ claims)
        yield columns, by_class
