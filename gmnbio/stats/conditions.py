"""Whether groups of samples differ in how far they have come, in their fates, or in a feature's course."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gmnbio.stats.bases import SAMPLES_A_WAVE, estimator_of, hats, ranks, tree_basis
from gmnbio.stats.depth import dropout_exposure
from gmnbio.stats.regression import ROUNDING, centred, coefficients, least_squares, means, residuals, squares
from gmnbio.stats.replicates import Units, group_p_values
from gmnbio.stats.samples import Samples, members
from gmnbio.stats.scores import simes

N_WINDOWS = 3
# A replicate with fewer samples in a window has no say about it.
MIN_SIZE = 3
# Features of a like level learn from each other, about this many at a time.
STRATUM = 600
# The share of the test of progression that goes to the mean time; the rest goes to its spread.
MEAN_SHARE = 0.8
# Slopes are taken over this much pseudotime either way.
STEP = 0.03
# Places are noisy, so allowing for them leaves about this share of what groups differ by through place alone.
LEFT_OVER = 0.1


class Differences(NamedTuple):
    p_value: np.ndarray
    means: np.ndarray
    """(groups, features): how far each group lies above the shared curve, each replicate counting alike."""


def progression_p_value(time: np.ndarray, cyclic: bool, unit: np.ndarray, units: Units) -> float:
    """Whether the groups lie at different times."""
    if cyclic:
        return float(simes(_of_means(np.c_[np.cos(2 * np.pi * time), np.sin(2 * np.pi * time)], unit, units)))
    place = ranks(time)
    mean, spread = _of_means(np.c_[place, np.abs(place - 0.5)], unit, units)
    return float(min(mean / MEAN_SHARE, spread / (1 - MEAN_SHARE), 1))


def fate_p_value(time: np.ndarray, fates: np.ndarray, unit: np.ndarray, units: Units) -> float:
    """Whether samples of one age choose differently. A group that is merely late has not chosen yet."""
    basis = sparse.csr_matrix(hats(ranks(time), int(np.clip(len(time) // SAMPLES_A_WAVE, 2, 10))))
    estimator = estimator_of(basis)
    lean = fates - basis @ (estimator @ (basis.T @ fates))
    # A change of odds shows as far as samples of that age have chosen.
    chosen = (basis @ (estimator @ (basis.T @ lean**2))).clip(1e-12)
    member, p_values = members(unit, len(units.group)), []
    for own, weight in zip(lean.T, chosen.T, strict=True):
        sizes = member @ weight
        figures = member @ own / sizes
        p_values.append(group_p_values(units, figures[:, None], 1 / sizes[:, None], sizes / weight.max())[0])
    return float(simes(p_values))


def _of_means(columns: np.ndarray, unit: np.ndarray, units: Units) -> np.ndarray:
    member = members(unit, len(units.group))
    sizes = np.bincount(unit, minlength=len(units.group)).astype(float)
    figures = member @ columns / sizes[:, None]
    # Replicates of one sample, as in bulk data, have only each other to be judged by.
    scatter = np.square(columns - figures[unit]).sum(0) / max(len(unit) - len(sizes), 1)
    return group_p_values(units, figures, np.maximum(scatter, 1e-3 * columns.var(0)) / sizes[:, None], sizes)


def courses(samples: Samples, unit: np.ndarray, units: Units, dropouts: bool) -> Differences:
    """Test whether each feature's course differs between groups, at the same time on the same lineage.

    All samples share one curve. Each replicate gives its mean distance from it, and how that distance
    changes from window to window of time and of each lineage. With `dropouts`, a feature may go unseen
    in samples whose depth is not known.
    """
    member, alike = members(unit, len(units.group)).astype(np.float32), np.ones(len(unit))
    basis = tree_basis(samples.time, samples.fates, samples.cyclic)
    place = sparse.hstack([basis, sparse.csr_matrix(samples.nuisance)], "csr")
    shared = least_squares(place.toarray(), alike)
    own = least_squares(np.c_[shared[0], member.T.toarray()], alike)
    to_curves = (estimator_of(place) @ (place.T @ shared[0]))[: basis.shape[1]]
    moved = (samples.time + step for step in (STEP, -STEP))
    ahead, behind = (
        tree_basis(time % 1 if samples.cyclic else time.clip(0, 1), samples.fates, samples.cyclic)
        for time in moved
    )
    weights = samples.weights() > 0
    spans = _windows(samples.time, np.ones((len(unit), 1), bool))
    spans += _windows(samples.time, weights) if weights.shape[1] > 1 else []
    slopes = np.array([(ahead - behind).T @ rows / max(rows.sum(), 1) for rows in spans])
    windows = [member @ sparse.diags(rows.astype(np.float32)) for rows in spans]
    mean = np.asarray(basis.mean(0))
    scatter = (basis.T @ basis).toarray() / len(unit) - mean.T @ mean
    apart = separation(basis, units.group[unit])

    values = samples.values.tocsc() if sparse.issparse(samples.values) else samples.values
    level = means(samples.values)
    p_values, offsets = np.ones(len(level)), np.zeros((len(units.group), len(level)))
    for columns in np.array_split(np.argsort(level, kind="stable"), max(len(level) // STRATUM, 1)):
        part = values[:, columns].tocsr() if sparse.issparse(values) else values[:, columns]
        fit, left = _fit(part, *shared)
        moves = slopes @ (curves := to_curves @ fit)
        losses = dropout_exposure(part, left, np.array(spans)) if dropouts else np.zeros_like(moves)
        causes = np.vstack([moves[:N_WINDOWS], samples.exposure(part, columns), losses[:N_WINDOWS].sum(0)])
        doubt = LEFT_OVER * 2 * np.sqrt(apart * ((scatter @ curves) * curves).sum(0).clip(0))
        (whole,) = _sums(left, [member])
        offsets[:, columns], variances = whole.mean()
        found = [group_p_values(units, offsets[:, columns], variances, whole.size[:, 0], causes, doubt)]
        whole, *parts = _sums(_fit(part, *own)[1], [member, *windows])
        tests = []
        for sums, *local in zip(parts, moves, losses, strict=True):
            sizes = np.where(sums.size >= MIN_SIZE, sums.size, 0)[:, 0]
            tests.append(group_p_values(units, *sums.lead(whole), sizes, np.vstack([causes, *local]), doubt))
        for family in filter(None, [tests[:N_WINDOWS], tests[N_WINDOWS:]]):
            found.append(np.where(np.isfinite(family).any(0), simes(family), np.nan))
        p_values[columns] = simes(found)
    groups = members(units.group, units.group.max() + 1)
    return Differences(p_values, groups @ offsets / np.bincount(units.group)[:, None])


def _fit(values: Any, design: np.ndarray, estimator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of an orthonormal design, and what they leave of the values."""
    fit = coefficients(values := centred(values), design, estimator)
    left = np.vstack([part for _, part, _ in residuals(values, design, fit)])
    left[:, squares(left) <= ROUNDING * squares(fit)] = 0
    return fit, left


