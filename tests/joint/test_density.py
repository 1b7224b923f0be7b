"""The joint mixture is a density in the data's units, and works with all else that a model does."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import ks_2samp
from sklearn.metrics import log_loss

import bayesnb as bnb


def customers(rows, seed=0):
    """Two segments, in which the class goes with spending in opposite ways."""
    rng = np.random.default_rng(seed)
    left = rng.random(rows) < 0.4
    is_firm = rng.random(rows) < 0.5
    size = rng.normal(size=rows)
    X = pd.DataFrame(
        {
            "spend": np.exp(0.5 * size + np.where(left ^ is_firm, 1, 0) + 3),
            "age": 40 + 8 * size + 15 * is_firm + rng.normal(0, 4, rows),
            "visits": rng.poisson(np.exp(1.5 + 0.4 * size)),
            "debt": rng.lognormal(6, 1, rows) * (rng.random(rows) < 0.2 + 0.2 * left),
            "kind": np.where(is_firm ^ (rng.random(rows) < 0.05), "firm", "home"),
        }
    )
    return X, np.where(left, "left", "stayed")


X, Y = customers(400)
NEW, NEW_Y = customers(400, seed=1)


def joint(components=None, **settings):
    return bnb.BayesianNaiveBayes(bnb.JointMixture(components), random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return joint(draws=100).fit(X, Y)


def density(model, **cells):
    return np.exp(model.score_samples(pd.DataFrame(cells).reindex(columns=X.columns)))


def test_it_learns_what_independence_cannot(model):
    naive = bnb.BayesianNaiveBayes().fit(X, Y)
    assert log_loss(NEW_Y, model.predict_proba(NEW)) < 0.3
    assert log_loss(NEW_Y, naive.predict_proba(NEW)) > 0.6


@pytest.mark.filterwarnings("ignore::bayesnb.Notice")
def test_each_margin_integrates_to_one(model):
    for name, grid in {
        "spend": np.linspace(-50, 900, 9000),
        "age": np.linspace(-40, 140, 2000),
    }.items():
        assert np.trapezoid(density(model, **{name: grid}), grid) == pytest.approx(1, abs=2e-3)
    assert density(model, kind=["firm", "home"]).sum() == pytest.approx(1)
    grid = np.linspace(-3000.5, 30_000.5, 10_000)
    at_zero = density(model, debt=[0.0])[0]
    assert at_zero == pytest.approx((X["debt"] == 0).mean(), abs=0.02)
    assert at_zero + np.trapezoid(density(model, debt=grid), grid) == pytest.approx(1, abs=2e-3)


@pytest.mark.filterwarnings("ignore::bayesnb.Notice")
def test_a_missing_cell_is_marginalised(model):
    grid = np.linspace(-20, 120, 3000)
    both = density(model, spend=30.0, visits=4, age=grid, kind="firm")
    without = density(model, spend=30.0, visits=4, kind=["firm", "home", None])
    assert np.trapezoid(both, grid) == pytest.approx(without[0], rel=1e-3)
    assert without[:2].sum() == pytest.approx(without[2])
    assert_allclose(model.predict_proba(X[:1].map(lambda _: None))[0], model.class_prior_)


def test_the_predictive_is_near_the_likelihood_averaged_over_draws(model):
    block = model._model.blocks[0]
    table = model._model.specification.align(NEW[:60])
    drawn = block.evidence_under(block.draw(1, 400, np.random.default_rng(0)), block.encode(table))
    gap = np.log(np.exp(drawn).mean(axis=2)) - block.evidence(table)
    own = gap[np.arange(60), 0, (NEW_Y[:60] == "stayed").astype(int)]
    assert np.median(np.abs(own)) < 0.06


def test_simulated_rows_have_the_margins_the_correlations_and_the_support(model):
    rows = pd.concat(model.simulate(500, random_state=seed)[0] for seed in range(10))
    numbers = ["spend", "age", "visits", "debt"]
    assert all(ks_2samp(rows[name], X[name]).statistic < 0.06 for name in numbers)
    population = customers(20_000, seed=2)[0]
    correlations = [each[numbers].corr(method="spearman") for each in (rows, population)]
    assert_allclose(*correlations, atol=0.1)
    assert (rows["spend"] > 0).all()
    assert (rows[["visits", "debt"]] >= 0).all(axis=None)
    assert not (rows["visits"] % 1).any()
    assert set(rows["kind"]) == {"firm", "home"}
    assert model.simulate(5, from_prior=True, random_state=0)[0].notna().all(axis=None)


def test_the_summaries_are_those_of_each_class(model):
    summary = model.summary(0.99)
    for label, rows in X.groupby(Y):
        seen = {
            f"mu[{label}, age]": rows["age"].mean(),
            f"mu[{label}, debt]": rows["debt"].mean(),
            f"sigma[{label}, age]": rows["age"].std(),
            f"corr[{label}, spend, age]": rows["spend"].corr(rows["age"]),
            f"level_prob[{label}, kind=firm]": (rows["kind"] == "firm").mean(),
        }
        for name, value in seen.items():
            assert summary.loc[name, "lower"] < value < summary.loc[name, "upper"], name
    assert summary["r_hat"].median() < 1.02
    assert model.contrast("left", "stayed").loc["mu[debt]", "prob_greater"] > 0.9


def test_units_order_and_counts_change_nothing():
    rows = X[:120]
    expected = joint().fit(rows, Y[:120]).predict_proba(NEW)

    def changed(table):
        return table.assign(spend=table["spend"] * 1e-9, age=table["age"] * 12 - 7).iloc[:, ::-1]

    turned = joint().fit(changed(rows)[::-1], Y[:120][::-1])
    assert_allclose(turned.predict_proba(changed(NEW)), expected, atol=1e-6)
    counts = np.arange(120) % 3
    repeated = np.repeat(np.arange(120), counts)
    weighted = joint().fit(rows, Y[:120], counts).predict_proba(NEW)
    assert_allclose(
        weighted, joint().fit(rows.iloc[repeated], Y[repeated]).predict_proba(NEW), atol=1e-6
    )


def test_the_names_of_the_classes_change_nothing():
    classes, codes = np.unique(Y[:120], return_inverse=True)
    expected = joint().fit(X[:120], Y[:120]).predict_proba(NEW)
    renamed = joint().fit(X[:120], (codes + 1) % len(classes)).predict_proba(NEW)
    assert_allclose(np.roll(renamed, -1, axis=1), expected, atol=1e-6)


def test_a_frequency_table_gives_its_own_shares():
    table = pd.DataFrame({"a": list("xxyyxxyy"), "b": list("uvuvuvuv")})
    counts = np.array([900, 100, 100, 900, 100, 400, 400, 100]) * 100
    model = joint().fit(table, np.repeat([0, 1], 4), counts)
    assert_allclose(model.predict_proba(table[:4])[:, 0], [0.9, 0.2, 0.2, 0.9], atol=0.02)


def test_wide_noise_is_no_worse_than_guessing():
    cells = np.random.default_rng(0).normal(size=(440, 60))
    labels = np.arange(440) % 2
    proba = joint().fit(cells[:40], labels[:40]).predict_proba(cells[40:])
    assert log_loss(labels[40:], proba) < 1.1 * np.log(2)


def test_it_explains_and_shifts_like_any_family(model):
    rows = NEW[:5].mask(np.eye(5, dtype=bool))
    explained = model.explain(rows, by="column").values
    assert_allclose(softmax(explained.sum(axis=1), axis=1), model.predict_proba(rows))
    assert_allclose(explained[np.arange(5), 1 + np.arange(5)], 0, atol=1e-12)
    lower, upper = model.predict_interval(NEW[:20]).values.transpose(2, 0, 1)
    proba = model.predict_proba(NEW[:20])
    assert ((lower < proba + 0.02) & (proba - 0.02 < upper)).all()
    kept = (NEW_Y == "stayed") | (np.arange(400) % 4 == 0)
    share = model.estimate_prevalence(NEW[kept]).loc["left"]
    assert share["lower"] < (NEW_Y[kept] == "left").mean() < share["upper"]
    assert not bnb.diagnostics.drift(model, NEW)["drifted"].any()
    assert bnb.diagnostics.drift(model, NEW.assign(kind="firm")).loc["kind", "drifted"]


def test_its_checks_of_the_data_see_numbers_and_levels(model):
    with pytest.warns(bnb.Notice, match="'age' is mostly far outside"):
        model.predict(NEW.assign(age=NEW["age"] * 100))
    faulty = X.assign(age=X["age"].mask(X.index % 20 == 0, -999), status=Y)
    faulty["id"] = [f"c{row}" for row in X.index]
    with pytest.warns(bnb.Notice):
        notices = joint(1).fit(faulty, Y).notices_
    assert {each.code for each in notices} == {"sentinel-values", "target-leakage", "id-left-out"}


@pytest.mark.slow
def test_leave_one_out_is_as_good_as_new_rows_and_no_better():
    model = joint(4).fit(X[:150], Y[:150])
    left_out = log_loss(Y[:150], model.loo_proba(X[:150], Y[:150]))
    assert left_out > log_loss(Y[:150], model.predict_proba(X[:150]))
    assert left_out == pytest.approx(log_loss(NEW_Y, model.predict_proba(NEW)), abs=0.1)


@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.BayesianNaiveBayes])
def test_it_is_specified_beside_other_families_and_saved(kind, tmp_path):
    (tmp_path / "spec.toml").write_text(
        '[[features]]\ncolumns = ["spend", "age", "kind"]\nfamily = "JointMixture"\ncomponents = 4'
    )
    weights = 1.0 * (np.arange(400) > 2)
    labels = np.where(weights, Y, "unseen")
    model = kind.from_spec(tmp_path / "spec.toml").fit(X, labels, weights)
    assert model.features_["age"] == bnb.JointMixture(4)
    assert model.score(NEW, NEW_Y) > 0.8
    model.save(tmp_path / "model.nc")
    for twin in (bnb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_proba(NEW), model.predict_proba(NEW))


def test_the_file_holds_no_cell_and_no_small_component(tmp_path):
    rows = X[:60]
    model = joint().fit(rows, Y[:60])
    block = model._model.blocks[0]
    scores = block.stats.coding.split(block.encode(model._model.specification.align(rows))).scores
    for state in block.stats.states:
        sizes = state.sums.count.sum(axis=1)
        assert (sizes[sizes > 0] >= 5).all()
        assert np.abs(state.sums.mean[:, :, None] - scores).sum(axis=3).min() > 1e-3
    model.save(tmp_path / "model.nc")
    with xr.open_dataset(tmp_path / "model.nc", engine="h5netcdf") as stored:
        numbers = np.concatenate([each.values.ravel() for each in stored.values()])
    cells = rows[["spend", "age", "debt"]].to_numpy()
    assert np.isin(cells[cells > 0], numbers).sum() <= 6  # at most each column's two extremes


def test_a_table_with_nothing_in_it_gives_the_class_prior():
    with pytest.warns(bnb.Notice, match="every column is constant"):
        model = joint().fit(pd.DataFrame({"a": 1.0, "b": np.nan, "c": ["x"] * 6}), list("aaaabb"))
    assert_allclose(model.predict_proba([[2.0, 1.0, "x"]])[0], model.class_prior_)


@pytest.mark.filterwarnings("ignore::bayesnb.Notice")
@pytest.mark.parametrize("rows", [2, 6, 11])
def test_a_few_rows_and_far_values_give_probabilities(rows):
    model = joint().fit(np.arange(rows)[:, None] ** 1.5, np.arange(rows) >= rows / 2)
    proba = model.predict_proba([[-1e200], [0.0], [rows**1.5], [1e200]])
    assert_allclose(proba.sum(axis=1), 1)
    assert proba[1, 0] > proba[2, 0] - 0.05


def test_what_cannot_work_is_refused():
    family = bnb.JointMixture()
    refusals = {
        "takes at most 300": lambda: joint().fit(np.eye(400), Y),
        "needs all rows at once": lambda: joint().partial_fit(X, Y),
        "with unlabelled=": lambda: joint().fit(X, Y, unlabelled=NEW),
        "inference='nuts'": lambda: joint(inference="nuts").fit(X, Y),
        "in a latent class model": lambda: bnb.LatentClassModel(family).fit(X),
        "the calibrated classifier": lambda: bnb.CalibratedNaiveBayes(family).fit(X, Y),
        "components=0": lambda: bnb.JointMixture(0),
        "column 'age' has inf in row 0": lambda: joint().fit(X.assign(age=np.inf), Y),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.filterwarnings("ignore:column 0 alone tells the class")
@pytest.mark.parametrize(("gap", "spread"), [(0, 4), (10, 1), (200, 1)])
def test_a_class_keeps_its_own_spread_beside_a_wide_or_distant_one(gap, spread):
    y = np.arange(400) % 2
    rows = np.random.default_rng(0).normal(size=(400, 2))
    rows[y == 1, 0] = gap + spread * rows[y == 1, 0]
    model = bnb.BayesianNaiveBayes(bnb.JointMixture(), draws=100).fit(rows, y)
    sigma = model.idata_.posterior["sigma"].sel(label=0, feature=0)
    assert sigma.median() == pytest.approx(rows[y == 0, 0].std(), rel=0.12)


def test_imputations_keep_a_slope_that_only_one_class_has():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    x = rng.normal(size=600)
    outcome = np.where(rng.random(600) < 0.4, np.nan, x * y + rng.normal(0, 0.5, 600))
    rows = np.c_[x, outcome]
    model = bnb.BayesianNaiveBayes(bnb.JointMixture()).fit(rows, y)
    tables = model.impute(rows, y, draws=10, random_state=0)
    slopes = [np.polyfit(*table[y == 1].T, 1)[0] for table in tables]
    assert np.mean(slopes) == pytest.approx(1, abs=0.1)
