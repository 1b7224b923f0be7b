"""The calibrated classifier's tuning constants, each with its reason.

Only `fit` reads them. A fitted record copies those that its predictions need, so a change here
leaves saved models as they are.
"""

from dataclasses import dataclass

from bayesnb.records import Record


@dataclass(frozen=True)
class DrawSettings(Record):
    """The constants behind draws and intervals, which a model stores whole."""

    common_error: float = 0.75
    """The share of the spread from the terms' parameters that is common to a population."""
    max_spread: float = 0.07
    """The draws' skew and noise move a normal bound by up to about an eighth of this."""
    max_sd: float = 2.0
    """Log odds with a larger spread are too far from linear for a normal bound."""
    centring_steps: int = 4
    """They bring the mean of a row's draws to its prediction, to about three digits."""
    burn_in: int = 100
    """The chain of the weights starts at their mode, which it forgets in a few steps."""


@dataclass(frozen=True)
class Settings:
    """The constants of a fit. Those that only terms read are in `terms.settings`."""

    # The sample from which bins, terms and weights are learnt.
    max_rows: int = 100_000
    """More rows still enter the statistics, but hardly change the choice of terms or weights."""
    min_rows: int = 500
    """Fewer rows would not determine the weights, however wide the table."""
    max_evidence: int = 2**26
    """The numbers in the regression's design, which bounds its memory."""
    small_table: int = 4000
    """Up to this many rows, bins, levels and rounds are as given below. Beyond it they grow with
    the cube root of the rows, as the best number of bins in a histogram does."""

    # Repeated rows and groups.
    min_occupancy: float = 0.05
    """A repeat is put down to chance if about this share of the cells beside it hold a row."""
    negligible_copies: float = 0.001
    """Copies in this share of the rows give away too few labels to move a weight."""
    group_folds: int = 10
    """Groups are left out a tenth at a time, which is close to one at a time and far cheaper."""
    min_id_levels: int = 20
    """A column with fewer levels is a category, however well it predicts."""
    min_id_agreement: float = 0.9
    """Rows of one id agree on the label by this share of the most that chance leaves room for."""

    # Near copies and rows in a series.
    min_compared_columns: int = 16
    """So many columns tell rows apart in any table, and four times as many in a sparse one."""
    max_compared_cells: int = 100_000
    """Up to this size, comparing more columns costs no time that shows in a fit."""
    copy_probes: int = 64
    """So many rows are searched for near copies, or a quarter of them if none has any."""
    copy_resolution: float = 0.02
    """Agreement to within this share of the rows is all that one column can show."""
    copy_cliffs: tuple[tuple[float, float], ...] = ((0.5, 0.6), (1.5, 0.33))
    """A drop in surprise, over that across the next neighbours, and the share of the probes that
    must have it. Chance gives the first to about a quarter of the rows, and the second to a few."""
    min_usual_drop: float = 1.5
    """In nats. Rows of a few levels each differ by steps of this size anyway."""
    max_copy_difference: float = 0.1
    """Copies that differ by more than this share of a column's rows do not agree in it."""
    min_linked_share: float = 0.6
    """Of the probes' copies, which the groups must hold if they are what the probes found."""
    min_neighboured_share: float = 0.6
    """Of the rows, which must equal another but for one column if that column numbers copies."""
    max_neighboured_share: float = 0.25
    """Without that column. Where more rows have such neighbours, they repeat by chance."""
    max_copy_disagreement: float = 0.15
    """Copies differ in their labels at most this often, relative to any two rows."""
    max_near_copies: int = 40
    """More rows than this are a cluster of the population."""
    time_blocks: int = 100
    """A block then spans most of the noise that rows share, and there are enough to learn from."""
    min_series_rows: int = 60
    """In fewer rows, chance gives autocorrelations as large as the following."""
    min_label_changes: int = 3
    """For each class. With fewer, the table was sorted or stacked by class."""
    min_column_autocorrelation: float = 0.6
    """Below this, a row's neighbours in order are not its neighbours in the columns."""
    min_residual_autocorrelation: float = 0.3
    """Below this, a neighbour's label gives little away."""

    # Sites.
    site_interactions: int = 3
    """The most columns whose effects may vary between sites."""
    min_site_interaction_gain: float = 0.5
    """The log Bayes factor that each needs. It is low, since such effects are shrunk anyway."""
    backfitting_rounds: int = 5
    """Site effects and weights hardly depend on each other, so fitting them in turn is quick."""
    flat_site_sd: float = 10.0
    """Under this spread between sites, an effect is not shrunk at all."""

    # Damping.
    knee: float = 8.0
    """Odds of 3,000 to 1 from one term are likelier to be a wrong tail than the truth."""

    # Long odds.
    odds_knee: float = 4.0
    """The prior median, in nats: beyond about 50 to 1, odds come true less often than they say."""
    odds_knee_power: float = 0.15
    """The median falls with the `prior_size`, to about 12 to 1 at 40 rows."""
    odds_knee_sd: float = 0.15
    """In logarithms. Only thousands of rows have enough surprises to move the knee far."""
    odds_knee_grid: tuple[float, float, int] = (1.0, 64.0, 16)
    """The lowest and the highest knee, which bends nothing, and the number of points."""

    # The prior of the weights.
    full_prior_rows: float = 800
    """With fewer rows, the weights' priors are tighter and less sparse than their terms ask."""
    fewest_prior_rows: float = 30
    """With fewer rows than this, they change no further."""
    prior_sd_power: float = 0.45
    """At 40 rows, a weight's prior then has about a quarter of its spread."""
    pool_sd_power: float = 0.3
    """The common level of a pool is tightened less, since all of its terms speak for it."""
    max_weight_sd: float = 1.0
    """A weight far above 1 only makes up for evidence that is weaker left out than in use."""
    max_eased_rate: float = 3.0
    """A higher rate is that of a pool of noise columns, which few rows make no safer."""
    bias_sd: float = 1.0
    """The biases only correct what damping and weighting do to the class prior."""

    # Columns and their bins.
    max_columns: int = 256
    """Columns with weights and added terms of their own. The solver is cubic in them."""
    coarse_bins: int = 3
    """Low, middle and high keep a table of several columns small."""
    pseudo_count: float = 3.0
    """The rows with which a cell is shrunk towards what its parts predict."""

    # The search for interactions.
    rounds: int = 4
    """Each round adds a column to a table, and five columns already leave few rows a cell."""
    pairs_per_round: int = 1000
    """A wide table spreads its pairs over the rounds, which bounds the time."""
    tables_extended: int = 20
    """Only the heaviest tables in hand are crossed with a further column."""
    candidates_per_table: int = 4
    """More would be the same interaction in other bins."""
    added_per_round: int = 24
    """The residuals are stale once this many tables have been added."""
    min_gain: float = 2.0
    """The log Bayes factor below which even a lone test is no evidence."""
    effect_precision: float = 4.0
    """An interaction moves a cell's logit by about a half."""
    rows_per_cell: int = 8
    """With fewer on average, a table mostly repeats its prior."""
    min_cells: int = 64
    """A table of this size is allowed however few the rows, since most cells may be empty."""
    max_cells: int = 2**15
    """Cells times classes in one table, which bounds the model's size."""
    min_residual: float = 0.003
    """A row that is predicted this well has nothing to tell the search."""
    search_tolerance: float = 0.5
    """In nats. The weights need not be closer to their mode while the terms still change."""

    # Monotone columns.
    monotone_knots: int = 129
    """The quantiles at which the curves are stored, which is finer than their narrowest step."""
    monotone_steps: tuple[int, ...] = (5, 20)
    """How many steps span the column: wide ones for a bend, and narrow ones for a threshold."""
    monotone_scale: float = 3.0
    """The log odds of one standard deviation, or one step, at a weight of 1."""
    monotone_step_rate: float = 6.0
    """The steps are many, and chance gives some of them a slope."""
    monotone_contradiction: float = 3.7
    """A z that the worst of some dozens of curves passes by chance once in several hundred fits."""

    # Rows that lack some terms.
    min_presence: float = 0.95
    """The weights have already allowed for a column that fewer training rows had."""
    projection_temper: float = 0.45
    """The terms' covariance is taken at logits shrunk by this, since a row that lacks columns is
    less sure of its class than the training rows were."""
    min_reserve_columns: int = 12
    """With fewer numbers, curves that have no weight are not worth keeping for such rows."""
    partial_power: float = 1 / 3
    """A term with a third of its cells keeps 0.7 of its weight, as the cells overlap."""
    partial_offset: float = 0.8
    """A term's mean evidence falls nearly in proportion to its cells, and the biases cancel it."""

    # The solver.
    tolerance: float = 1e-6
    """In nats, which leaves probabilities right to several digits."""
    min_contribution: float = 2e-4
    """An added term that lowers the loss by less than this share is not worth computing."""
    max_steps: int = 100
    """Newton's method takes about ten, so this many means that it has failed."""
    max_new_active: int = 100
    """Zero weights that may turn positive in one step, which keeps the Hessian small."""

    # Intervals and prediction sets.
    parameter_draws: int = 48
    """These are costly, and the weights' draws smooth over their small number."""
    large_parameter_draws: int = 8
    """These do for a large table, in which the parameters add little uncertainty."""
    max_refit_rows: int = 10_000
    """With more rows, only the weights overfit enough to need leaving a row out of."""
    min_unrefitted_rows: int = 100
    """With fewer rows, the choice of bins and terms overfits enough to matter to the sets."""
    max_leverage: float = 0.9
    """A row that alone decides a weight is too far from it for one Newton step."""
    conformal_folds: int = 5
    """A fit on four fifths of the rows is close to the fit on all of them."""
    loo_folds: int = 20
    """A fit on 95% of the rows stands for a fit without one row."""
    conformal_rows: int = 600
    """They fix a coverage of 0.9 to within about 0.01."""
    conformal_rows_per_class: int = 100
    """They fix a rare class's own coverage to within about 0.03."""
    conformal_slack: float = 0.5
    """Over the root of the rows: how far a log probability moves from one fold's fit to the full
    one. Where many rows have nearly the same score, that move would drop them all from the sets."""
    undercoverage: float = 2 / 3
    """A class that sets hold at under this share of the rate asked for deserves a notice."""

    # Updates.
    batch_share_rows: float = 10.0
    """The rows with which a batch's class shares are shrunk towards those of all rows."""
    remembered_batches: int = 100
    """A loop over the same batches is noticed, if it is no longer than this."""
    min_noticed_rows: int = 20
    """Fewer rows may repeat, or be of one class, by chance, and do little harm if so."""
    outgrown: float = 30.0
    """With this many times the rows that chose its bins and terms, a new fit is clearly better."""

    def unabsorbed(self, rows: float) -> float:
        """The share of a simple term's variance that the weights' posterior does not already hold.

        The more rows decide a weight, the more it makes up for an error in its term's slope. The
        curve follows the coverage in `benchmarks/intervals.py`.
        """
        return min(1.2, max(0.4, (rows / 300) ** -0.45))

    def prior_size(self, rows: float) -> float:
        """The rows, as a share of those from which the priors no longer change."""
        return min(max(rows, self.fewest_prior_rows), self.full_prior_rows) / self.full_prior_rows

    def search_rounds(self, rows: float) -> int:
        """The number of rounds in the search for interactions, which grows slowly with the rows."""
        return round(self.rounds * self.growth(rows) ** 0.3)

    def growth(self, rows: float) -> float:
        """The factor by which resolution grows in a table of this many `rows`."""
        return max(1.0, rows / self.small_table) ** (1 / 3)


SETTINGS = Settings()
