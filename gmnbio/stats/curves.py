"""Smooth curves of features along one lineage."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gmnbio.stats.bases import ranks, waves
from gmnbio.stats.regression import as_dense, centred, coefficients, means, residuals

N_POINTS = 50
GRID = (np.arange(N_POINTS) + 0.5) / N_POINTS
# The kernel's standard deviation, in pseudotime: a pulse a fifth of the order long survives it.
BANDWIDTH = 0.05
N_WAVES = 8


class Curves(NamedTuple):
    values: np.ndarray
    """(features, points of `GRID`); NaN past the ends of the samples."""
    change: np.ndarray
    """The share of each feature's variance that its curve holds."""


def bins_of(time: np.ndarray) -> np.ndarray:
    """Each time's nearest point of `GRID`."""
    return (time * N_POINTS).astype(int).clip(0, N_POINTS - 1)


def kernel(cyclic: bool) -> np.ndarray:
    apart = np.abs(GRID[:, None] - GRID)
    return np.exp(-0.5 * ((np.minimum(apart, 1 - apart) if cyclic else apart) / BANDWIDTH) ** 2)


def densities(time: np.ndarray, member: sparse.csr_matrix, cyclic: bool) -> np.ndarray:
    """For each row of `member`, the smooth density of its samples' times over `GRID`."""
    counts = (member @ sparse.eye(N_POINTS, format="csr")[bins_of(time)]).toarray()
    smooth = counts @ kernel(cyclic) / kernel(cyclic).sum(0)
    return smooth / smooth.mean(1, keepdims=True)


class Smoother:
    """A Gaussian kernel average over weighted samples, less the effects of `covariates`."""

    def __init__(self, time: np.ndarray, weights: np.ndarray, covariates: np.ndarray, cyclic: bool) -> None:
        self.time, self.weights, self.cyclic = time, weights, cyclic
        self.bins, self.kernel = bins_of(time), kernel(cyclic)
        self.covariates = np.zeros((len(time), 0))
        if covariates.size:
            self.covariates = covariates - np.average(covariates, 0, weights)

    def effects(self, values: Any) -> np.ndarray:
        """(covariates, features)"""
        if not (count := self.covariates.shape[1]):
            return np.zeros((0, values.shape[1]))
        design = np.c_[
            self.covariates, np.ones(len(self.time)), waves(ranks(self.time), N_WAVES, self.cyclic)
        ]
        weighted = design.T * self.weights
        # A sample's worth of doubt in each effect: what time explains as well is left to time.
        ridge = np.r_[self.covariates.var(0), np.zeros(design.shape[1] - count)]
        estimator = np.linalg.pinv(weighted @ design + np.diag(ridge), 1e-10) @ weighted
        return coefficients(centred(values), design, estimator)[:count]

    def adjusted(self, values: Any) -> np.ndarray:
        """The values less the effects of the covariates."""
        return as_dense(values) - self.covariates @ self.effects(values)

    def __call__(self, values: Any) -> Curves:
        """Quickest if the samples are in the order of time."""
        level, effects = means(values), self.effects(values)
        design = np.c_[np.ones(len(self.time)), self.covariates]
        total, count = np.zeros((2, N_POINTS, values.shape[1]))
        spread = np.zeros(values.shape[1])
        for rows, left, missing in residuals(values, design, np.vstack([level, effects])):
            bins = np.unique(self.bins[rows])
            member = ((bins[:, None] == self.bins[rows]) * self.weights[rows]).astype(left.dtype)
            total[bins] += member @ left
            count[bins] += member.sum(1, keepdims=True) if missing is None else member @ ~missing
            spread += member.sum(0) @ np.square(left, out=left)
        n = np.maximum(count.sum(0), 1e-30)
        mean = total.sum(0) / n
        # A constant feature, or one that the covariates hold whole, leaves only rounding.
        rounding = 1e-4 * (spread + n * (self.covariates.var(0) @ effects**2))
        spread -= n * mean**2
        with np.errstate(invalid="ignore", divide="ignore"):
            curve = (self.kernel @ total) / (self.kernel @ count)
            share = np.nansum(count * (curve - mean) ** 2, 0) / spread
        if not self.cyclic:
            curve[(count.cumsum(0) == 0) | (count[::-1].cumsum(0)[::-1] == 0)] = np.nan
        return Curves((curve + level).T, np.where(spread > rounding, np.minimum(share, 1), 0))
