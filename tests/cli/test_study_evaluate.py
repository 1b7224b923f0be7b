import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import bayesnb as bnb


def test_the_json_of_a_study_is_that_of_the_library(run, birds):
    flags = "--method point --method posterior --cv 3 --seed 4 --groups zone --ignore id --json"
    birds = birds.assign(zone=np.arange(60) // 6)
    birds.to_csv("birds.csv", index=False)
    found = json.loads(run(f"study birds.csv --target species {flags}").stdout)
    expected = bnb.study(
        birds[["mass", "island"]],
        birds.species,
        models=["point", "posterior"],
        cv=3,
        groups=birds.zone,
        random_state=4,
    )
    assert found["rows"] == 60
    for name, loss in expected.table["log_loss"].items():
        assert found["models"][name]["log_loss"] == pytest.approx(loss)
    assert not list(Path().glob("*.html"))


@pytest.mark.slow
def test_without_a_file_it_studies_the_bundled_data(run):
    result = run("study --method point")
    assert "overconfident" in result.stdout
    assert "log loss" in result.stdout
    assert "malignant" in Path("bayesnb-study.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_table_cuts_no_name_at_80_columns(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = run("study --method point --method recalibrated")
    assert any(line.split()[:1] == ["recalibrated"] for line in result.stdout.splitlines())
    assert "…" not in result.stdout


RNG = np.random.default_rng(0)
P2, P3 = RNG.dirichlet([1, 1], 50), RNG.dirichlet([1, 1, 1], 50)
K2, K3 = np.arange(50) % 2, np.arange(50) % 3
WET, ABC = np.array(["dry", "wet"])[K2], np.array(["a", "b", "c"])[K3]
TWO, THREE, FLIPPED = log_loss(K2, P2), log_loss(K3, P3), log_loss(1 - K2, P2)


def columns(names, proba):
    return dict(zip(names.split(), proba.T, strict=True))


@pytest.mark.parametrize(
    ("y", "content", "flags", "losses"),
    [
        (K2, {"row": range(50), "guess": K2, "score": P2[:, 1]}, "", {"score": TWO}),
        (K2, {"m_0": P2[:, 1], "m_1": P2[:, 1]}, "", {"m_0": TWO, "m_1": TWO}),
        (K2, columns("ours theirs", P2), "--positive 1", {"ours": FLIPPED, "theirs": TWO}),
        (K2, columns("ours theirs", P2), "--proba theirs", {"theirs": TWO}),
        (K2, columns("p_1 p_0", P2[:, ::-1]), "", {"model": TWO}),
        (K2 * 2 - 1, columns("p_-1 p_1", P2), "", {"model": TWO}),
        (WET, {"p_dry": P2[:, 0]}, "", {"p_dry": TWO}),
        (WET, {"p": P2[:, 0]}, "--positive Dry", {"p": TWO}),
        (ABC, columns("P(c) P(b) P(a)", P3[:, ::-1]), "", {"model": THREE}),
        (ABC, columns("a b c", P3), "", {"model": THREE}),
        (ABC, columns("x y z", P3[:, ::-1]), "--proba z,y,x", {"model": THREE}),
        (ABC, columns("u_a u_b u_c v_a v_b v_c", np.c_[P3, P3]), "", {"u": THREE, "v": THREE}),
        (K2, columns("p_0 p_1 p_2", P3), "", {"model": log_loss(K2, P3, labels=[0, 1, 2])}),
    ],
)
def test_probabilities_meet_their_classes(run, y, content, flags, losses):
    file = pd.DataFrame({"truth": y, **content}).to_csv(index=False)
    found = json.loads(run(f"evaluate - --target truth --json {flags}", file).stdout)["models"]
    assert {name: scores["log_loss"] for name, scores in found.items()} == pytest.approx(losses)


def test_a_guess_at_the_positive_class_is_said(run):
    file = pd.DataFrame({"truth": WET, "score": P2[:, 1]}).to_csv(index=False)
    assert "taken to be of 'wet'; --positive" in run("evaluate - --target 1 --json", file).stderr


def test_the_output_of_predict_can_be_evaluated(run, birds):
    run("fit birds.csv --target species --out m.nc --method posterior")
    run("predict m.nc birds.csv --keep species,mass --out p.csv")
    loss = log_loss(birds.species, bnb.load("m.nc").predict_proba(birds))
    assert f"{loss:.3f}" in run("evaluate p.csv --target species --out r.html").stdout
    assert "p.csv" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("y,p\n" + "0,0.2\n1,0.7\n" * 5 + "1,1.2\n", "column 'p' has 1.2 on line 12"),
        ("y,p\n0,0.2\n1,\n1,0.7\n", "column 'p' has no number on line 3"),
        ("y,p_a,p_b\na,0.2,0.8\nb,0.7,0.7\n", "sum to 1.4 on line 3"),
        ("y,p\na,0.2\nb,0.7\nc,0.1\n", "3 classes need a column of probabilities each"),
        ("y,n\n0,20\n1,70\n", "no column holds probabilities"),
        ("y,p\n1,0.2\n1,0.7\n", "only one class"),
    ],
)
def test_bad_probabilities_are_refused(refusal, content, cause):
    Path("p.csv").write_text(content)
    assert cause in refusal("evaluate p.csv --target y")


@pytest.mark.parametrize("other", ["not spam", "Not-Spam", "ham"])
def test_a_lone_column_is_of_the_longest_label_in_its_name(run, other):
    file = f"truth,p_not_spam\n{other},0.9\n{other},0.6\nspam,0.2\n"
    found = json.loads(run("evaluate - --target truth --json", file).stdout)["models"]
    assert found["p_not_spam"]["log_loss"] == pytest.approx(-np.log([0.9, 0.6, 0.8]).mean())


def test_evaluate_takes_subgroups_groups_and_weights(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"risk": rng.random(300), "dose": rng.choice([0.25, 0.5], 300)})
    rows = rows.assign(
        died=1 * (rng.random(300) < rows.risk), w=rng.random(300), id=np.arange(300) // 3
    )
    flags = "--target died --by dose --groups id --weights w --json"
    found = json.loads(run(f"evaluate - {flags}", rows.to_csv(index=False)).stdout)
    keywords = {"by": rows.dose, "groups": rows.id, "sample_weight": rows.w}
    expected = bnb.evaluate(rows.died, {"risk": rows.risk}, **keywords)
    assert found["verdict"] == expected.verdict
    np.testing.assert_allclose(
        [row["upper"] for row in found["subgroups"]], expected.subgroups["upper"]
    )


@pytest.mark.parametrize("ignored", [[], ["island"]])
def test_a_subgroup_stays_a_feature_unless_it_is_ignored(run, birds, ignored):
    flags = f"--target species --method point --by island --ignore {','.join(['id', *ignored])}"
    found = json.loads(run(f"study birds.csv {flags} --json").stdout)
    X = birds[["mass", "zone", "island"]].drop(columns=ignored)
    expected = bnb.study(X, birds.species, models="point").table["log_loss"].item()
    assert found["models"]["point"]["log_loss"] == pytest.approx(expected)
    assert {row["subgroup"] for row in found["subgroups"]} == set(birds.island)
