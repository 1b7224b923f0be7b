"""What one would use instead of bayesnb, as scikit-learn estimators that take a data frame."""

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

NUMBERS = make_column_selector(dtype_include="number")
OTHERS = make_column_selector(dtype_exclude="number")


class TextbookNB(ClassifierMixin, BaseEstimator):
    """GaussianNB for the numbers times CategoricalNB for the rest, with the prior counted once."""

    def fit(self, X, y):
        self.classes_, count = np.unique(y, return_counts=True)
        self.log_prior_, self.halves_ = np.log(count / len(y)), []
        if columns := NUMBERS(X):
            fill = SimpleImputer(strategy="median")
            self.halves_.append(
                (columns, fill, GaussianNB().fit(fill.fit_transform(X[columns]), y))
            )
        if columns := OTHERS(X):
            # Missing cells and unseen levels share the first code.
            code = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
            )
            code = make_pipeline(code, FunctionTransformer(_from_zero))
            codes = code.fit_transform(X[columns])
            self.halves_.append((columns, code, CategoricalNB().fit(codes, y)))
        return self

    def predict_proba(self, X):
        logits = self.log_prior_ + sum(
            model.predict_joint_log_proba(encoder.transform(X[columns])) - self.log_prior_
            for columns, encoder, model in self.halves_
        )
        return softmax(logits, axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _from_zero(codes):
    return codes + 1


def _and_recalibrated(model):
    methods = ("sigmoid", "isotonic", "temperature")
    return {"nb": model} | {f"nb_{m}": CalibratedClassifierCV(model, method=m) for m in methods}


def _logistic(strengths):
    model = LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=300)
    if "alphas" in model.get_params():  # from scikit-learn 1.10 on
        return model.set_params(alphas=1 / strengths)
    return model.set_params(Cs=strengths)


def for_tables():
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), OTHERS),
    )
    learners = {
        "logistic": _logistic(np.geomspace(1e-3, 100, 6)),
        "forest": RandomForestClassifier(random_state=0),
        "boosting": HistGradientBoostingClassifier(
            max_iter=300, early_stopping=True, validation_fraction=0.15, random_state=0
        ),
    }
    encoded = {name: make_pipeline(encode, learner) for name, learner in learners.items()}
    return _and_recalibrated(TextbookNB()) | encoded


def for_large_tables():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    encode = make_column_transformer((TargetEncoder(cv=folds), OTHERS), remainder="passthrough")
    boosting = HistGradientBoostingClassifier(
        max_iter=1000, l2_regularization=1, early_stopping=True, random_state=0
    )
    return {"boosting": make_pipeline(encode, boosting)}


def for_text(column):
    counts = make_column_transformer((CountVectorizer(), column))
    tf_idf = make_column_transformer((TfidfVectorizer(sublinear_tf=True), column))
    logistic = make_pipeline(tf_idf, _logistic(np.geomspace(1, 1000, 4)))
    return _and_recalibrated(make_pipeline(counts, MultinomialNB())) | {"logistic": logistic}
