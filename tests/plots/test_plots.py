import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayesnb as bnb
from bayesnb import plots


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def people(rows):
    rng = np.random.default_rng(0)
    adult = np.arange(rows) % 2
    X = pd.DataFrame(
        {
            "height": rng.normal(130 + 40 * adult, 12),
            "weight": rng.normal(35 + 35 * adult, 12),
            "$ for $^": rng.choice(["bus", "car", None], rows),
        }
    )
    return X, np.array(["child", "adult"])[adult]


X, Y = people(200)
POINT = bnb.NaiveBayes().fit(X, Y)
POSTERIOR = bnb.BayesianNaiveBayes(draws=100, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda **ax: plots.reliability(Y, POINT.predict_proba(X), **ax),
        lambda **ax: plots.abstention(Y, POINT.predict_proba(X), label="point", **ax),
        lambda **ax: plots.densities(POSTERIOR, X, Y, "$ for $^", **ax),
        lambda **ax: plots.boundary(POSTERIOR, X, Y, **ax),
        lambda **ax: plots.evidence(POSTERIOR, X[:1], **ax),
        lambda **ax: plots.dependence(X, Y, **ax),
        lambda **ax: plots.decision_curve(Y, {"$ a $^": POINT.predict_proba(X)}, **ax),
        lambda **ax: plots.reliability(Y, POINT.predict_proba(X), scale="logit", **ax),
        lambda **ax: plots.importance(POSTERIOR, X, **ax),
        lambda **ax: plots.effect(POSTERIOR, X, "$ for $^", **ax),
        lambda **ax: plots.profiles(POSTERIOR, **ax),
        lambda **ax: plots.explanation(POSTERIOR, X[:1], **ax),
    ],
)
def test_a_plot_draws_on_the_given_axes_with_any_names(draw):
    figure, ax = plt.subplots()
    before = plt.get_fignums()
    assert draw(ax=ax) is ax
    figure.canvas.draw()
    assert ax.get_title()
    assert plt.get_fignums() == before


def test_reliability_draws_the_curve_and_the_histogram():
    y, p = [0, 1, 1, 1], [0.1, 0.1, 0.1, 0.9]
    ax = plots.reliability(y, p, method="binned")
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.1, 2 / 3], [0.9, 1]])
    heights = sorted(bar.get_height() for bar in ax.patches if bar.get_height())
    assert heights[1] == pytest.approx(3 * heights[0])


def test_abstention_drops_the_least_confident_rows_and_shares_ties():
    curve = plots.abstention([1, 1, 0, 1], [0.9, 0.9, 0.6, 0.6]).lines[0].get_xydata()
    np.testing.assert_allclose(np.interp([0, 0.25, 0.5], *curve.T), [0.75, 2.5 / 3, 1])


def test_the_point_density_is_the_fitted_normal():
    heights = X["height"][Y == "child"]
    at, density = plots.densities(POINT, X, Y, "height", labels=["child"]).lines[0].get_data()
    np.testing.assert_allclose(density, norm.pdf(at, heights.mean(), heights.std(ddof=0)))


@pytest.mark.parametrize("family", [bnb.Poisson(), bnb.Histogram(), bnb.Categorical()])
def test_a_discrete_column_gets_probabilities_that_sum_to_one(family):
    counts = np.random.default_rng(0).poisson(2, (200, 2))
    model = bnb.BayesianNaiveBayes(family).fit(counts, Y)
    ax = plots.densities(model, counts, Y, 1, labels=["adult"])
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(1, abs=0.01)
    assert ax.lines[0].get_ydata().sum() == pytest.approx(1, abs=0.01)


def test_a_joint_family_draws_its_marginal():
    model = bnb.NaiveBayes({("height", "weight"): bnb.MultivariateGaussian()}).fit(X, Y)
    joint, alone = (plots.densities(m, X, Y, "weight").lines[0].get_ydata() for m in (model, POINT))
    np.testing.assert_allclose(joint, alone, atol=1e-3)


def test_the_boundary_is_where_the_model_is_undecided():
    line = plots.boundary(POINT, X, Y).collections[2].get_paths()[0].vertices
    proba = POINT.predict_proba(
        pd.DataFrame(line, columns=X.columns[:2]).reindex(columns=X.columns)
    )
    np.testing.assert_allclose(proba, 0.5, atol=0.01)


def test_the_band_of_the_boundary_narrows_with_data():
    def area(rows):
        X, y = people(rows)
        model = bnb.BayesianNaiveBayes(random_state=0).fit(X, y)
        band = plots.boundary(model, X, y).collections[-1].get_paths()[0]
        grid = np.dstack(np.meshgrid(np.arange(120, 180), np.arange(25, 80))).reshape(-1, 2)
        return band.contains_points(grid).mean()

    assert 0 < area(2000) < area(20) / 3


def test_the_bars_of_evidence_add_up_to_the_log_odds():
    ax = plots.evidence(POINT, X[:1], label="adult", top=1)
    adult, child = POINT.predict_log_proba(X[:1])[0]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(adult - child)
    assert [tick.get_text() for tick in ax.get_yticklabels()][1:] == ["(2 more)", "(prior)"]


def test_a_wide_matrix_shows_its_dependent_columns():
    wide = np.random.default_rng(0).normal(size=(200, 100))
    wide[:, 70] = wide[:, 7]
    assert {tick.get_text() for tick in plots.dependence(wide, Y, top=2).get_yticklabels()} == {
        "7",
        "70",
    }


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.densities(POINT, X, Y, "hieght"), "did you mean 'height'"),
        (lambda: plots.boundary(POINT, X, Y, ["height", "$ for $^"]), "two numeric"),
        (lambda: plots.evidence(POINT, X), "200 rows"),
        (lambda: plots.evidence(POINT, X[:1], label="elder"), "'elder'"),
        (lambda: plots.reliability([0, 1], [0.2, 0.7], kind="classwise"), "kind"),
    ],
)
def test_bad_requests_are_explained(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_an_explanation_steps_from_the_prior_to_the_prediction():
    ax = plots.explanation(POINT, X[:1], label="adult")
    log_proba = POINT.predict_log_proba(X[:1])[0]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(log_proba[0] - log_proba[1])


def test_the_effect_and_the_importance_are_drawn_as_computed():
    drawn = plots.effect(POSTERIOR, X, "height").lines[0].get_ydata()
    np.testing.assert_allclose(drawn, POSTERIOR.effect(X, "height")["mean"].sel(label="child"))
    bars = plots.importance(POINT, X.assign(constant=1)).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], POINT.importance(X))


def test_long_names_of_classes_stay_apart():
    y = [f"diagnosis number {k % 3} of the registry" for k in range(len(X))]
    legend = plots.effect(bnb.NaiveBayes().fit(X, y), X, "height").get_legend()
    assert [text.get_text() for text in legend.texts] == ["…0…", "…1…", "…2…"]


@pytest.mark.parametrize("scale", ["zoom", "logit"])
def test_reliability_spreads_out_a_rare_class(scale):
    y = np.where(np.arange(2000) % 1000 < np.repeat([2, 30], 1000), "a", "b")
    p = np.repeat([0.004, 0.02], 1000)
    ax = plots.reliability(y, np.c_[p, 1 - p], label="a", scale=scale, method="binned")
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.004, 0.002], [0.02, 0.03]])
    assert 0.03 < ax.get_ylim()[1] < 0.05
