"""Fitting the joint mixture: short chains for several numbers of components, and their weights."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

from bayesnb.families.joint.coding import Coding
from bayesnb.families.joint.gibbs import Chain, Rows, initial_prior
from bayesnb.families.joint.posterior import Frequencies, JointPosterior
from bayesnb.families.joint.starts import Starts
from bayesnb.families.joint.state import State
from bayesnb.families.shared.discrete import count_levels
from bayesnb.families.shared.moments import Moments
from bayesnb.inputs.hashing import mixed
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import offsets
from bayesnb.inputs.table import Table
from bayesnb.kernels import in_threads
from bayesnb.limits import require_room
from bayesnb.progress import progress

_COMPONENTS = (1, 2, 3, 5, 8, 12, 20, 32, 48)
_ROWS_PER_COMPONENT = 8
_MAX_NUMBERS = 400_000  # in the statistics of one state
_MAX_REPEATED = 20_000  # rows that counts are written out to, so that copies can part ways
_HELD_OUT = 500  # rows at the most, and an eighth of all
_SWEEPS = 12  # the first half of which leave those rows out
_MOST_SWEEPS = 36
_MANY_GAPS = 0.2  # the share of missing scores from which a chain takes the most
_CHAINS = 8  # at the least
_BOOTSTRAPS = 200
_OVERHEAD = 10  # components, whose work a sweep takes besides
_STATES = 3  # that are kept of each chain, two sweeps apart
_SMALL_STATE = 100_000  # numbers, beyond which only the last is kept


def fit_mixture(cells: Table, y: Labels, components: int | None) -> JointPosterior:
    """Sample the posterior. The seeds are fixed, so the same rows always give the same fit."""
    coding = Coding.of(cells, y)
    data = coding.encode(cells)
    has_levels = np.array([len(levels) > 0 for levels in coding.levels])
    moments = Moments.of(cells.with_numbers(np.where(has_levels, 0 * data, data)), y)
    frequencies = _frequencies(coding, data, y)
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in data.T])
    class_order = _class_order(ranks, y)
    reordered = replace(y, classes=y.classes[class_order], codes=np.argsort(class_order)[y.codes])
    coding, rows, rows_each = _canonical(coding, data, ranks, reordered)
    what = f"JointMixture's {components or 1} components"
    way_out = "fit fewer, or give columns of many levels another family"
    require_room(_CHAINS * (components or 1) * _component_size(rows), what, way_out)
    if not (len(coding.scored) or (coding.sizes > 1).any()):
        components = 1  # there is nothing to tell rows apart by
    counts = [components] if components else _component_counts(rows)
    replicates = max(2, _CHAINS // len(counts))
    sweeps = _sweeps(rows) if len(counts) > 1 else _MOST_SWEEPS
    kept = _STATES if counts[-1] * _component_size(rows) < _SMALL_STATE else 1
    held_out = np.random.default_rng(0).permutation(len(rows.labels))
    held_out = held_out[: min(len(held_out) // 8, _HELD_OUT) if len(counts) > 1 else 0]
    starts = Starts(rows)
    jobs = list(product(range(replicates), counts))

    work = replicates * sweeps * (sum(counts) + _OVERHEAD * len(counts))
    done = []

    def advance(count: int) -> None:
        done.append(count + _OVERHEAD)
        progress("sampling the mixture", sum(done) / work)

    def run(job: tuple[int, int]) -> tuple[list[State], np.ndarray]:
        replicate, count = job
        rng = np.random.default_rng(job)
        # Every other number of components starts within the classes, or every other pair of chains.
        turn = counts.index(count) if len(counts) > 1 else replicate // 2
        start = starts.partition(count, bool(replicate % 2), bool(turn % 2), rng)
        chain = Chain(rows, start, initial_prior(rows, count), rng, starts.scores)
        return _run(chain, sweeps, kept, held_out, rows_each, advance)

    by_chain, log_densities = zip(*in_threads(run, jobs), strict=True)
    by_count = logsumexp(np.reshape(log_densities, (replicates, len(counts), -1)), axis=0)
    of_counts = _stacking_weights(by_count.T, rows.weights[held_out], counts)
    states = tuple(
        state.expand_classes(class_order, rows.classes) for states in by_chain for state in states
    )
    shares = np.tile(np.repeat(of_counts, kept), replicates) / (replicates * kept)
    replicate = np.repeat(np.arange(replicates), len(counts) * kept)
    return JointPosterior(coding, states, shares, replicate, moments, frequencies)


def _sweeps(rows: Rows) -> int:
    """Return more sweeps the more scores are missing, since drawing those slows a chain."""
    missing = np.isnan(rows.scores).sum() / max(rows.scores.size, 1)
    return round(np.interp(missing, [0, _MANY_GAPS], [_SWEEPS, _MOST_SWEEPS]))


def _frequencies(coding: Coding, data: np.ndarray, y: Labels) -> Frequencies:
    sizes = np.array([len(levels) for levels in coding.levels])
    is_level = (sizes > 0) & ~np.isnan(data)
    codes = np.where(is_level, data + offsets(sizes), -1).astype(np.int32)
    return Frequencies(count_levels(codes, y, sizes.sum()), sizes)


def _run(
    chain: Chain,
    sweeps: int,
    kept: int,
    held_out: np.ndarray,
    rows_each: np.ndarray,
    advance: Callable[[int], None],
) -> tuple[list[State], np.ndarray]:
    """Return a chain's last states, and its log density of the rows that it first left out."""
    rows = chain.rows
    chain.weights = rows.weights.copy()
    chain.weights[held_out] = 0
    states = []
    for sweep in range(sweeps):
        if sweep == sweeps // 2:
            predictive = chain.state().predictive()
            by_class = predictive.log_density(rows.scores[held_out], rows.codes[held_out])
            chain.weights = rows.weights
        mixture = chain.sweep(learn=sweep < 3 or sweep % 3 == 1)
        advance(len(mixture.weight))
        if sweep in range(sweeps - 1, sweeps - 2 * kept, -2):
            states.append(chain.private_state(mixture, rows_each))
    log_density = by_class[np.arange(len(held_out)), rows.labels[held_out]]
    return states, log_density


