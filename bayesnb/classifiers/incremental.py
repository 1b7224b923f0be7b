"""Fitting from statistics: at once, with unlabelled rows, in batches, or by merging models."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if

from bayesnb.classifiers.batches import BatchMixin, streams, updatable
from bayesnb.families import Statistics
from bayesnb.inputs.schema import Schema
from bayesnb.inputs.table import Table, as_table
from bayesnb.model.blocks import Block
from bayesnb.model.fitted import Model
from bayesnb.model.row_sample import sample_in_memory
from bayesnb.model.rows import Rows, RowsInMemory, compute_statistics
from bayesnb.model.specification import BlockSpec, Specification, SufficientStatistics
from bayesnb.model.summarising import with_merged_summary, with_summary
from bayesnb.model.training import training_rows
from bayesnb.model.unlabelled import Unlabelled, stacked, with_unlabelled
from bayesnb.notices import notify
from bayesnb.progress import showing_progress
from bayesnb.records import same


class IncrementalMixin(BatchMixin):
    """A classifier whose model follows from sufficient statistics alone."""

    # These rows do not line up with `X`, so scikit-learn must not split them with it.
    __metadata_request__fit: ClassVar = {"unlabelled": UNUSED}

    @abstractmethod
    def _from_statistics(
        self, specification: Specification, totals: SufficientStatistics
    ) -> Model: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, sparse matrix, pandas or polars table, or Dask collection
            Of shape (rows, columns), as it is: missing cells and strings are fine.
        y : array-like of shape (rows,)
            Strings, whole numbers or booleans.
        sample_weight : array-like of shape (rows,), optional
            How many rows each one stands for.
        unlabelled : table of shape (other rows, columns), optional
            Rows without labels. They count only as far as they improve the leave-one-out score of
            the labelled ones, and `class_count_` shows how far that is. The Bayesian classifier
            then sums their labels out with NUTS, or gives a notice that its intervals are narrow.

        Returns
        -------
        self
        """
        rows = training_rows(X, y, sample_weight)
        if unlabelled is None or not len(as_table(unlabelled)):
            return self._fit_rows(rows)
        return self._fit_with_unlabelled(cast(RowsInMemory, rows), stacked(rows, unlabelled))

    @showing_progress()
    def _fit_with_unlabelled(self, rows: RowsInMemory, table: Table) -> Self:
        specification = self._specify(rows, table=table)
        sample = sample_in_memory(rows, specification)
        shared = (
            with_unlabelled(specification, table, rows.labels()) if specification.groups else None
        )
        if shared is None:
            return self._fit_totals(
                specification, compute_statistics(rows, specification), rows, sample
            )
        if len(rows.weightless_labels) or len(shared.totals.classes) < 2:
            # A class without rows must stay in the model, and EM could give it none.
            repeated = replace(shared.repeated, weightless_labels=rows.weightless_labels)
            return self._fit_totals(specification, shared.totals, repeated, sample)
        model = self._fit_unlabelled(specification, shared)
        for warning in self._fit_warnings(specification, shared.totals):
            notify(warning)
        return self._set_fitted(with_summary(model, shared.repeated, sample))

    def _fit_unlabelled(self, specification: Specification, shared: Unlabelled) -> Model:
        """Return the model of rows that EM has `shared` among the classes."""
        return self._fit(specification, shared.totals, shared.repeated)

    @available_if(streams)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, to the model that one `fit` on all rows would give.

        The first batch fixes the families. Levels and words are added as they come, and so are
        classes, unless `classes` lists them all.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array-like of shape (rows,)
        classes : array-like of shape (classes,), optional
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def _after_batch(
        self,
        specification: Specification,
        totals: SufficientStatistics,
        batch: SufficientStatistics,
        rows: Rows,
    ) -> Model:
        return self._from_statistics(specification, totals)

    @available_if(streams)
    def merge(self, other: Self) -> Self:
        """A new classifier with these settings, as if fitted on the rows of both.

        Parameters
        ----------
        other : classifier
            Fitted with the same `features`.

        Returns
        -------
        classifier
        """
        if not isinstance(other, IncrementalMixin):
            raise ValueError(f"cannot merge with a {type(other).__name__}; fit both as one kind")
        ours, theirs = updatable(self._model).specification, updatable(other._model).specification
        ours.require_batches()
        a, b = ours.families, theirs.families
        for name in (name for name in a | b if not same(a.get(name), b.get(name))):
            raise ValueError(
                f"column {name!r} is {a.get(name, 'absent')} in one model and "
                f"{b.get(name, 'absent')} in the other; fit both with the same features="
            )
        if ours.groups[-1:] and ours.groups[-1].reads_values != theirs.groups[-1].reads_values:
            raise ValueError("the models differ in missing=; fit both with the same setting")
        if {ours.schema.names[at]: unit for at, unit in ours.units.items()} != {
            theirs.schema.names[at]: unit for at, unit in theirs.units.items()
        }:
            raise ValueError("the models hold tiny numbers in different units; use partial_fit")
        blocks = {(n, b.reads_values): b for b in other._model.blocks for n in b.names}
        aligned = tuple(_statistics_of(blocks[g.names[0], g.reads_values], g) for g in ours.groups)
        totals = ours.merge(
            self._model.statistics,
            SufficientStatistics(other.classes_, other.class_count_, aligned),
        )
        declared = self._declared_classes and other._declared_classes
        model = self._from_statistics(ours, totals)
        model = with_merged_summary(model, self._model, other._model)
        return copy(self)._set_fitted(model, declared)


def _statistics_of(block: Block, group: BlockSpec) -> Statistics:
    """The statistics of `block`, with its columns in the order of `group`."""
    if list(block.names) == list(group.names):
        return block.stats
    if set(block.names) == set(group.names):
        order = Schema(block.names).positions(group.names)
        if (stats := block.stats.reorder_columns(order)) is not None:
            return stats
    raise ValueError(
        f"the models order or group the columns of {group.family!r} differently, starting from "
        f"{group.names[0]!r} and {block.names[0]!r}; fit both on columns in the same order"
    )
