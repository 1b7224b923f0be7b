"""The tuning constants that only the evidence terms read, each with its reason.

Only `fit` reads them. A fitted term copies those that its predictions need, so a change here leaves
saved models as they are. `weighting.settings` has the constants that the weights read too.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TermSettings:
    # The prior of the weights.
    weight_sd: float = 0.3
    """Terms of one kind are counted twice to about the same degree."""
    pool_sd: float = 0.5
    """That common degree lies between none and the weight 1 of plain Naive Bayes."""
    joint_weight_sd: float = 1.0
    """A term of many columns or words could predict by itself, with a weight near 1."""
    forest_weight_sd: float = 4.0
    """No prior is wider than 1 in effect, so this keeps few rows from tightening the forest's."""
    discriminant_weight_sd: float = 2.0
    """Each could predict by itself, and in spectra one shrinkage is far better than the others."""
    discriminant_rate: float = 9.0
    """Cross-fitted scores of pure noise get steep slopes by chance, as the folds share rows."""
    weight_rate: float = 1.0
    """The slope of the likelihood that a term needs to get any weight."""
    table_rate: float = 3.0
    """Chance gives steeper slopes to contingency tables, which have more parameters."""
    rare_weight: float = 0.8
    """Counts that are shrunk already deserve a weight near 1, which their few rows cannot earn."""
    rare_weight_sd: float = 0.4
    """They can still lose it, as where several flags mark the same rows."""
    null_score_scale: float = 3.0
    """The slope that a sum of noise columns seldom passes, over the root of their number."""

    # Columns and their bins.
    importance_draws: int = 200
    """For leaving a row out of a sampled family. One row changes its posterior little."""
    fine_bins: int = 128
    """Every cut is one of these quantiles, so that a number is binned only once."""
    even_bins: int = 8
    """Enough to show a column's shape from a few hundred rows."""
    max_cuts: int = 8
    """Supervised cuts, which bounds the tables that they enter."""
    cut_penalty: float = 3.0
    """Log prior odds against a cut, whose choice leave-one-out evidence cannot undo."""
    max_fine_bins: int = 250
    """A bin's number must fit in a byte."""
    max_narrowing: float = 3.0
    """In a large table, narrow bins are up to this many times as many as the even ones."""
    max_levels: int = 24
    """Rarer levels are lumped, since they would leave a joint table nearly empty."""
    curve_styles: tuple[tuple[str, float, int], ...] = (
        ("smoothed", 0.12, 2),
        ("lightly smoothed", 0.04, 9),
    )
    """One is for trends and one for detail. Each has its bandwidth, as a share of 1,000 rows, and
    the fewest bins in which it differs from the other."""
    monotone_margin: float = 2.0
    """The nats by which a curve must beat its monotone version before it may turn."""

    # Rare values.
    rare_class_rows: float = 10.0
    """A value is rare if the smallest class would have fewer rows with it, were it unrelated."""
    rare_share: float = 0.2
    """The rare values of a column hold at most this share of its rows in all."""
    rare_level_share: float = 0.02
    """A commoner level has had its say in the strength of its family's prior."""
    rare_variance_share: float = 1 / 3
    """With less of a number's variance, its rare values are only the tail of its distribution."""
    rare_strengths: tuple[float, ...] = (0.5, 1.0, 2.0, 4.0, 8.0)
    """The rows with which the count of a rare value in a class may be shrunk to its expectation."""

    # Terms that read the whole row.
    multivariate_knee: float = 16.0
    """A term that reads the whole row can earn longer odds."""

    # The forest.
    trees: int = 48
    """Their mean is smooth enough at this number, and prediction is linear in it."""
    max_leaves: int = 5000
    """About the most leaves in one tree, which bounds the model's size."""
    min_split_score: float = 0.5
    """The least chi-squared of a cut. It is low, since a cut may pay off only with the next."""
    forest_pseudo_counts: tuple[float, ...] = (0.5, 8.0)
    """The rows with which a node is shrunk to its parent: for sharp rules, and for noisy labels."""
    split_bins: int = 32
    """The places in a column at which a node may be cut. Their random shift smooths the mean."""
    tried_column_powers: tuple[float, float] = (0.4, 0.9)
    """A tree tries the number of columns to a power in this range, as none suits every table."""
    level_noise: float = 0.5
    """The levels of a column are ordered by their labels, blurred by this many standard errors."""
    forest_completeness_power: float = 6.0
    """A path through a tree reads about this many columns, and is lost with any one of them."""
    forest_overlap_power: float = 0.5
    """Leaves overlap in part, so they hold the rows of one times their number to this power."""

    # Multivariate normal terms.
    covariance_types: tuple[tuple[str, bool, float], ...] = (
        ("shared covariance", True, 1.0),
        ("class covariances", False, 0.2),
        ("shrunken class covariances", False, 3.0),
    )
    """Whether classes share it, and the prior's rows for each column. The weights choose."""
    multivariate_margin: float = 0.1
    """A new value counts up to this share of its column's range beyond that range."""
    mean_strength: float = 0.01
    """The rows behind the prior of a class mean, which is then nearly flat."""
    min_variance: float = 0.01
    """A column that is constant within classes would give the prior no scale."""
    ridge: float = 0.05
    """It keeps the correlations invertible when columns are copies."""
    max_covariance_numbers: int = 2**22
    """Past this, covariances for each class cost more time than they are worth."""

    # Wide tables.
    shrinkages: tuple[tuple[str, float, float], ...] = (
        ("all columns, shrinkage 1e-05", 1e-5, 0.0),
        ("all columns, shrinkage 0.003", 0.003, 0.0),
        ("all columns, shrinkage 0.1", 0.1, 0.0),
        ("all columns, shrinkage 3", 3.0, 0.0),
        ("telling columns, shrinkage 0.1", 0.1, 1.0),
        ("telling columns, shrinkage 3", 3.0, 1.0),
    )
    """Each is a `Shrinkage`. Spectra need the least, and noisy assays the most."""
    naive_shrinkages: tuple[tuple[str, float, float], ...] = (
        ("all columns, without correlations", 1e6, 0.0),
        ("telling columns, without correlations", 1e6, 1.0),
    )
    """Without dependence the covariance is shrunk all the way, which is Naive Bayes."""
    wide_rows_per_column: float = 0.0
    """A table of fewer rows than this for each column is wide too."""
    selection_margin: float = 2.0
    """With more columns than rows, one that is singled out must pass what noise reaches by this
    factor. Short of that, being chosen flatters it more than leaving a row out can undo."""
    wide_folds: tuple[int, int] = (10, 4)
    """For cross-fitting up to `few_wide_rows`, and more."""
    few_wide_rows: int = 500
    """With more, a fit on three quarters of the rows is close to that on all."""
    wide_rows: int = 1500
    """The discriminants take time that is cubic in this many rows. A sample stands for more."""
    wide_cells: int = 2**22
    """More rows are used as long as they have no more cells than this."""
    max_range: float = 4.0
    """A standardised feature spans at most this, as most of a normal one does."""
    range_margin: float = 0.5
    """A new value counts up to this share of its column's range beyond that range."""
    max_indicators: int = 8
    """The levels of a column that the discriminants tell apart, which bounds their memory."""
    max_separation: float = 20.0
    """Classes whose scores lie this many standard deviations apart are as good as separate."""
    components: int = 24
    """They fill in missing cells and remember the rows for updates. Each takes 4 bytes a column."""
    filling_rounds: int = 3
    """Missing training cells and the components are estimated in turn this many times."""

    # Text.
    length_powers: tuple[tuple[str, float], ...] = (
        ("summed", 0.0),
        ("over root length", 0.5),
        ("over length", 1.0),
    )
    """The words of a document repeat each other, by anything from not at all to entirely."""
    word_count_power: float = 0.5
    """Dividing evidence by the usual number of words to this power brings its weights near 1."""
    text_shrinkage: float = 1.0
    """The discriminant's ridge. Documents have unit length, so this is their mean eigenvalue."""
    text_folds: int = 5
    """A direction from four fifths of the documents is close to that from all."""
    text_tolerance: float = 0.01
    """A residual of this share of the labels no longer changes the scores of new documents."""
    max_text_steps: int = 50
    """Conjugate gradients take about fifteen."""
    min_discriminant_documents: int = 50
    """With fewer, its cross-fitted scores are too noisy to earn a weight."""
    max_word_products: int = 2**26
    """Stored counts times classes. With more, the discriminant would dominate a fit's time."""


TERM_SETTINGS = TermSettings()
