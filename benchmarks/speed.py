"""Times faster than scikit-learn, in one run and through the public methods.

Run `python benchmarks/speed.py [WORD ...]` on a quiet machine. Words choose rows by name.
The rows on real data need the folder in `BAYESNB_DATA`.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import peers
import suites
from scipy import sparse
from scipy.stats import gmean
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import bayesnb as bnb


def seconds(call, budget=1.0):
    """The fastest of at least three calls, or of one if it is slow."""
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 5 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def gaussian(rows=1_000_000, columns=50, classes=5, form=np.asarray):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    X = rng.standard_normal((rows, columns))
    X += rng.normal(0, 0.3, (classes, columns))[y]
    return form(X), y


def with_missing(X):
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    return X


def levels():
    rng = np.random.default_rng(0)
    return rng.integers(10, size=(1_000_000, 30)), rng.integers(5, size=1_000_000)


def documents(rows=500_000, length=40, words=100_000):
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(rows), length), rng.integers(words, size=rows * length)
    X = sparse.csr_matrix((np.ones(rows * length), cells), shape=(rows, words))
    return X, rng.integers(20, size=rows)


def compare(make_data, peer, **contenders):
    X, y = make_data()
    stored = X.data if sparse.issparse(X) else np.asarray(X)
    # scikit-learn refuses missing cells, so it gets them filled beforehand, free of charge.
    filled = np.nan_to_num(X) if isinstance(X, np.ndarray) and np.isnan(X).any() else X
    peer_fit = seconds(partial(peer.fit, filled, y))
    peer_predict = seconds(partial(peer.predict_proba, filled))
    for name, ours in contenders.items():
        ours.fit(X, y).predict_proba(X)
        fit, predict = seconds(partial(ours.fit, X, y)), seconds(partial(ours.predict_proba, X))
        figures = {
            "fit": peer_fit / fit,
            "predict_proba": peer_predict / predict,
            "fit ms": 1e3 * fit,
            "predict ms": 1e3 * predict,
            "fit / X.sum()": fit / seconds(stored.sum, 0.3),
            "fit memory, % of X": 100 * peak_bytes(partial(ours.fit, X, y)) / stored.nbytes,
        }
        yield name, figures


def one_row(**contenders):
    X, y = gaussian()
    peer = seconds(partial(GaussianNB().fit(X, y).predict_proba, X[:1]), 0.3)
    for name, ours in contenders.items():
        own = seconds(partial(ours.fit(X, y).predict_proba, X[:1]), 0.3)
        yield name, {"predict_proba": peer / own, "predict ms": 1e3 * own}


def ratio(method, peer, ours):
    """Time the two in turns, so that a busy spell of the machine does not fall on one alone."""
    turns = [(seconds(peer, 0.2), seconds(ours, 0.2)) for _ in range(5)]
    theirs, own = np.min(turns, axis=0)
    return {method: theirs / own, "fit ms" if method == "fit" else "predict ms": 1e3 * own}


def fits(patterns, peer):
    """On the first training fold of each data set, and on all of them together."""
    totals = np.zeros(2)
    for path in (paths := suites.paths(*patterns)):
        X, y, _ = suites.read(path)
        train = suites.folds(y)[0][0]
        both = peer, bnb.CalibratedNaiveBayes(random_state=0)
        times = [seconds(partial(model.fit, X.iloc[train], y[train])) for model in both]
        totals += times
        yield path.name.split(".")[0], {"fit": times[0] / times[1], "fit ms": 1e3 * times[1]}
    if len(paths) > 1:
        yield "in all", {"fit": totals[0] / totals[1], "fit ms": 1e3 * totals[1]}


def with_categories(path):
    """Read a table as boosting takes it, with its columns of levels marked."""
    X, y, _ = suites.read(path)
    return X.astype(dict.fromkeys(peers.OTHERS(X), "category")), y


def against_boosting(X, y):
    both = HistGradientBoostingClassifier(random_state=0), bnb.CalibratedNaiveBayes(random_state=0)
    return ratio("fit", *(partial(model.fit, X, y) for model in both))


def small_tables():
    names = "iris", "diabetes", "wdbc", "credit-g", "spambase"
    ratios = []
    for path in suites.paths(*(f"tabular/{name}.csv" for name in names)):
        figures = against_boosting(*with_categories(path))
        ratios.append(figures["fit"])
        yield path.stem, figures
    if ratios:
        yield "geometric mean", {"fit": gmean(ratios)}


def many_rows():
    yield "calibrated", against_boosting(*gaussian(200_000))


def new_process():
    """Time a whole process that imports, fits iris and predicts it, with empty caches."""
    script = """
