import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb as bnb


def test_predictions_carry_their_reasons_and_sets(run, birds, refusal):
    run("fit birds.csv --target species --ignore id --out m.nc")
    found = pd.read_csv(io.StringIO(run("predict m.nc birds.csv --explain 2 --sets 0.9").stdout))
    model = bnb.load("m.nc")
    parts = model.explain(birds, by="column").drop_sel(term="(prior)")
    log_odds = (parts.sel(label="tern") - parts.sel(label="auk")).to_pandas()
    assert found["reason_1"].tolist() == log_odds.abs().idxmax(axis=1).tolist()
    assert_allclose(found["evidence_1"].abs(), log_odds.abs().max(axis=1), atol=1e-9)
    assert found["set"].str.contains("auk").tolist() == model.predict_set(birds)[:, 0].tolist()
    run("fit birds.csv --target species --method point --out point.nc")
    assert "--sets needs a calibrated" in refusal("predict point.nc birds.csv --sets 0.9")


def test_words_are_reasons_and_are_shown_before_the_weights(run):
    rng, rows = np.random.default_rng(0), []
    for label, word in [("spam", "prize"), ("ham", "lunch")] * 60:
        rows.append((" ".join([word, *rng.choice(["aa", "bb", "cc", "dd", "ee"], 8)]), label))
    pd.DataFrame(rows, columns=["body", "label"]).to_csv("mail.csv", index=False)
    run("fit mail.csv --target label --out m.nc")
    found = pd.read_csv(io.StringIO(run("predict m.nc mail.csv --explain 1").stdout))
    assert found["reason_1"].tolist() == ["body: prize", "body: lunch"] * 60
    shown = run("show m.nc").stdout
    assert shown.index("leading columns") < shown.index("spam: prize") < shown.index("weights")


@pytest.mark.parametrize("method", ["point", "calibrated"])
@pytest.mark.slow
def test_an_update_learns_new_levels_as_python_does(run, birds, method):
    flags = f"--target species --ignore id --categorical zone --method {method}"
    run(f"fit birds.csv {flags} --out m.nc")
    more = birds.assign(mass=birds.mass + 0.1, zone=birds.zone.astype(str))
    more.loc[more.species == "tern", ["island", "zone"]] = "East", "9"
    expected = bnb.load("m.nc").partial_fit(more.drop(columns=["species", "id"]), more.species)
    more.assign(species=more.species.str.upper()).to_csv("more.csv", index=False, sep=";")
    assert "note" not in run("update m.nc more.csv --target last --out m.nc").stderr
    assert_allclose(bnb.load("m.nc").predict_proba(more), expected.predict_proba(more))
    assert "target: species" in run("show m.nc").stdout


def test_a_failed_update_leaves_the_file_as_it_was(run, birds, refusal):
    run("fit birds.csv --target species --ignore id --out m.nc")
    before = Path("m.nc").read_bytes()
    birds.assign(mass=np.inf).to_csv("bad.csv", index=False)
    assert "'mass' has inf" in refusal("update m.nc bad.csv --target species --out m.nc")
    assert "predicts from 'island'" in refusal("update m.nc birds.csv --target island --out m.nc")
    assert Path("m.nc").read_bytes() == before
