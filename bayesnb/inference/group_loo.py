"""Leaving out each group of rows from a conjugate block."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.model.blocks import Block, ExactBlock
from bayesnb.model.fitted import exact_block
from bayesnb.records import same


def evidence_without_groups(block: ExactBlock, table: Table, y: Labels) -> np.ndarray:
    """Each row's summed evidence had its group not been seen, of shape (rows, classes)."""
    members = list(pd.Series(y.groups).groupby(y.groups).indices.values())
    cells = table.columns(block.columns)
    out = np.zeros((len(table), len(y.classes)))
    if len(members) < 2:
        raise ValueError("all rows are in one group, so none can be left out; give several groups")
    summarise = partial(_statistics, block, cells, y)
    if block.family.mergeable:
        rests = _of_the_rest(summarise, members)
    else:
        rests = (summarise([np.delete(np.arange(len(table)), rows)]) for rows in members)
    for rows, stats in zip(members, rests, strict=True):
        out[rows] = _refitted(block, stats).evidence(table.rows(rows)).sum(axis=1)
    return out


def _statistics(block: Block, cells: Table, y: Labels, members: list[np.ndarray]) -> Any:
    rows = np.concatenate(members)
    rows = rows[y.weights[rows] > 0]
    return block.family.statistics(cells.rows(rows), y.rows(rows))


def _of_the_rest(summarise: Callable, members: list, outside: Any = None) -> Iterator[Any]:
    """For each group, the statistics of the other `members`, merged with those from `outside`.

    Halving the groups again and again passes over the rows only a logarithmic number of times.
    """
    if len(members) == 1:
        yield outside
        return
    first = members[: len(members) // 2]
    second = members[len(members) // 2 :]
    for inside, others in ((first, second), (second, first)):
        stats = summarise(others)
        yield from _of_the_rest(summarise, inside, outside.merge(stats) if outside else stats)


def _refitted(block: ExactBlock, stats: Any) -> Block:
    """The prior is held fixed, unless the bins, levels or words that it is over have changed."""
    family = block.family
    if not same(family.coords(stats, block.names), family.coords(block.stats, block.names)):
        return exact_block(block, stats)
    return replace(block, stats=stats, posterior=family.posterior(block.prior, stats))
