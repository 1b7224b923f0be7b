import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb as bnb

FIT = "fit birds.csv --target species --out m.nc --method point"
FEATURES = ["mass", "zone", "island"]


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--method point", "NaiveBayes"),
        ("--method posterior", "BayesianNaiveBayes"),
        ("", "CalibratedNaiveBayes"),
    ],
)
def test_predictions_are_those_of_the_library(run, birds, flag, name):
    fitted = run(f"fit birds.csv --target Species --out m.nc {flag}")
    assert "category: island" in fitted.stderr
    assert "left out as ids: 'id'; to use a column, give it to --numeric" in fitted.stderr
    model = getattr(bnb, name).from_spec({"random_state": 0}).fit(birds[FEATURES], birds.species)
    out = table(run("predict m.nc birds.csv --ci-prob 0.8"))
    assert list(out)[:3] == ["prediction", "p_auk", "p_tern"]
    assert out["prediction"].tolist() == model.predict(birds).tolist()
    assert_allclose(out.iloc[:, 1:3], model.predict_proba(birds))
    if name == "NaiveBayes":
        assert out.shape[1] == 3
    else:
        interval = model.predict_interval(birds, 0.8).sel(label="tern")
        assert_allclose(out[["lower_tern", "upper_tern"]], interval)
    assert table(run("predict m.nc birds.csv --no-intervals")).shape[1] == 3
    shown = run("show m.nc").stdout
    assert shown.startswith(name)
    if name == "CalibratedNaiveBayes":
        assert f"{model.weights_.max():.2f}  {model.weights_.idxmax()}" in shown


def test_a_file_in_another_form_gets_the_same_predictions(run, birds):
    run(f"{FIT} --categorical zone")
    other = birds.assign(island=birds.island.str.upper(), zone=birds.zone * 1.0).iloc[:, 3:0:-1]
    content = other.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",")
    expected = run("predict m.nc birds.csv").stdout
    assert run("predict m.nc -", content.encode("utf-16")).stdout == expected
    assert run("predict m.nc -", birds.to_csv(index=False, header=False)).stdout == expected


def test_flags_choose_families(run):
    run(f"{FIT} --categorical zone --numeric id --text island --ignore mass")
    families = {name: type(f).__name__ for name, f in bnb.load("m.nc").features_.items()}
    assert families == {"id": "Gaussian", "zone": "Categorical", "island": "Text"}


def test_a_specification_chooses_families_and_flags_come_first(run):
    Path("spec.toml").write_text(
        'class_prior = [0.9, 0.1]\n[[features]]\ncolumns = ["Mass", "zone"]\nfamily = "Histogram"'
    )
    run(f"{FIT} --model spec.toml --categorical zone")
    model = bnb.load("m.nc")
    assert isinstance(model.features_["mass"], bnb.Histogram)
    assert isinstance(model.features_["zone"], bnb.Categorical)
    assert_allclose(model.class_prior_, [0.9, 0.1])


def test_a_flag_takes_a_column_from_the_family_of_all(run):
    Path("spec.toml").write_text('[features]\nfamily = "Histogram"')
    run(f"{FIT} --model spec.toml --categorical island --numeric zone --ignore id")
    families = {name: type(f).__name__ for name, f in bnb.load("m.nc").features_.items()}
    assert families == {"mass": "Histogram", "zone": "Histogram", "island": "Categorical"}


def test_a_model_saved_from_python(run, birds):
    X = birds[FEATURES].assign(heavy=birds.mass > 3.5)
    model = bnb.NaiveBayes({"zone": bnb.Categorical()}).fit(X, birds.species == "tern")
    model.save("m.nc")
    out = table(run("predict m.nc -", X.to_csv(index=False)))
    assert_allclose(out[["p_False", "p_True"]], model.predict_proba(X))
    assert "heavy" in run("show m.nc").stdout


@pytest.mark.parametrize("header", [True, False])
def test_a_model_saved_from_an_array(run, birds, header):
    X = birds[["mass", "zone"]]
    model = bnb.NaiveBayes().fit(X.to_numpy(), birds.species)
    model.save("m.nc")
    out = table(run("predict m.nc -", X.to_csv(index=False, header=header)))
    assert_allclose(out.iloc[:, 1:], model.predict_proba(X.to_numpy()))


def test_bare_lines_of_text_are_predicted_and_telling_words_shown(run):
    rows = [f"spam\twin a free prize {i}\nham\tsee you at lunch {i}\n" for i in range(10)]
    run("fit - --target 1 --out m.nc --method posterior", "".join(rows))
    out = table(run("predict m.nc -", "A prize, for free\nLunch, then\n"))
    assert out["prediction"].tolist() == ["spam", "ham"]
    assert "lunch" in run("show m.nc").stdout


def test_the_posterior_as_a_table(run):
    run(f"{FIT} --method posterior")
    summary = table(run("show m.nc --summary")).set_index("parameter")
    assert summary.loc["class_prob[auk]", "mean"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_rows_keep_their_order_and_ids_across_chunks(run, birds, monkeypatch, name):
    monkeypatch.setattr("bayesnb.readers.formats.chunk_rows", lambda _: 7)
    run(FIT)
    assert run(f"predict m.nc birds.csv --keep id --out {name}").stdout == ""
    if name.endswith("parquet"):
        out = pd.read_parquet(name)
    else:
        out = pd.read_csv(name, sep="\t" if "tsv" in name else ",", dtype={"id": str})
    assert out["id"].tolist() == birds["id"].tolist()
    assert_allclose(out[["p_auk", "p_tern"]], bnb.load("m.nc").predict_proba(birds))


def test_no_written_text_is_a_formula(run, birds):
    notes = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-1.5", "plain"]
    labels = np.where(birds.species == "auk", "=auk", "tern")
    birds.assign(species=labels, **{"=note": notes * 10}).to_csv("birds.csv", index=False)
    run(FIT)
    written = run("predict m.nc birds.csv --keep =note,species").stdout
    rows = list(csv.reader(io.StringIO(written)))
    expected = ["'=note", "'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "-1.5", "plain"]
    assert [row[0] for row in rows[:7]] == expected
    assert {row[2] for row in rows[1:]} == {"'=auk", "tern"}
    assert '"rows": 60' in run("evaluate - --target species --json", written).stdout


def test_a_late_fault_leaves_the_old_output_whole(run, refusal, birds, monkeypatch):
    monkeypatch.setattr("bayesnb.readers.formats.chunk_rows", lambda _: 7)
    run(FIT)
    birds.loc[50, "mass"] = np.inf
    birds.to_csv("new.csv", index=False)
    Path("out.csv").write_text("old")
    assert "'mass' has inf on line 52" in refusal("predict m.nc new.csv --out out.csv")
    assert Path("out.csv").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"birds.csv", "m.nc", "new.csv", "out.csv"}


def test_the_census_model_predicts_the_census_test_file(run, data_dir):
    run(f"fit {data_dir}/raw/adult.data --target last --out m.nc --method point")
    result = run(f"predict m.nc {data_dir}/raw/adult.test --keep last")
    out = table(result)
    assert len(out) == 16_281
    assert (out["prediction"] + "." == out["column15"]).mean() > 0.82
    assert "note" not in result.stderr
