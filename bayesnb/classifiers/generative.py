"""What a classifier with a posterior over the whole generative model can do with it."""

from typing import Any

import numpy as np

from bayesnb.classifiers.mixin import Mixin
from bayesnb.inference import simulation
from bayesnb.inference.coords import named_blocks


class GenerativeMixin(Mixin):
    """It gives a `Classifier` its `priors_`, and data sets drawn from them or the posterior."""

    @property
    def priors_(self) -> dict[str, Any]:
        """The priors as scaled to the data, by the names of the parameters that they are on."""
        model = self._model
        of_blocks = {", ".join(each.variable_names): each.prior for each in named_blocks(model)}
        return {"class_prob": model.class_prior.alpha} | of_blocks

    def simulate(
        self, n: int, *, from_prior: bool = False, random_state: Any = None
    ) -> tuple[Any, np.ndarray]:
        """A data set from one draw of the posterior, or of the prior.

        Each covariate of a `Likelihood` is drawn by itself from its training values.

        Parameters
        ----------
        n : int
        from_prior : bool
        random_state : int or Generator, optional

        Returns
        -------
        X : table of shape (n, columns)
        y : array of shape (n,)
        """
        model = self._model
        rng = np.random.default_rng(random_state)
        if from_prior:
            class_prob, params = simulation.prior_draws(model, 1, rng)
        else:
            class_prob, params = simulation.one_posterior_draw(model, rng)
        return simulation.simulate(model, n, class_prob, params, rng)