def separation(basis: sparse.csr_matrix, group: np.ndarray) -> float:
    """The share of the variance of belonging to a group that place explains, beyond chance."""
    belongs = centred(members(group).T.toarray())
    left = belongs - basis @ (estimator_of(basis) @ (basis.T @ belongs))
    freedom = max(len(group) - basis.shape[1], 1) / (len(group) - 1)
    return belongs.any() * float(
        max(1 - np.square(left).sum() / max(np.square(belongs).sum(), 1e-9) / freedom, 0)
    )


def _windows(time: np.ndarray, lineages: np.ndarray) -> list[np.ndarray]:
    """The early, middle and late samples of each lineage."""
    windows = []
    for inside in lineages.T:
        part = np.full(len(time), -1)
        part[inside] = ranks(time[inside]) * N_WINDOWS
        windows += [part == turn for turn in range(N_WINDOWS)]
    return windows


class _Sums(NamedTuple):
    """Of each unit's residuals: (units, 1), and (units, features) twice."""

    size: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's, and its variance."""
        # A replicate's own scatter counts where it is the greater: a small one may by chance have none.
        count = self.size.clip(1)
        scatter = np.maximum(self.squares / count, self.squares.sum(0) / max(self.size.sum(), 1))
        return self.total / count, scatter / count

    def lead(self, whole: "_Sums") -> tuple[np.ndarray, np.ndarray]:
        """The same of residuals that sum to zero over each `whole` unit, whose other samples so count too."""
        (mean, variance), count = self.mean(), whole.size.clip(1)
        elsewhere = (whole.squares - self.squares).clip(0) / count**2
        return mean, variance * (1 - self.size / count) ** 2 + elsewhere


def _sums(left: np.ndarray, windows: list[sparse.csr_matrix]) -> list[_Sums]:
    squared = left**2
    return [_Sums(np.asarray(own.sum(1), float), own @ left, own @ squared) for own in windows]
