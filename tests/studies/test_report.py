import base64
import html
import io
import re
from urllib.parse import unquote

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import bayesnb as bnb

HOSTILE = "<script>alert('$x^$ 表')</script>"


def pictures(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page)]


@pytest.fixture(scope="module")
def outcomes():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 1.5, 3000)
    return rng.random(3000) < expit(log_odds), log_odds


@pytest.mark.parametrize(
    ("slope", "shift", "finding"),
    [
        (1, 0, "shows no sign of miscalibration"),
        (3, 0, "is overconfident"),
        (0.4, 0, "is underconfident"),
        (1, 1, "is miscalibrated: it predicts 1.3 times the events"),
    ],
)
def test_the_verdict_names_the_fault(outcomes, slope, shift, finding):
    y, log_odds = outcomes
    assert (
        bnb.evaluate(y, expit(slope * log_odds + shift)).verdict[0].startswith(f"'model' {finding}")
    )


def test_a_small_fault_in_many_rows_is_called_small():
    study = bnb.evaluate(
        np.arange(100_000) % 100 < np.repeat([21, 81], 50_000), np.repeat([0.2, 0.8], 50_000)
    )
    assert study.table["pvalue"].item() < 0.01
    assert "is nearly calibrated" in study.verdict[0]


def test_the_verdict_tells_a_clear_lead_from_a_close_one_and_from_no_skill(outcomes):
    y, log_odds = outcomes
    true = expit(log_odds)
    assert "clearly ahead of 'b'" in bnb.evaluate(y, {"a": true, "b": true**2}).verdict[0]
    assert "could be chance" in bnb.evaluate(y, {"a": true, "b": true}).verdict[0]
    assert "class frequencies" in bnb.evaluate(y, 1 - true, positive=True).verdict[-1]


def test_evaluate_takes_weights_and_aligns_columns():
    study = bnb.evaluate(["n", "y", "y"], [0.2, 0.4, 0.9], sample_weight=[3, 1, 0])
    assert study.table["accuracy"].item() == 0.75
    frame = pd.DataFrame({"n": [0.8, 0.3], "y": [0.2, 0.7]})
    table = bnb.evaluate(["n", "y"], {"a": frame, "b": frame[["y", "n"]]}).table
    assert table["log_loss"].tolist() == pytest.approx([-np.log(0.8 * 0.7) / 2] * 2)
    with pytest.raises(ValueError, match="same columns"):
        bnb.evaluate(["n", "y"], {"a": frame, "b": frame.assign(maybe=0)})


def test_the_report_is_one_offline_file_with_user_text_escaped(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = pd.DataFrame({HOSTILE: rng.lognormal(y), "level": rng.choice([HOSTILE, "b"], 120)})
    X["copy"] = X[HOSTILE]
    X["note"] = [" ".join(rng.choice(["ham", "eggs", "spam"][k : k + 2], 9)) for k in y]
    X["sent"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(120) * 6 + 6 * y, unit="h")
    spec = {"features": {"sent": bnb.Calendar()}}
    models = {HOSTILE: "posterior", "calibrated": "calibrated"}
    study = bnb.study(X, np.array([HOSTILE, "b"])[y], models=models, cv=2, spec=spec)
    figures = plt.get_fignums()
    page = study.to_html(tmp_path / "report.html", title=HOSTILE)

    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    assert plt.get_fignums() == figures
    assert not any("<script" in text for text in [page, *pictures(page)])
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    text = html.unescape(page)
    headings = re.findall("<h2>(.*)</h2>", text)
    assert text.index(study.verdict[0]) < text.index(headings[0])
    assert headings == [
        "The columns that matter",
        "Discrimination and calibration",
        "Decisions",
        "Dependence between columns",
        "The shape of each column",
        "The posterior of the class parameters",
        "How far each term is trusted",
    ]
    assert f"about the model “{HOSTILE}”, fitted to all rows. It is not about “calibrated”" in text
    assert f"mu[b, {HOSTILE}]" in text
    assert ">eggs<" in text or ">spam<" in text


@pytest.mark.slow
def test_the_report_stays_small_for_many_classes_and_columns():
    rng = np.random.default_rng(0)
    y = np.arange(260) % 26
    X = rng.normal(size=(260, 60)) + rng.normal(size=(26, 60))[y] / 3
    page = bnb.study(X, y, models="posterior", cv=2).to_html()
    assert len(pictures(page)) <= 12
    assert page.count("<tr>") < 500


def test_a_sparse_study_reports_its_words():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.5, (60, 8)))
    assert "log ratio" in bnb.study(counts, np.arange(60) % 2, models="posterior", cv=2).to_html()


def test_a_notebook_shows_the_report_in_a_frame(outcomes):
    y, log_odds = outcomes
    study = bnb.evaluate(y, expit(log_odds))
    assert (
        html.unescape(re.search('srcdoc="(.*)"', study._repr_html_(), re.S)[1]) == study.to_html()
    )
    assert repr(study).startswith(study.verdict[0])


def test_every_table_can_be_saved_and_runs_no_formula(outcomes):
    y, log_odds = outcomes
    study = bnb.evaluate(y, {"=1+1": expit(log_odds)}, by=np.where(log_odds > 0, "@high", "low"))
    page = study.to_html()
    links = dict(re.findall(r'download="(.*?)" href="data:text/csv;charset=utf-8,(.*?)"', page))
    assert len(links) == page.count("<table>")
    saved = {name: pd.read_csv(io.StringIO(unquote(text))) for name, text in links.items()}
    assert saved["scores.csv"]["model"].item() == "'=1+1"
    np.testing.assert_allclose(saved["scores.csv"].iloc[:, 1:], study.table)
    assert saved["subgroups.csv"]["subgroup"].unique().tolist() == ["'@high", "low"]
    first_screen = page[: page.index("<h2>")]
    assert first_screen.count("<table>") == first_screen.count("<img") == 1
