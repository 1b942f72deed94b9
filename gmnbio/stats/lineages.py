"""Whether features take different courses in two lineages, and which of them show a fate early."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmnbio.stats.bases import hats, ranks, waves
from gmnbio.stats.curves import GRID, bins_of
from gmnbio.stats.held_out import Fold, as_fitted, both_ways
from gmnbio.stats.regression import ROUNDING, centred, coefficients, least_squares, residuals, squares
from gmnbio.stats.samples import Samples
from gmnbio.stats.scores import Scores, beyond_drift, score_test, smooth_p_values

# A lineage needs this many samples of its own to be compared.
MIN_OWN = 5
# A difference is a constant gap, and this many waves about it.
N_WAVES = 4
N_KNOTS = 8
# The shares of a lineage's own samples that are its end, and that are early.
END, EARLY = 0.2, 0.3
# The share of samples at either end that does not count towards a lineage's length.
STRAGGLERS = 0.01
# Nothing ties the clocks of two lineages together: they are trusted to this share of their length.
CLOCK_ERROR = 0.05
# Curves have parted once their gap is this share of its greatest.
PARTED = 0.25


class Parting(NamedTuple):
    """Two lineages' features, the first less the second."""

    difference: np.ndarray
    parting_time: np.ndarray
    p_value: np.ndarray
    end_difference: np.ndarray
    end_p_value: np.ndarray


class Drivers(NamedTuple):
    correlation: np.ndarray
    p_value: np.ndarray


def sisters(weights: np.ndarray) -> list[tuple[int, int]]:
    """Each lineage but the largest, beside the larger one that it shares most samples with: a pair a fork."""
    shared = weights.T @ weights
    own = np.bincount(weights.argmax(1)[(weights > 0).sum(1) == 1], minlength=weights.shape[1])
    by_size = np.argsort(-own, kind="stable")
    return [
        (int(by_size[shared[lineage, by_size[:turn]].argmax()]), int(lineage))
        for turn, lineage in enumerate(by_size[1:], 1)
    ]


