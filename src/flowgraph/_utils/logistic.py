"""Logistic regression with Gaussian priors, on weighted samples with soft labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from flowgraph._utils.statistics import get_subsample_slice

NEWTON_ITERATIONS = 3  # each fit starts from that of the previous EM iteration
MAX_NEWTON_STEP = 2.0  # per coefficient; an unbounded step can diverge
STRATUM_PROBABILITY = 0.003  # separates the two strata of `LogisticModel.fit_stratified`


def log_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Convert log-odds to log-probabilities. This is faster than `scipy.special.log_expit`."""
    buffer = np.copysign(log_odds, -1)
    return np.minimum(log_odds, 0) - np.log1p(np.exp(buffer, out=buffer), out=buffer)


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """A logistic regression with Gaussian priors. The first covariate is the constant 1."""

    coefficients: np.ndarray
    mean_rate: float = 0.0  # the mean probability in the data of `fit_stratified`

    def compute_log_odds(self, covariates: np.ndarray) -> np.ndarray:
        return covariates @ self.coefficients

    def fit(
        self,
        covariates: np.ndarray,
        probability: np.ndarray,
        prior_mean: np.ndarray,
        prior_std: np.ndarray,
        weight: np.ndarray | float = 1.0,
    ) -> LogisticModel:
        """Take Newton steps from this model towards the MAP estimate for soft labels."""
        coefficients = self.coefficients
        for _ in range(NEWTON_ITERATIONS):
            predicted = expit(covariates @ coefficients)
            gradient = weight * (probability - predicted) @ covariates
            gradient -= (coefficients - prior_mean) / prior_std**2
            information = (covariates.T * (weight * predicted * (1 - predicted))) @ covariates
            step = np.linalg.solve(information + np.diag(prior_std**-2.0), gradient)
            coefficients = coefficients + step / max(np.abs(step).max() / MAX_NEWTON_STEP, 1)
        return LogisticModel(coefficients, self.mean_rate)

    def fit_stratified(
        self,
        columns: Sequence[np.ndarray],
        rows: np.ndarray,
        probability: np.ndarray,
        prior_mean: np.ndarray,
        prior_std: np.ndarray,
    ) -> LogisticModel:
        """Fit a rare event, subsampling its positive and negative examples separately.

        `columns` holds one array per covariate, and `probability` the labels of its `rows`.
        """
        weight = np.zeros(len(probability))
        for stratum in (
            np.flatnonzero(probability > STRATUM_PROBABILITY),
            np.flatnonzero(probability <= STRATUM_PROBABILITY),
        ):
            subsample = get_subsample_slice(len(stratum))
            weight[stratum[subsample]] = subsample.step
        sampled = np.flatnonzero(weight)
        covariates = np.array([column[rows[sampled]] for column in columns]).T
        estimate = self.fit(
            covariates, probability[sampled], prior_mean, prior_std, weight[sampled]
        )
        mean_rate = float(probability.mean()) if len(probability) else self.mean_rate
        return LogisticModel(estimate.coefficients, mean_rate)
