"""Comparing groups through one figure for each of their replicates."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from gmnbio.stats.scores import Scores, beyond_drift

# The variance between replicates is sought among these multiples of its usual size.
SCALES = np.geomspace(1e-3, 1e4, 71)
N_ROUNDS = 40
# Replicates are weighed for a feature at this quantile of spread. Those far beyond it are called too often.
UNLIKE = 0.8
# The belief that any variance is as likely as any other counts as this many features.
OPEN_MIND = 20


@dataclass
class Units:
    """Each replicate within each group."""

    group: np.ndarray
    """Each unit's group, numbered from zero."""
    nuisance: np.ndarray
    """(units, any): the replicate, where one is in several groups, and whatever else to allow for."""

    def design(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows that take units' figures to independent differences between groups, and to what is left."""
        root = np.sqrt(weights)[:, None]
        given = linalg.orth(np.c_[root, self.nuisance * root], 1e-7)
        groups = np.equal.outer(self.group, np.unique(self.group)) * root
        spread, size, _ = np.linalg.svd(groups - given @ (given.T @ groups), full_matrices=False)
        between = spread[:, size > 1e-7 * root.max()]
        present = weights > 0
        within = np.zeros((len(root), present.sum() - given.shape[1] - between.shape[1]))
        within[present] = linalg.null_space(np.c_[given, between][present].T)
        return (between * root).T, (within * root).T

    def freedom(self) -> tuple[int, int]:
        """The degrees of freedom between groups and within them."""
        between, within = self.design(np.ones(len(self.group)))
        return len(between), len(within)


def group_p_values(
    units: Units,
    figures: np.ndarray,
    variances: np.ndarray,
    sizes: np.ndarray,
    causes: np.ndarray | None = None,
    doubt: np.ndarray | float = 0,
) -> np.ndarray:
    """Whether the groups differ in each column of `figures` (units, features); NaN if that cannot be tested.

    `variances` are the figures' errors from sampling alone, and `sizes` the samples behind each unit's.
    A difference must stand out against both that and the spread between replicates, if there are any.
    `causes` are those of `beyond_drift`; `doubt` is an error of each difference that no sample size removes.
    """
    unknown = np.full(figures.shape[1], np.nan)
    if (sizes > 0).sum() < 2:
        return unknown
    between, within = units.design(weights := sizes)
    if not len(between) or (not len(within) and units.freedom()[1]):
        return unknown
    noise = sizes @ (variances * sizes[:, None]) / sizes.sum()
    varies = noise > 0
    if len(within) and varies.any():
        # A large replicate is no surer than replicates are alike.
        ratio = np.quantile(np.square(within @ figures[:, varies]).mean(0) / noise[varies], UNLIKE)
        weights = sizes / (1 + sizes * max(ratio - 1, 0) / sizes[sizes > 0].mean())
        between, within = units.design(weights)
    score = between @ figures
    gaps = between @ np.equal.outer(units.group, np.unique(units.group))
    lasting = np.square(doubt) * np.square(gaps).sum() / (2 * len(between)) * np.ones(len(unknown))
    each = np.eye(len(between))[..., None]
    sampling = between[:, None] * between @ variances + each * lasting
    p_values = _chance(beyond_drift(Scores(score, sampling), None if len(within) else causes))
    if not len(within):
        return p_values
    usual = np.maximum(np.square(within).mean(0) @ variances, 1e-30)
    spread = np.square(within @ figures).mean(0) / usual
    size = np.maximum(spread, 1) * usual + lasting
    left = beyond_drift(Scores(score, each * size), causes)
    statistic = np.square(left).sum(0) * size
    chances = _variances(spread[varies], len(within))
    tails = _tail(
        len(between), statistic[varies, None] / (usual[:, None] * SCALES + lasting[:, None])[varies]
    )
    p_values[varies] = np.maximum(p_values[varies], (chances * tails).sum(1))
    if len(unknown) <= OPEN_MIND:
        p_values = np.maximum(p_values, _welch(units.group, between, within, weights, figures))
    return np.where(varies, p_values, 1)


def _welch(
    group: np.ndarray, between: np.ndarray, within: np.ndarray, weights: np.ndarray, figures: np.ndarray
) -> np.ndarray:
    """The test in which each group's replicates have a spread of their own; a lone one has the usual."""
    member = np.equal.outer(np.unique(group), group) / np.where(weights > 0, weights, np.inf)
    freedom, say = (member @ np.square(rows).sum(0)[:, None] for rows in (within, between))
    left, lone = within @ figures, freedom < 0.5
    freedom = np.where(lone, len(within), freedom)
    parts = (
        say * np.where(lone, np.square(left).sum(0), member @ np.square(within.T @ left)) / freedom + 1e-100
    )
    statistic = np.square(between @ figures).sum(0) / parts.sum(0)
    return special.fdtrc(len(between), parts.sum(0) ** 2 / (parts**2 / freedom).sum(0), statistic)


def _chance(standard: np.ndarray) -> np.ndarray:
    return _tail(len(standard), np.square(standard).sum(0))


def _tail(freedom: int, statistic: np.ndarray) -> np.ndarray:
    """The chi-squared distribution's; for two groups by a function that is ten times as fast."""
    return special.erfc(np.sqrt(statistic / 2)) if freedom == 1 else special.chdtrc(freedom, statistic)


def _variances(spread: np.ndarray, freedom: int) -> np.ndarray:
    """How likely each feature's variance is to be each of `SCALES`, learning from the other features.

    The distribution of variances is fitted without a given shape, so a few features that differ much between
    replicates are not taken to be like the rest. A lone feature gets nearly the plain F test.
    """
    ratio = freedom / 2 * spread.clip(SCALES[0], SCALES[-1])[:, None] / SCALES
    likelihood = special.softmax(freedom / 2 * np.log(ratio) - ratio, 1)
    prior = np.ones(len(SCALES))
    for _ in range(N_ROUNDS if len(spread) > OPEN_MIND else 0):
        prior = prior * (likelihood.T @ (1 / (likelihood @ prior))) + OPEN_MIND / len(SCALES)
    posterior = likelihood * prior
    return posterior / posterior.sum(1, keepdims=True)