class Fork:
    """The samples on the way to either of two ends, as the fit and as each fold places them."""

    def __init__(self, samples: Samples, folds: Sequence[Fold], pair: tuple[int, int]) -> None:
        self.samples, self.folds, self.pair, self.fitted = samples, folds, pair, as_fitted(samples)

    def parting(self) -> Parting:
        """How the features' curves differ, and the tests of their course and of their end."""
        (rows, side), n = self._chosen(self.fitted), len(self.fitted.columns)
        if not len(rows):
            return Parting(np.zeros(n), np.full(n, np.nan), np.ones(n), np.zeros(n), np.ones(n))
        time = self.fitted.time[rows]
        last, courses, ends = _last(time, side), [], []
        for lineage, own in zip(self.pair, (side > 0, side < 0), strict=True):
            curves = self.samples.curves[lineage].values
            # A lineage that ends early stays as it ended.
            courses.append(curves[:, bins_of(GRID.clip(max=np.quantile(time[own], 1 - STRAGGLERS)))])
            bins, counts = np.unique(bins_of(time[last & own]), return_counts=True)
            ends.append(curves[:, bins] @ counts / counts.sum())
        gaps = np.nan_to_num(courses[0] - courses[1])
        gaps[:, : bins_of(time).min()] = 0
        return Parting(
            *_widest(gaps),
            both_ways(self.samples, self.folds, self._course),
            np.nan_to_num(ends[0] - ends[1]),
            both_ways(self.samples, self.folds, self._end),
        )

    def drivers(self) -> Drivers:
        """How each feature goes with the first fate and not the second, among early samples of one age."""
        correlation = np.zeros(len(self.fitted.columns))
        if early := self._early_design(self.fitted):
            rows, bias, nuisance = early
            correlation = _partial_correlations(self.fitted.values[rows], bias, nuisance)
        return Drivers(correlation, both_ways(self.samples, self.folds, self._early))

    def _chosen(self, view: Fold) -> tuple[np.ndarray, np.ndarray]:
        """The rows of one lineage alone, and their side, 1 or -1; none if either has too few."""
        side = np.sign(view.weights[:, self.pair[0]]) - np.sign(view.weights[:, self.pair[1]])
        rows = self.samples.on_the_way(side)
        if min((side[rows] > 0).sum(), (side[rows] < 0).sum()) < MIN_OWN:
            rows = rows[:0]
        return rows, side[rows]

    def _p_values(
        self,
        view: Fold,
        values: Any,
        rows: np.ndarray,
        tested: np.ndarray,
        nuisance: np.ndarray,
        doubt: Any = 0,
    ) -> np.ndarray:
        score, variance = score_test(values, tested, nuisance, self.samples.precision[rows])
        exposure = self.samples.exposure(values, view.columns)
        return smooth_p_values(beyond_drift(Scores(score, variance + doubt), exposure))

    def _course(self, view: Fold) -> np.ndarray | float:
        rows, side = self._chosen(view)
        if not len(rows):
            return 1.0
        # Each lineage is stretched from the fork to its own end.
        values, time, owns = view.values[rows], view.time[rows], (side > 0, side < 0)
        start, progress = np.quantile(time, STRAGGLERS), np.zeros(len(side))
        for own in owns:
            length = max(np.quantile(time[own], 1 - STRAGGLERS) - start, 1e-9)
            progress[own] = ((time[own] - start) / length).clip(0, 1)
        n_waves = waves(progress[: min(map(np.sum, owns))], N_WAVES).shape[1]
        angles = np.pi * progress[:, None] * np.arange(n_waves + 1)
        tested = side[:, None] * np.cos(angles)
        nuisance = np.c_[view.nuisance[rows], hats(progress, min(2 * n_waves, N_KNOTS))]

        # Were one clock ahead, the lineages would differ by a slope that each of their curves has.
        design, estimator = least_squares(nuisance, weights := self.samples.precision[rows])
        terms = (tested - design @ (estimator @ tested)) * weights[:, None]
        apart = np.hstack([np.cos(angles) * own[:, None] for own in owns])
        curves = coefficients(centred(values), apart, np.linalg.pinv(apart)).reshape(2, n_waves + 1, -1)
        slopes = -np.pi * np.arange(n_waves + 1) * np.sin(angles)
        leads = CLOCK_ERROR / 2 * side[:, None] * np.cos(angles[:, :3])
        first, second = (np.einsum("nk,nm,nw->kmw", terms, leads, slopes) @ curve for curve in curves)
        errors = np.where(np.square(first).sum((0, 1)) <= np.square(second).sum((0, 1)), first, second)
        return self._p_values(view, values, rows, tested, nuisance, np.einsum("amf,bmf->abf", errors, errors))

    def _end(self, view: Fold) -> np.ndarray | float:
        rows, side = self._chosen(view)
        if not len(rows):
            return 1.0
        rows = rows[last := _last(view.time[rows], side)]
        return self._p_values(view, view.values[rows], rows, side[last, None], view.nuisance[rows])

    def _early(self, view: Fold) -> np.ndarray | float:
        if not (early := self._early_design(view)):
            return 1.0
        rows, bias, nuisance = early
        return self._p_values(view, view.values[rows], rows, bias[:, None], nuisance)

    def _early_design(self, view: Fold) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The early rows, their leaning, and what to allow for."""
        chosen, side = self._chosen(view)
        if not len(chosen):
            return None
        limit = np.mean([np.quantile(view.time[chosen[own]], EARLY) for own in (side > 0, side < 0)])
        first, second = view.weights[:, self.pair].T
        rows = self.samples.on_the_way((first + second) * (view.time <= limit))
        place = ranks(view.time[rows])
        knots = waves(place, N_KNOTS - 1).shape[1] + 1
        return rows, (first - second)[rows], np.c_[view.nuisance[rows], hats(place, knots)]


def _partial_correlations(values: Any, term: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    values, (design, estimator) = centred(values), least_squares(nuisance, np.ones(len(term)))
    term, fit = term - design @ (estimator @ term), coefficients(values, design, estimator)
    term = (term / max(np.linalg.norm(term), 1e-30)).astype(values.dtype)
    along, spread = np.zeros((2, values.shape[1]))
    for rows, left, _ in residuals(values, design, fit):
        along += term[rows] @ left
        spread += squares(left)
    return along / np.sqrt(np.where(spread > ROUNDING * squares(fit), spread, np.inf))


def _widest(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's greatest gap, and the time from which it has been opening."""
    points, widest = np.arange(len(GRID)), np.abs(gaps).argmax(1, keepdims=True)
    gap = np.take_along_axis(gaps, widest, 1)
    together = (gaps * np.sign(gap) < PARTED * np.abs(gap)) & (points < widest)
    return gap[:, 0], np.where(gap[:, 0] != 0, GRID[np.where(together, points + 1, 0).max(1)], np.nan)


def _last(time: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Which samples are at the end of either lineage."""
    last = np.zeros(len(side), bool)
    for rows in side > 0, side < 0:
        last[rows] = ranks(time[rows]) >= 1 - max(END, MIN_OWN / rows.sum())
    return last