def _stacking_weights(
    log_density: np.ndarray, weights: np.ndarray, counts: list[int]
) -> np.ndarray:
    """Return the weights under which the models' average predicts held-out rows best.

    Chains do not move between numbers of components, and stacking suits such chains better than
    marginal likelihoods do (Yao, Vehtari and Gelman, 2022). The prior is a row for each model,
    dealt out by pseudo-BMA+, so that a model which plainly fits worse gets next to no weight.
    Where the rows cannot tell, that goes by the inverse of the models' `counts` of components.
    """
    models = log_density.shape[1]
    bootstrap = np.random.default_rng(0).exponential(size=(_BOOTSTRAPS, len(weights)))
    log_posterior = bootstrap * weights @ log_density - np.log(counts)
    prior = models * softmax(log_posterior, axis=1).mean(axis=0) + 1e-3
    shares = np.full(models, 1 / models)
    for _ in range(100):
        count = weights @ softmax(log_density + np.log(shares), axis=1) + prior
        shares = count / count.sum()
    return shares


def _component_size(rows: Rows) -> int:
    """Return how many numbers the statistics of one component hold."""
    columns = rows.scores.shape[1]
    return columns**2 + rows.classes * (1 + columns + rows.sizes.sum())


def _component_counts(rows: Rows) -> list[int]:
    most = min(rows.weights.sum() / _ROWS_PER_COMPONENT, _MAX_NUMBERS / _component_size(rows))
    return [count for count in _COMPONENTS if count <= max(most, 1)]


def _class_order(ranks: np.ndarray, y: Labels) -> np.ndarray:
    """Order the classes by the `ranks` of their cells, so that their names are immaterial."""
    row_keys = mixed(mixed(ranks.astype(np.uint64)).sum(axis=1)) / 2.0**64
    class_keys = np.bincount(y.codes, y.weights * row_keys, len(y.classes)) / y.weights.sum()
    return np.argsort(class_keys.round(12), kind="stable")


def _canonical(
    coding: Coding, data: np.ndarray, ranks: np.ndarray, y: Labels
) -> tuple[Coding, Rows, np.ndarray]:
    """Put the columns and rows in an order of their own, so that the table's order is immaterial.

    Equal rows are pooled, and written out again by their weight, which makes a weight of 3 three
    rows. The last result is how many distinct rows each one is, as far as privacy goes.
    """
    cell_keys = mixed((ranks * len(y.classes) + y.codes[:, None]).astype(np.uint64))
    column_keys = np.round(y.weights @ (cell_keys / 2.0**64) / y.weights.sum(), 12)
    coding = replace(
        coding,
        scored=coding.scored[np.argsort(column_keys[coding.scored], kind="stable")],
        levelled=coding.levelled[np.argsort(column_keys[coding.levelled], kind="stable")],
    )
    row_keys = np.zeros(len(data), np.uint64)
    for position in (*coding.scored, *coding.levelled):
        row_keys = mixed(row_keys + cell_keys[:, position])
    _, first, places = np.unique(row_keys, return_index=True, return_inverse=True)
    order = np.argsort(y.codes[first], kind="stable")
    weights = np.bincount(places, y.weights)[order]
    first = first[order]

    thinning = min(1, max(_MAX_REPEATED, len(data)) / weights.sum())
    copies = np.ceil(np.round(weights * thinning, 6)).astype(int)
    picked = np.repeat(first, copies)
    data = data[picked]
    rng = np.random.default_rng(0)
    for position, margin in zip(coding.scored, coding.margins, strict=True):
        data[:, position] = margin.dequantised(data[:, position], rng)
    scores, codes, _ = coding.split(data)
    each = np.repeat(weights / np.maximum(copies, 1), copies)
    # Rounding keeps a change of unit, which moves the last bits, from turning a chain elsewhere.
    rows = Rows(scores.round(6), codes, coding.sizes, y.codes[picked], len(y.classes), each)
    return coding, rows, 1 / np.repeat(copies, copies) if len(coding.scored) else each
