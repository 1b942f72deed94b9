"""Each sample's time and fate as the other features tell them.

An order follows the noise of the features it was fitted on, so testing them against it finds trends in pure
noise. The features are therefore split into folds. For each fold, a sample takes the time and the fates of
its nearest neighbours in the principal components of the other folds.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gmnbio.stats.bases import SAMPLES_A_WAVE
from gmnbio.stats.regression import as_dense, means, squares
from gmnbio.stats.samples import Samples

N_FOLDS = 4
MOST_COMPONENTS = 50
N_ITERATIONS = 3
# A component is structure at this many times the most that noise gave: that itself varies by chance.
ABOVE_NOISE = 1.15
# The references give the components, and the neighbours are among them.
MOST_REFERENCES, MOST_NEIGHBOURS = 5000, 10
MOST_TEAMS = 15


class Fold(NamedTuple):
    columns: np.ndarray
    """The features that had no say in the rest."""
    values: Any
    time: np.ndarray
    weights: np.ndarray
    """(samples, lineages): how far each sample lies on the way to each end."""
    nuisance: np.ndarray
    """(samples, any): what a test of these features must allow for."""


def as_fitted(samples: Samples) -> Fold:
    """All features, with the times and fates that they helped to give."""
    columns = np.arange(samples.values.shape[1])
    return Fold(columns, samples.values, samples.time, samples.weights(), samples.nuisance)


def both_ways(samples: Samples, folds: Iterable[Fold], test: Callable[[Fold], Any]) -> np.ndarray:
    """The greater of each feature's p-values in the fitted order and in its fold's."""
    p_values = np.ones(samples.values.shape[1])
    for fold in folds:
        p_values[fold.columns] = test(fold)
    return np.maximum(p_values, test(as_fitted(samples)))


def assign_folds(informative: np.ndarray, lots: np.ndarray, place: np.ndarray | None) -> np.ndarray:
    """Each column's fold, by its random number in `lots`; the `informative` ones are dealt out in turn.

    Neighbouring wavelengths and pixels share their noise, so columns that have a `place` stay together.
    """
    if place is not None:
        borders = np.quantile(place[informative], np.arange(1, N_FOLDS) / N_FOLDS)
        return np.searchsorted(borders, place)
    fold = (lots % N_FOLDS).astype(int)
    fold[informative] = np.arange(len(informative)) % N_FOLDS
    return fold


def held_out(samples: Samples, informative: np.ndarray, fold: np.ndarray, seed: int) -> list[Fold]:
    """Each fold that the other `informative` columns can speak for."""
    rng, folds = np.random.default_rng(seed), []
    # From the order of time, so that the order of the rows has no say. The first are the references.
    seated = rng.permutation(np.argsort(samples.time, kind="stable"))
    matrix, back = _standard(as_dense(samples.values[:, informative][seated])), np.argsort(seated)
    references = matrix[:MOST_REFERENCES]
    varies = references.any(0)
    few = varies.sum() <= min(MOST_COMPONENTS, len(matrix) // SAMPLES_A_WAVE)
    # Principal components are uncorrelated, yet bend with each other. In noise the order follows chance
    # correlations, so where there are no others, only what is not a straight line counts.
    only_bends = few and varies.any() and not _structure(references[:, varies], rng)[1]
    for own in np.unique(fold):
        others = varies & (fold[informative] != own)
        if not others.any() or len(matrix) < 3:
            continue
        found, count = _structure(references.compress(others, 1), rng)
        axes = np.zeros((len(others), found.shape[1]), np.float32)
        axes[others] = found
        points = matrix @ (axes if few and not count else axes[:, : max(count, 1)])
        nearest = seated[neighbours(points)][back]
        time = mean_time(samples.time[nearest], samples.cyclic)
        nuisance = np.c_[samples.nuisance, (matrix @ axes)[back]] if only_bends else samples.nuisance
        columns, weights = np.flatnonzero(fold == own), samples.weights(samples.fates[nearest].mean(1))
        folds.append(Fold(columns, samples.values[:, columns], time, weights, nuisance))
    return folds


def mean_time(times: np.ndarray, cyclic: bool) -> np.ndarray:
    """Of each row."""
    return np.angle(np.exp(2j * np.pi * times).mean(1)) / (2 * np.pi) % 1 if cyclic else times.mean(1)


def _standard(matrix: np.ndarray) -> np.ndarray:
    varies = np.fmax.reduce(matrix) > np.fmin.reduce(matrix)
    matrix -= means(matrix)
    matrix[np.isnan(matrix)] = 0
    matrix /= np.where(varies, np.sqrt(squares(matrix) / len(matrix)), np.inf)
    # A gene seen in a few cells would otherwise make a component of each.
    return matrix.clip(-5, 5, out=matrix).astype(np.float32, copy=False)


def _structure(matrix: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """The principal axes, and how many stand above noise. Spoils `matrix`.

    Among components of noise, the fitted order would pick those that happen to go with the held-out features.
    """
    (axes, energy), total = _axes(matrix, MOST_COMPONENTS, rng), squares(matrix).sum()
    # Random signs keep the noise of each row and column, and nothing that they share.
    signs = np.unpackbits(rng.integers(0, 256, matrix.size // 8 + 1, np.uint8), count=matrix.size)
    matrix *= 2 * signs.view(np.int8).reshape(matrix.shape) - 1
    edge = _axes(matrix, MOST_COMPONENTS // 5, rng)[1][0] / total
    room = min(matrix.shape)
    left = (total - energy.cumsum() + energy) * room / (room - np.arange(len(energy)))
    above = energy > ABOVE_NOISE * edge * left
    return axes, int(np.flatnonzero(above).max(initial=-1)) + 1


def _axes(matrix: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Principal axes by subspace iteration, and the squares along each."""
    axes = rng.standard_normal((matrix.shape[1], min(count, *matrix.shape)), np.float32)
    for _ in range(N_ITERATIONS):
        axes = np.linalg.qr(matrix.T @ (matrix @ axes))[0]
    scores = matrix @ axes
    energy, turn = np.linalg.eigh(scores.T @ scores)
    return axes @ turn[:, ::-1], energy[::-1]


def neighbours(points: np.ndarray) -> np.ndarray:
    """Each sample's nearest among half of the references, such that no two samples draw on each other.

    A pair that did would count its chance likeness twice in a test. So the samples, which come in a random
    order, form an odd number of teams in a ring, and each team draws on the half of the ring ahead of it.
    """
    n = len(points)
    n_teams, count = min(MOST_TEAMS, n - 1 + n % 2), int(np.clip(np.sqrt(n) / 3, 1, MOST_NEIGHBOURS))
    lengths, nearest = np.square(points[:MOST_REFERENCES]).sum(1) / 2, np.empty((n, count), int)
    for team in range(n_teams):
        ahead = np.flatnonzero((np.arange(len(lengths)) - team - 1) % n_teams < n_teams // 2)
        distance = lengths[ahead] - points[team::n_teams] @ points[ahead].T
        nearest[team::n_teams] = ahead[np.argpartition(distance, count - 1)[:, :count]]
    return nearest
