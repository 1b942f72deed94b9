"""Score tests of many features at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gmnbio.stats.regression import ROUNDING, centred, coefficients, least_squares, residuals, squares

N_ROUNDS = 15
# Among fewer features, a drift cannot be told from their own differences.
FEATURES_A_CAUSE = 10


class Scores(NamedTuple):
    """How each feature goes with each tested term."""

    score: np.ndarray
    """(terms, features)"""
    variance: np.ndarray
    """(terms, terms, features)"""

    def whitening(self) -> np.ndarray:
        """(terms, terms, features): what takes scores to standard errors, each beyond the terms before it."""
        size, eye = np.trace(self.variance), np.eye(len(self.score))[..., None]
        left = self.variance + eye * np.where(size > 0, 1e-5 * size, 1)
        # Elimination for all features at once: LAPACK spends longer starting on a matrix than solving it.
        inverse = eye * (size > 0).astype(float)
        for term in range(len(eye)):
            before, after = slice(term + 1), slice(term + 1, None)
            factors = left[after, term, None] / left[term, term]
            left[after, after] -= factors * left[term, after]
            inverse[after, before] -= factors * inverse[term, before]
            inverse[term, before] /= np.sqrt(left[term, term])
        return inverse


def score_test(values: Any, tested: np.ndarray, nuisance: np.ndarray, weights: np.ndarray) -> Scores:
    """The scores of each column of `values` on the `tested` terms, given `nuisance` and a constant.

    Their variance comes from the residuals themselves, so neither uneven noise nor a gene seen in a
    handful of cells passes for a pattern.
    """
    values, n_terms = centred(values), tested.shape[1]
    design, estimator = least_squares(nuisance, weights)
    terms = (tested - design @ (estimator @ tested)) * weights[:, None]
    # A term that the nuisance holds whole can show nothing.
    terms[:, squares(terms) <= ROUNDING * squares(tested)] = 0
    leverage = np.einsum("ij,ji->i", design, estimator)
    upper = np.triu_indices(n_terms)
    pairs = terms[:, upper[0]] * terms[:, upper[1]] / np.maximum(1 - leverage, 1e-3)[:, None]
    pairs = np.c_[pairs, weights].astype(values.dtype)

    # The terms are orthogonal to the design, so one product gives the fit and the scores.
    both = coefficients(values, np.c_[design, np.zeros_like(terms)], np.r_[estimator, terms.T])
    fit, score = both[:-n_terms], both[-n_terms:].astype(float)
    sums = np.zeros((pairs.shape[1], values.shape[1]), values.dtype)
    for rows, left, _ in residuals(values, design, fit):
        sums += pairs[rows].T @ np.square(left, out=left)
    variance = np.empty((n_terms, n_terms, values.shape[1]))
    variance[upper] = variance[upper[::-1]] = sums[:-1] * (sums[-1] > ROUNDING * squares(fit))
    return Scores(score, variance)


def beyond_drift(scores: Scores, causes: np.ndarray | None) -> np.ndarray:
    """Each score in standard errors, less what a drift that most features share could have given it.

    `causes` (any, features) says how much each kind of drift moves each feature. Whether the bulk moved or
    the yardstick did cannot be known, so a feature is granted anything from none to all of it.
    """
    whitening, (n_terms, n_features) = scores.whitening(), scores.score.shape
    standard = np.einsum("abf,bf->af", whitening, scores.score)
    if causes is None or not 0 < FEATURES_A_CAUSE * causes.any(1).sum() <= n_features:
        return standard
    slopes = (whitening[:, :, None] * causes).reshape(n_terms, -1, n_features)
    squared, pull = np.einsum("aif,ajf->ijf", slopes, slopes), np.einsum("aif,af->if", slopes, standard)
    drift = np.zeros_like(standard)
    for _ in range(N_ROUNDS):
        # Cauchy weights, so that the features that really differ have no say.
        weights = 1 / (1 + squares(standard - drift) / n_terms)
        drift = np.linalg.lstsq(squared @ weights, pull @ weights)[0] @ slopes
    granted = (standard * drift).sum(0) / np.maximum(squares(drift), 1e-30)
    return standard - granted.clip(0, 1) * drift


def smooth_p_values(standard: np.ndarray, cyclic: bool = False) -> np.ndarray:
    """Test all terms at once. The k-th wave counts 1 / k, as courses are more often simple than not.

    The tail of that sum of squares comes from a saddlepoint approximation.
    """
    shares = 1 / (1 + np.arange(len(standard)) // (1 + cyclic))
    left = np.geomspace(50, 1e-4, 400)
    tilt = (1 - left) / 2
    tilted = shares / (1 - 2 * tilt[:, None] * shares)
    sums = tilted.sum(1)
    root = np.sign(tilt) * np.sqrt(2 * tilt * sums - np.log(tilted / shares).sum(1))
    deviate = root + np.log(tilt * np.sqrt(2 * np.square(tilted).sum(1)) / root) / root
    return special.ndtr(-np.interp(shares @ np.square(standard), sums, deviate, left=-np.inf))


def simes(p_values: Any) -> np.ndarray:
    """One p-value for each column, that none of its hypotheses is false. NaN is a test that was not made."""
    ranked = np.sort(p_values, 0)
    place = np.arange(1, len(ranked) + 1).reshape(-1, *[1] * (ranked.ndim - 1))
    return np.fmin.reduce(ranked * np.isfinite(ranked).sum(0) / place, 0, initial=1)
