"""The compiled loops against plain NumPy, and their threads."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import bayesnb as bnb
from bayesnb.kernels import compiling, in_threads, normal, thread_count, threads

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.Notice")
seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
problems = given(
    seed=st.integers(0, 2**32),
    rows=st.integers(3, 300),
    gaps=st.sampled_from([0, 0.2, 0.95]),
    make=st.sampled_from([bnb.NaiveBayes, bnb.BayesianNaiveBayes]),
)


def assert_paths_agree(model, X, ask, weights):
    y, results = np.arange(X.shape[0]) % 3, []
    for choice in (False, True):
        with compiling(choice):
            results.append(model.fit(X, y, weights).predict_log_proba(ask))
    assert_allclose(*results, rtol=1e-6, atol=1e-6)


@seeded
@problems
def test_numbers(seed, rows, gaps, make):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (rows, 5)) * [1, 1e-12, 1e12, 0, 1] + [0, 0, 0, 0.1, 1e5]
    X[rng.random(X.shape) < gaps] = np.nan
    X = np.asarray(X, order=rng.choice(["C", "F"]))
    weights = rng.random(rows) * rng.choice([1, 1e4])
    assert_paths_agree(make(), X, X, weights)
    assert_paths_agree(make(), X, np.r_[X, [[1e200] * 5]], weights)
    assert_paths_agree(make(bnb.Histogram()), X, X * 1.5, weights)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_tables_of_any_width_are_turned_in_blocks(dtype, order):
    rng = np.random.default_rng(0)
    for rows, width in [(7, 8), (8, 9), (131, 16), (1043, 27)]:
        X = np.asarray(rng.normal(0, 100, (rows, width)), dtype, order)
        if X.dtype.kind == "f":
            X[rng.random(X.shape) < 0.05] = np.nan
        weights = rng.integers(1, 4, rows)
        assert_paths_agree(bnb.NaiveBayes(bnb.Gaussian()), X, X, weights)


@seeded
@problems
def test_levels(seed, rows, gaps, make):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(rows, 3)) * rng.choice([1, 84, 85, -1, 0.5]) * 1.0
    X[rng.random(X.shape) < gaps] = np.nan
    assert_paths_agree(make(bnb.Categorical()), X, X + rng.integers(2), rng.random(rows))


@seeded
@problems
def test_counts(seed, rows, gaps, make):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((rows, 20), density=0.2, format="csr", rng=rng)
    X.data[rng.random(X.nnz) < gaps] = np.nan
    assert_paths_agree(make(), X, X, rng.random(rows))


@pytest.mark.parametrize(
    ("family", "value"),
    [(bnb.Gaussian(), np.inf), (bnb.Categorical(), -np.inf), (bnb.Multinomial(), -2)],
)
@pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.BayesianNaiveBayes])
def test_compiled_checks_name_the_cell(make, family, value):
    good = np.c_[np.arange(300) % 7, np.ones(300)]
    bad, y = good.copy(), np.arange(300) % 2
    bad[200, 1] = value
    with compiling(True):
        with pytest.raises(ValueError, match=f"column 1 has {value} in row 200"):
            make(family).fit(bad, y)
        with pytest.raises(ValueError, match=f"column 1 has {value} in row 200"):
            make(family).fit(good, y).predict(bad)


def test_the_vectorised_logarithm_is_exact():
    u = np.r_[0, np.logspace(-300, 300, 2001), np.linspace(0, 3, 1001)]
    assert_allclose([normal.log1p(value) for value in u], np.log1p(u), rtol=1e-15)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=400_000))
    return rng.normal(y[:, None], size=(len(y), 40)), y


def fit_and_predict(X, y):
    return bnb.BayesianNaiveBayes().fit(X, y).predict_proba(X[::4])


@pytest.mark.slow
def test_threads_and_workers_change_no_bit(large):
    with threadpool_limits(1):
        assert thread_count() == 1
        expected = fit_and_predict(*large)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: fit_and_predict(*large), range(3)))
    results += joblib.Parallel(2)(joblib.delayed(fit_and_predict)(*large) for _ in range(2))
    for result in results:
        assert_array_equal(result, expected)


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threads._pools("blas").info()}


@pytest.mark.skipif(thread_count() < 2 or not blas_threads(), reason="needs two threads and BLAS")
@pytest.mark.parametrize(("rows", "is_threaded"), [(100, False), (100_000, True)])
def test_a_job_of_many_steps_keeps_blas_to_one_thread_between_them(rows, is_threaded):
    with threadpool_limits(2, "blas"):
        with threads.threads_for(rows, 10):
            workers = set(in_threads(lambda _: get_ident(), range(4)))
            assert blas_threads() == {1}
        assert blas_threads() == {2}
    assert (get_ident() not in workers) == is_threaded


@pytest.mark.skipif(thread_count() < 2 or not blas_threads(), reason="needs two threads and BLAS")
def test_blas_has_one_thread_until_the_last_job_ends():
    with threadpool_limits(2, "blas"):
        first = in_threads(blas_threads, range(2))
        second = in_threads(blas_threads, range(2))
        assert next(first) == next(second) == {1}
        assert list(first) == [{1}]
        assert blas_threads() == {1}
        assert list(second) == [{1}]
        assert blas_threads() == {2}

        with pytest.raises(ZeroDivisionError):
            list(in_threads(lambda number: 1 / number, range(2)))
        assert blas_threads() == {2}


def test_a_large_fit_copies_nothing_and_names_the_right_row(large):
    X, y = large
    bnb.NaiveBayes().fit(X, y)
    tracemalloc.start()
    model = bnb.NaiveBayes().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert_allclose(model._model.blocks[0].params["sigma"][1], X[y == 1].std(axis=0))
    X = X.copy()
    X[399_000, 7] = np.inf
    with pytest.raises(ValueError, match="column 7 has inf in row 399000"):
        model.predict(X)


def test_the_evidence_of_each_cell_is_that_of_numpy():
    X = np.random.default_rng(0).standard_t(2, (60, 3))
    model = bnb.BayesianNaiveBayes().fit(X, np.arange(60) % 3)
    X[0], X[1, 0] = np.nan, 1e200
    with compiling(True):
        compiled = model.explain(X)
    np.testing.assert_allclose(compiled, model.explain(X), rtol=1e-12)
