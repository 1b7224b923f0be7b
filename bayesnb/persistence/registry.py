"""The tag under which each record is stored, and the stored name of each of its fields.

Tags and stored names are part of the file format, and never follow a change of name in the code.
A field is written `stored`, or `stored:attribute` where the two differ. Adding or dropping one
needs a migration.
"""

from typing import NamedTuple

from bayesnb import families
from bayesnb.families.bernoulli import BinaryCounts
from bayesnb.families.categorical import CategoryCounts
from bayesnb.families.distribution import PosteriorMode
from bayesnb.families.gamma import GammaSums
from bayesnb.families.histogram import BinCounts
from bayesnb.families.hurdle import HurdleDistributions, HurdleStatistics
from bayesnb.families.likelihood import FittedLikelihood
from bayesnb.families.likelihood_fit import FunctionFit
from bayesnb.families.missingness import Missingness
from bayesnb.families.mixture_components import MixtureDistributions, MixtureMoments
from bayesnb.families.multinomial import WordCounts
from bayesnb.families.negative_binomial import CountFrequencies
from bayesnb.families.ordinal import OrdinalCounts
from bayesnb.families.poisson import GammaPrior
from bayesnb.families.shared.complement import ComplementDirichlet
from bayesnb.families.shared.dirichlet import StackedDirichlet
from bayesnb.families.shared.dispersion import DispersionPosterior, DispersionPrior
from bayesnb.families.shared.incomplete_rows import IncompleteRows
from bayesnb.families.shared.location_scale import LocationScalePrior
from bayesnb.families.shared.moments import Moments
from bayesnb.families.shared.ordered_dirichlet import OrderedDirichlet
from bayesnb.families.shared.random_intercepts import RandomIntercepts
from bayesnb.families.shared.scatter import Scatter
from bayesnb.families.sites import SitePosterior, SitePrior, Sites
from bayesnb.families.student_t import RobustMoments
from bayesnb.families.text import Opening, VocabularyCounts
from bayesnb.inputs.schema import Schema
from bayesnb.model.blocks import ExactBlock, PointBlock, SampledBlock
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.fitted import Model, SamplerState
from bayesnb.model.latent import LatentModel
from bayesnb.model.specification import BlockSpec, Specification
from bayesnb.persistence.formats import terms, training, weights

_BLOCK = "family columns names"
_NORMAL = "conjugate_prior shared_variance mu sigma hierarchical"
_MODEL = "specification classes count class_prior blocks chains training"

