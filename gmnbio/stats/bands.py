"""Confidence bands round one feature's curve."""

from typing import NamedTuple

import numpy as np
from scipy import special

from gmnbio.stats.curves import GRID, Smoother

UPPER_TAIL = 0.975
# A replicate has a say at a time once this many samples' worth of it lie near.
MIN_NEAR = 2


class Band(NamedTuple):
    """Over `GRID`; NaN past the ends of the samples."""

    curve: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def band(values: np.ndarray, time: np.ndarray, weights: np.ndarray, cyclic: bool) -> Band:
    """The curve, and its pointwise 95% band from the scatter of independent samples about it."""
    known = np.isfinite(values)
    if not known.any():
        return Band(*np.full((3, len(GRID)), np.nan))
    values, smoother = values[known], Smoother(time[known], weights[known], np.zeros((0, 0)), cyclic)
    curve, at = smoother(values[:, None]).values[0], smoother.bins
    shares = smoother.kernel[:, at] * smoother.weights
    shares /= shares.sum(1, keepdims=True)
    # A sample pulls the curve towards itself, which hides part of its distance.
    scatter = (values - curve[at]) ** 2 / np.maximum(1 - shares[at, np.arange(len(at))], 0.1)
    freedom = np.maximum(1 / np.square(shares).sum(1) - 1, 1)
    reach = special.stdtrit(freedom, UPPER_TAIL) * np.sqrt(shares**2 @ scatter)
    return Band(curve, curve - reach, curve + reach)


def replicated_band(
    values: np.ndarray, time: np.ndarray, weights: np.ndarray, cyclic: bool, unit: np.ndarray
) -> Band:
    """The mean of the replicates' curves and a band from their spread, wherever most of them have samples.

    Elsewhere there is the curve of the samples, without a band.
    """
    pooled, curves = band(values, time, weights, cyclic), []
    for own in (np.isfinite(values) & (unit == turn) for turn in np.unique(unit)):
        if own.sum() >= MIN_NEAR:
            smoother = Smoother(time[own], weights[own], np.zeros((0, 0)), cyclic)
            near = smoother.kernel[:, smoother.bins] @ weights[own]
            curves.append(np.where(near >= MIN_NEAR, smoother(values[own, None]).values[0], np.nan))
    if len(curves) < 2:
        return pooled
    each = np.ma.masked_invalid(curves)
    each[:, 2 * each.count(0) <= len(curves)] = np.ma.masked
    count, curve = each.count(0), each.mean(0).filled(np.nan)
    error = (each.std(0, ddof=1) / np.sqrt(count.clip(1))).filled(np.nan)
    reach = special.stdtrit((count - 1).clip(1), UPPER_TAIL) * error
    return Band(np.where(count, curve, pooled.curve), curve - reach, curve + reach)
