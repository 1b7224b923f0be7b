"""Naive Bayes that learns how far to trust each piece of its evidence."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast
from weakref import WeakSet

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from bayesnb.classifiers.base import Classifier
from bayesnb.classifiers.batches import BatchMixin, streams
from bayesnb.classifiers.explaining import ExplainingMixin
from bayesnb.classifiers.weight_posterior import WeightPosteriorMixin
from bayesnb.explanations.columns import slot_importance
from bayesnb.inference import nuts
from bayesnb.inference.coords import require_free_names
from bayesnb.inputs.table import Table
from bayesnb.kernels import threads_for
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.fitted import Model, aligned_groups, softmax
from bayesnb.model.row_sample import spread_positions
from bayesnb.model.rows import Rows
from bayesnb.model.self_sampled import refuse_self_sampled
from bayesnb.model.specification import Features, Specification, SufficientStatistics
from bayesnb.model.training import training_rows
from bayesnb.notices import notify
from bayesnb.weighting.fitting.fit import TermChoices, fit_weights
from bayesnb.weighting.fitting.monotone import constraints_of, with_monotone_blocks
from bayesnb.weighting.fitting.term_selection import fitted_blocks
from bayesnb.weighting.fitting.update import require_several_classes, updated
from bayesnb.weighting.posterior.pymc_model import RESERVED_NAMES, sampled
from bayesnb.weighting.prediction.conformal import ConformalScores, order_by_fit
from bayesnb.weighting.rows.batch import prepare
from bayesnb.weighting.rows.subsample import Sample

_told_of_undercoverage: WeakSet[Model] = WeakSet()


class CalibratedNaiveBayes(BatchMixin, WeightPosteriorMixin, ExplainingMixin, Classifier):
    """Naive Bayes evidence, stacked with terms for dependence under a Bayesian regression.

    Each column gives evidence under its family, and under smoothed histograms. Further terms read
    several columns at once: multivariate normals, joint histograms, and a forest of randomised
    trees. A softmax regression weighs all of them on each row's leave-one-out evidence, so no rows
    are held out, and ten copies of a column get a tenth of its weight each.

    The result is a model of the label given the row, not a generative model. The added terms often
    supply most of the evidence, and printing a fitted model shows how much. With
    `dependence=False` it is weighted Naive Bayes proper.

    Parameters
    ----------
    features : family, or mapping from a column or tuple of columns to a family, optional
        As for `NaiveBayes`.
    class_prior : Dirichlet, or sequence or mapping of probabilities, optional
        By default, `Dirichlet(1)`. It is put in after the weights are fitted.
    dependence : bool
        Whether to add terms over several columns: multivariate normals, joint histograms, the
        forest and word pairs. Without them, the log odds are a sum of one function of each column.
    inference : {"auto", "laplace", "nuts"}
        How to get the posterior of the weights; `"auto"` is `"laplace"`. Families that have no
        closed form are sampled by NUTS in any case.
    draws, chains : int
        The size of the posterior sample.
    random_state : int, RandomState or Generator, optional
        Seeds the sampler, and every draw that the fitted model makes.
    sample_kwargs : dict, optional
        Passed on to `pm.sample`.
    missing : {"ignore", "informative"}
        As for `NaiveBayes`.
    site : column, optional
        A column of hospitals, schools or other sites, whose class shares are partially pooled. A
        row of a site that was not seen gets a wider interval. The effects of up to three columns
        may vary between sites too, and `summary` then has `site_column_sd` and `site_total_sd`.
    monotone : mapping from a column to a label, optional
        A larger value of the column never lowers the probability of that class, in any row or
        draw. It needs two classes. Such a column is read by rising curves, not by its family.
    weight_kind : {"auto", "counts", "sampling"}
        As for `NaiveBayes`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = bnb.CalibratedNaiveBayes(random_state=0).fit(X, y)
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    >>> model.predict_set(X[:1])
    array([[ True, False, False]])
    """

    _tag: ClassVar = "CalibratedNaiveBayes"
    _methods: ClassVar = ("auto", "laplace", "nuts")
    # Groups that are routed to a splitter are meant for the model too.
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__partial_fit: ClassVar = {"groups": True}

    _sets = True  # whether `fit` prepares for `predict_set`

    def __init__(
        self,
        features: Features = None,
        *,
        class_prior: Any = None,
        dependence: bool = True,
        inference: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        sample_kwargs: dict[str, Any] | None = None,
        missing: str = "ignore",
        site: Any = None,
        monotone: Mapping[Any, Any] | None = None,
        weight_kind: str = "auto",
    ) -> None:
        self.features = features
        self.class_prior = class_prior
        self.dependence = dependence
        self.inference = inference
        self.draws = draws
        self.chains = chains
        self.random_state = random_state
        self.sample_kwargs = sample_kwargs
        self.missing = missing
        self.site = site
        self.monotone = monotone
        self.weight_kind = weight_kind

    @classmethod
    def from_spec(
        cls,
        spec: str | os.PathLike[str] | Mapping[str, Any],
        *,
        families: Iterable[Callable[..., Any]] = (),
        **settings: Any,
    ) -> Self:
        """An unfitted classifier from a TOML specification.

        Parameters
        ----------
        spec : path, or mapping of keywords
            `inference = "exact"` in it is read as `"auto"`.
        families : iterable of type
            Families from outside the package that the file names.
        **settings
            Keywords that override the specification.

        Returns
        -------
        classifier
        """
        classifier = super().from_spec(spec, families=families, **settings)
        if classifier.inference == "exact" and "inference" not in settings:
            classifier.inference = "auto"
        return classifier

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, sparse matrix, pandas or polars table, or Dask collection
            Of shape (rows, columns), as it is: missing cells and strings are fine.
        y : array-like of shape (rows,)
            Strings, whole numbers or booleans.
        sample_weight : array-like of shape (rows,), optional
            How much each row matters. Whole weights count observations only on rows that could
            repeat by chance, as in a frequency table.
        groups : array-like of shape (rows,), or the name of a column of `X`, optional
            The patient, school or other unit that each row belongs to. The model is then for
            rows of new groups.

        Returns
        -------
        self
        """
        return self._fit_rows(training_rows(X, y, sample_weight, groups))

    def _specify(self, rows: Rows, **more: Any) -> Specification:
        specification = super()._specify(rows, **more)
        refuse_self_sampled(
            specification, "as a term of the calibrated classifier", "give it to BayesianNaiveBayes"
        )
        return with_monotone_blocks(specification, self.monotone, rows.table)

    def _fit(self, specification: Specification, totals: SufficientStatistics, rows: Rows) -> Model:
        if not isinstance(self.dependence, bool | np.bool_):
            raise ValueError(f"dependence is {self.dependence!r}; make it True or False")
        chains = self._chains()
        choices = TermChoices(
            self.dependence, constraints_of(self.monotone, specification, totals.classes)
        )
        observations, rows, effective = prepare(
            specification, totals, rows, chains.seed, self.weight_kind, first=True
        )
        classes = totals.classes
        sample = observations.sample
        # The class prior keeps the weighted shares, at the effective number of rows.
        scale = effective.count.sum() / totals.count.sum()
        prior = ClassPrior.resolve(self.class_prior, classes, totals.count, 1, scale)
        blocks = fitted_blocks(
            aligned_groups(specification, effective), effective.by_block, specification
        )
        base = Model(specification, classes, effective.count, prior, blocks, chains)
        require_free_names(base, RESERVED_NAMES)
        base = nuts.sample_blocks(base, rows, False, self.sample_kwargs)
        with threads_for(len(sample.table), sample.table.width):
            model, regression = fit_weights(base, observations, rows, choices, self._sets)
        if self.inference == "nuts" and regression.priors:
            model = sampled(model, regression, sample.table, self.sample_kwargs)
        importance = _importance(model, sample, regression.weighted(model.coefficients.centre).T)
        return replace(
            model, count=totals.count, importance=importance, batches=(sample.fingerprint,)
        )

    @available_if(streams)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        force: bool = False,
    ) -> Self:
        """Learn from one more batch. If that fails, the model stays as it was.

        The statistics take in the rows exactly, with any new words, levels and classes, and the
        weights move by their posterior. Any batch may add joint histograms, and one that outweighs
        all earlier rows chooses the bins and the added terms anew. The first batch fixes the
        families, and needs rows of at least two classes.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array-like of shape (rows,)
        classes : array-like of shape (classes,), optional
            All classes, after which any other label is an error.
        sample_weight, groups : array-like of shape (rows,), optional
            As in `fit`. All rows of a group must come in one batch.
        force : bool
            Whether to learn from a batch that would be refused, and give a notice instead.

        Returns
        -------
        self
        """
        if self.site is not None:
            raise ValueError(
                f"the effects of the sites in column {self.site!r} are fitted together, so more "
                "rows cannot update them; call fit on all of the rows"
            )
        return self._partial_fit(X, y, classes, sample_weight, groups, force)

    def _after_batch(
        self,
        specification: Specification,
        totals: SufficientStatistics,
        batch: SufficientStatistics,
        rows: Rows,
    ) -> Model:
        specification.require("conjugate", "which is sampled; call fit on all of the rows")
        if not hasattr(self, "_fitted"):
            require_several_classes(totals)
            return self._fit(specification, totals, rows)
        old = self._model
        if old.coefficients.covariance_factor is None:
            raise ValueError(
                "this model predicts from sampled weights, which more rows cannot update; "
                "call fit on all of the rows"
            )
        ready = prepare(specification, batch, rows, old.chains.seed, self.weight_kind, first=False)
        before = old.count.sum() * old.class_prior.scale
        added = ready.statistics.count.sum()
        scale = (before + added) / totals.count.sum()
        prior = ClassPrior.resolve(self.class_prior, totals.classes, totals.count, 1, scale)
        model = updated(old, ready, totals.count, prior, self.dependence)
        sample = ready.observations.sample
        importance = _importance(model, sample, model.logits(sample.table))
        if old.importance is not None:
            importance = (before * old.importance + added * importance) / (before + added)
        return replace(model, importance=importance)

    @property
    def weights_(self) -> pd.Series:
        """The weight with which each term predicts. Plain Naive Bayes gives each column 1."""
        terms = pd.Index(self._model.weighted_terms, name="term")
        return pd.Series(
            self._model.coefficients.centre[: len(terms)], terms, name="weight", copy=True
        )

    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> np.ndarray:
        """For each row, the classes that cannot be ruled out.

        No set is empty. About a share `coverage` of them hold the true label, or more where the
        most probable class alone does better. That is on average, not for each row.

        Parameters
        ----------
        X : table of shape (rows, columns)
        coverage : float
        per_class : bool
            Whether that share is to hold within every class, and not only over all rows.

        Returns
        -------
        bool array of shape (rows, classes)
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage is {coverage!r}; give a share between 0 and 1, such as 0.9")
        model = self._model
        scores = cast(ConformalScores, model.conformal)
        prior = model.class_prior
        thresholds = scores.thresholds(prior, coverage, per_class)
        sets = self._map(partial(_sets, model, thresholds), X, len(model.classes))
        low = {} if per_class else scores.undercovered(prior, coverage)
        if low and model not in _told_of_undercoverage:
            _told_of_undercoverage.add(model)
            worst = min(low, key=low.__getitem__)
            notify(
                "class-undercovered",
                f"these sets hold about {coverage:.0%} of all labels, but only {low[worst]:.0%} of "
                f"those of class {model.classes.tolist()[worst]!r}; pass per_class=True to cover "
                "every class",
            )
        return sets


def _importance(model: Model, sample: Sample, logits: np.ndarray) -> np.ndarray:
    """Measure the columns' importance in a few rows, which the order of the rows does not pick."""
    order = order_by_fit(logits, sample.y)
    return slot_importance(model, sample.table.rows(order[spread_positions(len(order), 1000)]))


def _sets(model: Model, thresholds: np.ndarray, table: Table) -> np.ndarray:
    log_proba = softmax(model.logits(table), log=True)
    chosen = (log_proba >= thresholds) & np.isfinite(log_proba)
    chosen[np.arange(len(chosen)), log_proba.argmax(axis=1)] = True
    return chosen
