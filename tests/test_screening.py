import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB

from bayesnb.screening import DiagnosticTest

MAMMOGRAM = DiagnosticTest(sensitivity=0.8, specificity=1 - 0.096)
COUNTS = {"true_positives": 8, "false_negatives": 2, "false_positives": 3, "true_negatives": 27}


def test_textbook_screening_values():
    assert MAMMOGRAM.update(0.01, True) == pytest.approx(0.077640, abs=1e-6)
    assert MAMMOGRAM.update(0.01, [True, True]) == pytest.approx(0.412269, abs=1e-6)
    assert MAMMOGRAM.probability_positive(0.01) == pytest.approx(0.10304)
    assert MAMMOGRAM.positive_likelihood_ratio == pytest.approx(0.8 / 0.096)
    assert MAMMOGRAM.negative_likelihood_ratio == pytest.approx(0.2 / 0.904)


def test_a_sequence_is_a_chain_of_updates():
    priors = np.array([0, 0.01, 0.5, 1])
    chained = MAMMOGRAM.update(MAMMOGRAM.update(priors, False), True)
    np.testing.assert_allclose(MAMMOGRAM.update(priors, [True, False]), chained)
    np.testing.assert_allclose(MAMMOGRAM.update(priors, []), priors)


def test_a_long_sequence_does_not_underflow():
    test = DiagnosticTest(sensitivity=0.9, specificity=0.9)
    assert test.update(0.3, [True, False] * 5000) == pytest.approx(0.3)


def test_a_perfect_test_settles_the_question_and_cannot_contradict_itself():
    perfect = DiagnosticTest(sensitivity=1, specificity=1)
    assert (perfect.update(0.01, True), perfect.update(0.99, False)) == (1, 0)
    assert perfect.positive_likelihood_ratio == np.inf
    with pytest.raises(ValueError, match="impossible"):
        perfect.update(0.5, [True, False])


def test_counts_agree_with_bernoulli_naive_bayes():
    results = np.repeat([1, 0, 1, 0], list(COUNTS.values()))[:, None]
    condition = np.repeat([1, 1, 0, 0], list(COUNTS.values()))
    model = BernoulliNB(class_prior=[0.98, 0.02]).fit(results, condition)
    test = DiagnosticTest.from_counts(**COUNTS)
    expected = model.predict_proba([[0], [1]])[:, 1]
    np.testing.assert_allclose([test.update(0.02, False), test.update(0.02, True)], expected)


def test_counts_agree_with_simulated_patients():
    rng = np.random.default_rng(0)
    size = 400_000
    sensitivity, false_rate = rng.beta(9, 3, size), rng.beta(4, 28, size)
    ill = rng.random(size) < 0.1
    twice_positive = rng.binomial(2, np.where(ill, sensitivity, false_rate)) == 2
    test = DiagnosticTest.from_counts(**COUNTS)
    assert test.update(0.1, [True, True]) == pytest.approx(ill[twice_positive].mean(), abs=0.008)

    true_answer = 0.1 * sensitivity / (0.1 * sensitivity + 0.9 * false_rate)
    lower, upper = test.update_interval(0.1, True)
    assert np.mean((lower < true_answer) & (true_answer < upper)) == pytest.approx(0.9, abs=0.01)


def test_draws_chain_from_one_test_to_the_next():
    first = DiagnosticTest.from_counts(**COUNTS).update_draws(0.1, True, draws=50, random_state=0)
    np.testing.assert_allclose(MAMMOGRAM.update_draws(first, True), MAMMOGRAM.update(first, True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DiagnosticTest(sensitivity=80, specificity=0.9), "sensitivity is 80"),
        (lambda: MAMMOGRAM.update(np.nan, True), "prior is nan"),
        (lambda: MAMMOGRAM.update(0.1, "negative"), "results has 'negative'"),
        (lambda: MAMMOGRAM.update(0.1, [True, None]), "results has None"),
        (lambda: DiagnosticTest.from_counts(**COUNTS | {"true_negatives": -1}), "true_negatives"),
        (lambda: DiagnosticTest.from_counts(**COUNTS, alpha=0), "alpha is 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