from sklearn.datasets import load_iris
from {} as Model
X, y = load_iris(return_X_y=True)
Model().fit(X, y).predict_proba(X)
"""

    def run(source):
        with tempfile.TemporaryDirectory() as empty:
            command = [sys.executable, "-c", script.format(source)]
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": empty}, check=True)

    peer = partial(run, "sklearn.ensemble import HistGradientBoostingClassifier")
    yield "iris", ratio("fit", peer, partial(run, "bayesnb import CalibratedNaiveBayes"))


def adult():
    for path in suites.paths("tabular/adult.csv"):
        X, y = with_categories(path)
        peer = HistGradientBoostingClassifier(random_state=0).fit(X, y).predict_proba
        ours = bnb.CalibratedNaiveBayes(random_state=0).fit(X, y)
        for name, rows, call in [
            ("all rows", X, ours.predict_proba),
            ("one row", X[:1], ours.predict_proba),
            ("intervals of 10,000", X[:10_000], ours.predict_interval),
        ]:
            yield name, ratio("predict_proba", partial(peer, rows), partial(call, rows))


def one_message():
    for path in suites.paths("text/sms_spam.csv"):
        X, y, _ = suites.read(path)
        texts = X["text"].tolist()
        both = make_pipeline(CountVectorizer(), MultinomialNB()), bnb.CalibratedNaiveBayes()
        calls = (partial(model.fit(texts, y).predict_proba, texts[:1]) for model in both)
        yield "calibrated", ratio("predict_proba", *calls)


def explanations():
    """The time to explain by column, as a multiple of the time of `predict_proba`."""
    found = {}
    names = "adult", "breast-cancer", "credit-g", "pendigits", "satimage", "spambase", "sms_spam"
    for path in suites.paths(*(f"*/{name}.csv" for name in names)):
        X, y, _ = suites.read(path)
        model = bnb.CalibratedNaiveBayes(random_state=0).fit(X, y)
        explaining = seconds(partial(model.explain, X, by="column"))
        found[path.stem] = explaining / seconds(partial(model.predict_proba, X))
    return found


def first_call():
    """Seconds for the first fit and prediction in a new process, after the imports."""
    script = """
import time, numpy as np
from {} as Model
X, y = np.random.default_rng(0).standard_normal(({rows}, 50)), np.arange({rows}) % 5
start = time.perf_counter()
Model().fit(X, y).predict_proba(X)
print(time.perf_counter() - start)
"""
    return {
        f"{rows:,} rows, {name}": float(
            subprocess.check_output([sys.executable, "-c", script.format(source, rows=rows)])
        )
        for rows in (1000, 1_000_000)
        for name, source in [
            ("bayesnb", "bayesnb import NaiveBayes"),
            ("scikit-learn", "sklearn.naive_bayes import GaussianNB"),
        ]
    }


def scaling():
    """Time on ten times the rows, as a multiple."""
    X, y = gaussian(2_000_000)
    model = bnb.NaiveBayes().fit(X, y)
    calls = {
        "fit": lambda n: model.fit(X[:n], y[:n]),
        "predict": lambda n: model.predict_proba(X[:n]),
    }
    return {
        name: seconds(partial(call, len(y))) / seconds(partial(call, len(y) // 10))
        for name, call in calls.items()
    }


def columns():
    """Seconds and peak memory of a calibrated fit on 200 rows, as the columns grow."""
    figures = {}
    for width in (10_000, 100_000):
        X, y = gaussian(200, width, 2)
        model = bnb.CalibratedNaiveBayes(random_state=0)
        figures[f"{width:,}, fit s"] = seconds(partial(model.fit, X, y))
        figures[f"{width:,}, predict s"] = seconds(partial(model.predict_proba, X))
        figures[f"{width:,}, fit MB"] = peak_bytes(partial(model.fit, X, y)) / 1e6
    return figures


def intervals():
    X, y = gaussian(100_000, 20, 10)
    model, start = bnb.BayesianNaiveBayes().fit(X, y), time.perf_counter()
    peak = peak_bytes(lambda: model.predict_interval(X))
    return {"peak MB": peak / 1e6, "seconds": time.perf_counter() - start}


point, exact = bnb.NaiveBayes(), bnb.BayesianNaiveBayes()
SHAPES = {
    "1,000,000 × 50": gaussian,
    "wide": partial(gaussian, 200_000, 200, 20),
    "narrow": partial(gaussian, 2_000_000, 8),
    "float32": partial(gaussian, form=np.float32),
    "pandas": partial(gaussian, form=pd.DataFrame),
    "10% missing": partial(gaussian, form=with_missing),
}
ISOTONIC = CalibratedClassifierCV(GaussianNB(), method="isotonic")
WORK = {
    **{k: compare(v, GaussianNB(), point=point, exact=exact) for k, v in SHAPES.items()},
    "one row": one_row(point=point, exact=exact),
    "Categorical": compare(levels, CategoricalNB(), point=bnb.NaiveBayes(bnb.Categorical())),
    "Multinomial": compare(documents, MultinomialNB(), point=point),
    "calibrated": compare(gaussian, ISOTONIC, calibrated=bnb.CalibratedNaiveBayes()),
    "200,000 × 50": compare(
        partial(gaussian, 200_000), ISOTONIC, calibrated=bnb.CalibratedNaiveBayes()
    ),
    "200,000 × 50, boosting": many_rows(),
    "small tables": small_tables(),
    "new process": new_process(),
    "adult": adult(),
    "one SMS": one_message(),
    "bbc_news": fits(["text/bbc_news.csv"], peers.for_text("text")["logistic"]),
    "large suite": fits(suites.PATTERNS["large"], peers.for_large_tables()["boosting"]),
}

if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    chosen = {
        (work, model): figures
        for work, results in WORK.items()
        if any(word in work for word in words)
        for model, figures in results
    }
    if chosen:
        print(pd.DataFrame(chosen).T.to_string(float_format="{:.3g}".format, na_rep=""))
    for extra in (first_call, scaling, columns, intervals, explanations):
        if any(word in extra.__name__ for word in words):
            print(extra.__name__, {name: round(value, 3) for name, value in extra().items()})