_RECORDS: dict[str, tuple[type, str]] = {
    # What users write.
    "Bernoulli": (families.Bernoulli, "alpha p"),
    "Categorical": (families.Categorical, "alpha level_prob"),
    "Dirichlet": (families.Dirichlet, "alpha"),
    "Distribution": (families.Distribution, "distribution parameters"),
    "Gamma": (families.Gamma, "mean kappa shape"),
    "Gaussian": (families.Gaussian, _NORMAL),
    "GaussianMixture": (families.GaussianMixture, "components"),
    "Hurdle": (families.Hurdle, "family"),
    "Likelihood": (families.Likelihood, "function"),
    "LogNormal": (families.LogNormal, _NORMAL),
    "NegativeBinomial": (families.NegativeBinomial, "mean kappa shape"),
    "Ordinal": (families.Ordinal, "levels"),
    "Histogram": (families.Histogram, "bins edges alpha"),
    "Ignore": (families.Ignore, ""),
    "Missingness": (Missingness, "alpha p"),
    "Multinomial": (families.Multinomial, "alpha complement"),
    "MultivariateGaussian": (families.MultivariateGaussian, "conjugate_prior shared_covariance"),
    "NormalInverseGamma": (families.NormalInverseGamma, "mean kappa alpha beta"),
    "NormalInverseWishart": (families.NormalInverseWishart, "mean kappa nu psi"),
    "Opening": (
        Opening,
        "alpha complement ngram_range binary analyzer lowercase stop_words characters",
    ),
    "Poisson": (families.Poisson, "alpha beta"),
    "Prior": (families.Prior, "distribution parameters"),
    "Sites": (Sites, ""),
    "StudentT": (families.StudentT, "nu mu sigma hierarchical"),
    "Text": (families.Text, "alpha complement ngram_range binary analyzer lowercase stop_words"),
    # Statistics and fitted priors.
    "BinCounts": (BinCounts, "count sizes edges lowest highest"),
    "BinaryCounts": (BinaryCounts, "count"),
    "CategoryCounts": (CategoryCounts, "count sizes levels"),
    "ComplementDirichlet": (ComplementDirichlet, "alpha sizes shares"),
    "CountFrequencies": (CountFrequencies, "moments frequencies"),
    "DispersionPosterior": (DispersionPosterior, "log_alpha log_weight rows total"),
    "DispersionPrior": (DispersionPrior, "mean kappa shape log_sd"),
    "FittedLikelihood": (FittedLikelihood, "function fit"),
    "FunctionFit": (
        FunctionFit,
        "function names levels classes moments typical_values typical_shares observed mode "
        "checksum",
    ),
    "GammaSums": (GammaSums, "moments log_total"),
    "HurdleDistributions": (HurdleDistributions, "zero rest"),
    "HurdleStatistics": (HurdleStatistics, "moments zero rest"),
    "IncompleteRows": (IncompleteRows, "x codes weights"),
    "MixtureDistributions": (MixtureDistributions, "concentration normal"),
    "MixtureMoments": (MixtureMoments, "moments components"),
    "OrderedDirichlet": (OrderedDirichlet, "lower upper strength sizes count shift_sd floor"),
    "OrdinalCounts": (OrdinalCounts, "count sizes levels"),
    "PosteriorMode": (PosteriorMode, "moments mode"),
    "GammaRates": (GammaPrior, "alpha beta"),
    "LocationScale": (LocationScalePrior, "centre spread within mu sigma hierarchical"),
    "Moments": (Moments, "count mean squares"),
    "RandomIntercepts": (RandomIntercepts, "sd weight information score"),
    "SitePosterior": (SitePosterior, "log_share effects evidence"),
    "SitePrior": (SitePrior, "log_share"),
    "RobustMoments": (RobustMoments, "plain robust"),
    "Scatter": (Scatter, "count mean squares margins incomplete"),
    "Simplices": (StackedDirichlet, "alpha sizes"),
    "Statistics": (families.Statistics, ""),
    "VocabularyCounts": (VocabularyCounts, "count rows words token_pattern normalised"),
    "WordCounts": (WordCounts, "count rows"),
    # The generative model.
    "Chains": (SamplerState, "chains draws seed trace"),
    "ClassPrior": (ClassPrior, "mean alpha draws scale"),
    "ExactBlock": (ExactBlock, f"{_BLOCK} stats prior posterior"),
    "Group": (BlockSpec, _BLOCK),
    "LatentModel": (LatentModel, _MODEL),
    "Model": (Model, _MODEL),
    "PointBlock": (PointBlock, f"{_BLOCK} stats params"),
    "SampledBlock": (SampledBlock, f"{_BLOCK} stats prior draws"),
    "Schema": (Schema, "names"),
    "Specification": (Specification, "schema groups units"),
    **terms.RECORDS,
    **training.RECORDS,
    **weights.RECORDS,
}


class Entry(NamedTuple):
    """How a kind of record is stored. `fields` maps each stored name to its attribute."""

    tag: str
    kind: type
    fields: dict[str, str]


BY_TAG = {
    tag: Entry(tag, kind, {name.split(":")[0]: name.split(":")[-1] for name in names.split()})
    for tag, (kind, names) in _RECORDS.items()
}
BY_CLASS = {entry.kind: entry for entry in BY_TAG.values()}
