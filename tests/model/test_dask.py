"""Dask collections, on the local scheduler and on a real cluster."""

import os
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from family_cases import MERGEABLE, mixed_table
from numpy.testing import assert_allclose, assert_array_equal

import bayesnb as bnb

both = pytest.mark.parametrize("make", [bnb.NaiveBayes, bnb.BayesianNaiveBayes])
rng = np.random.default_rng(0)
y = np.sort(rng.integers(3, size=600))
X = rng.normal(y[:, None], size=(600, 4))


@both
def test_partitions_may_lack_classes_levels_or_rows(make):
    table, labels, features = mixed_table(
        [name for name in MERGEABLE if name not in ("outside", "hierarchical")], 90
    )
    table = table.assign(label=labels, weight=np.arange(90) % 3).sort_values(
        "label", ignore_index=True
    )
    lazy = dd.from_pandas(table, npartitions=12)
    lazy, table = lazy[lazy["label"] > "b"], table[table["label"] > "b"]
    model = make(features).fit(
        lazy.drop(columns=["label", "weight"]), lazy["label"], lazy["weight"]
    )
    expected = make(features).fit(table.iloc[:, :-2], table["label"], table["weight"])
    proba = model.predict_proba(lazy)
    assert isinstance(proba, da.Array)
    assert_allclose(proba.compute(), expected.predict_proba(table), atol=1e-9, rtol=0)
    assert_array_equal(model.predict(lazy).compute(), expected.predict(table))
    assert_allclose(model.explain(lazy), expected.explain(table))
    right = expected.predict(table) == table["label"]
    accuracy = model.score(lazy, lazy["label"], lazy["weight"])
    assert accuracy == pytest.approx(np.average(right, weights=table["weight"]))


@pytest.mark.parametrize("labels", [y, da.from_array(y, 77)], ids=["in memory", "other chunks"])
def test_arrays_of_any_chunks(labels):
    lazy = da.from_array(X, (100, 3))
    model = bnb.BayesianNaiveBayes(draws=50, random_state=0).fit(lazy, labels)
    expected = bnb.BayesianNaiveBayes(draws=50, random_state=0).fit(X, y)
    assert model.predict_proba(lazy).shape == (600, 3)
    assert_allclose(model.predict_interval(lazy), expected.predict_interval(X), atol=1e-9)
    assert_allclose(
        model.predict_uncertainty(lazy)["novelty"], expected.predict_uncertainty(X)["novelty"]
    )


def test_parquet_in_small_files_is_read_as_the_whole_table_is(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(n=range(600), label=y.astype(str))
    table["code"] = [f"k{row % 40}" for row in range(600)]
    dd.from_pandas(table, npartitions=20).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    with pytest.warns(bnb.Notice, match="ids: 'n';"):
        expected = bnb.NaiveBayes().fit(table.drop(columns="label"), table["label"])
    for labels in (lazy["label"], lazy["label"].repartition(npartitions=3)):
        with pytest.warns(bnb.Notice, match="ids: 'n';"):
            model = bnb.NaiveBayes().fit(lazy.drop(columns="label"), labels)
        assert_allclose(model.predict_proba(lazy).compute(), expected.predict_proba(table))


def test_prediction_computes_nothing():
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    model = bnb.NaiveBayes().fit(X, y)
    with dask.config.set(scheduler=refuse):
        assert model.predict(da.from_array(X, 100)).shape == (600,)


def test_errors_name_the_partition():
    bad = X.copy()
    bad[250, 1] = np.inf
    with pytest.raises(ValueError, match="partition 2: column 1 has inf in row 50"):
        bnb.NaiveBayes().fit(da.from_array(bad, 100), y)
    with pytest.raises(ValueError, match="edges="):
        bnb.NaiveBayes(bnb.Histogram()).fit(da.from_array(X, 100), y)


@dataclass(frozen=True)
class DieOnce:
    marker: Path

    def __call__(self, block, block_id=None):
        if block_id[0] == 7 and not self.marker.exists():
            self.marker.touch()
            os._exit(1)
        return block


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.slow
def test_a_cluster_survives_the_loss_of_a_worker(tmp_path):
    lazy = da.from_array(X, (50, 4)).map_blocks(DieOnce(tmp_path / "died"), meta=X[:0])
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster):
        model = bnb.BayesianNaiveBayes().fit(lazy, y)
        proba = model.predict_proba(lazy).compute()
        calibrated = bnb.CalibratedNaiveBayes(random_state=0).fit(lazy, y)
    assert (tmp_path / "died").exists()
    assert model.class_count_.sum() == len(y)
    assert_allclose(proba, bnb.BayesianNaiveBayes().fit(X, y).predict_proba(X), atol=1e-9, rtol=0)
    in_memory = bnb.CalibratedNaiveBayes(random_state=0).fit(X, y)
    assert_allclose(calibrated.predict_proba(X), in_memory.predict_proba(X), atol=1e-3)


def test_rows_and_labels_stay_paired_in_the_score_of_a_shuffled_or_merged_frame():
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=3000)
    frame = pd.DataFrame({"key": rng.integers(60, size=3000), "x": rng.normal(3 * label)})
    model = bnb.NaiveBayes().fit(frame[["x"]], label)
    lazy = dd.from_pandas(frame.assign(label=label, weight=1.0 + label), npartitions=6)
    lookup = dd.from_pandas(pd.DataFrame({"key": range(60), "region": 1}), npartitions=4)
    expected = model.score(frame[["x"]], label, 1.0 + label)
    for moved in (lazy.shuffle("key"), lazy.merge(lookup, on="key"), lazy.set_index("key")):
        assert model.score(moved[["x"]], moved["label"], moved["weight"]) == pytest.approx(expected)
        refitted = bnb.NaiveBayes().fit(moved[["x"]], moved["label"])
        assert_allclose(refitted.predict_proba(frame), model.predict_proba(frame))


def test_partitions_that_are_sorted_by_a_column_are_all_remembered():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.normal(size=30_000)), "y": rng.integers(2, size=30_000)})
    lazy = dd.from_pandas(frame, npartitions=11)
    model = bnb.NaiveBayes().fit(lazy[["x"]], lazy["y"])
    assert bnb.diagnostics.drift(model, frame).loc["x", "distance"] < 0.02
