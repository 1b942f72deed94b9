"""Samples with their values, their place in an order, and what else is known to move them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gmnbio.stats.bases import estimator_of
from gmnbio.stats.curves import Curves, Smoother
from gmnbio.stats.depth import thinned
from gmnbio.stats.regression import BLOCK_VALUES, means

# A sample has left a lineage once its odds for it are below this share of its best.
LEFT = 0.5
# The usual bar for collinearity: a variance inflation of five.
CONFOUNDED = 0.8
# Samples to test in all lineages together, and at least in each.
MOST_TESTED, FEWEST_TESTED = 100_000, 4_000


def lineage_weights(fates: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How far each sample lies on the way to each end; the trunk counts fully towards all.

    A fate is set against its share of all samples, since a rare one is unlikely even at the start.
    """
    odds = fates / np.maximum(shares, 1e-12)
    weights = odds / np.maximum(odds.max(1, keepdims=True), 1e-12)
    return np.where(weights >= LEFT, weights, 0)


def members(unit: np.ndarray, count: int = 0) -> sparse.csr_matrix:
    """A row for each unit, of at least `count`, that marks its samples."""
    shape = (max(count, unit.max() + 1), len(unit))
    return sparse.csr_matrix((np.ones(len(unit)), (unit, np.arange(len(unit)))), shape)


def told_apart(terms: np.ndarray, basis: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The contrasts among `terms` that can be told from `basis`, and those that it nearly holds."""
    if not terms.size:
        return terms, terms
    contrasts = linalg.orth(terms - terms.mean(0), 1e-5)
    shared = basis.T @ contrasts
    explained, turn = np.linalg.eigh(shared.T @ estimator_of(basis) @ shared)
    contrasts = contrasts @ turn * np.sqrt(len(terms))
    return contrasts[:, explained <= CONFOUNDED], contrasts[:, explained > CONFOUNDED]


@dataclass
class Samples:
    values: Any
    """(samples, features), normalised: an array, or a sparse matrix by rows."""
    time: np.ndarray
    fates: np.ndarray
    """(samples, lineages): the chance of ending in each."""
    shares: np.ndarray
    """Each lineage's mean chance, over the whole set that these samples were drawn from."""
    covariates: np.ndarray
    """(samples, any): batches and whatever else is no part of time."""
    depths: np.ndarray | None = None
    """The size factors that counts were divided by."""
    counted: np.ndarray | None = None
    """Whether each feature is part of those counts."""
    cyclic: bool = False
    base: float = 0.0
    """The natural logarithm of the base in which counts were logged; zero if the values are no counts."""

    def at_like_depths(self, group: np.ndarray) -> "Samples":
        """As if no `group` had been sequenced deeper than another, so that depth can be told from them."""
        if not self.base or self.depths is None or self.counted is None:
            return self
        group = np.unique(group, return_inverse=True)[1]
        usual = np.array([np.median(self.depths[group == own]) for own in range(group.max() + 1)]).clip(1e-30)
        kept, step = (usual.min() / usual)[group], max(BLOCK_VALUES // len(self.counted), 1)
        parts = [
            thinned(self.values[rows], self.depths[rows], kept[rows], self.counted, self.base)
            for rows in (slice(start, start + step) for start in range(0, len(kept), step))
        ]
        values = sparse.vstack(parts, "csr") if sparse.issparse(self.values) else np.vstack(parts)
        return replace(self, values=values, depths=self.depths * kept)

    def weights(self, fates: np.ndarray | None = None) -> np.ndarray:
        return lineage_weights(self.fates if fates is None else fates, self.shares)

    def on_the_way(self, weights: np.ndarray) -> np.ndarray:
        """The rows that have `weights`, up to a lineage's share of the work.

        The trunk is tested anew with every lineage, so samples that many share are the first to go.
        """
        rows = np.flatnonzero(weights * self.precision)
        most = max(MOST_TESTED // self.fates.shape[1], FEWEST_TESTED)
        return rows if len(rows) <= most else np.sort(rows[np.argpartition(self._turns[rows], most)[:most]])

    @cached_property
    def _turns(self) -> np.ndarray:
        lots = np.random.default_rng(0).random(len(self.time))[
            np.argsort(np.argsort(self.time, kind="stable"))
        ]
        return lots * self.weights().sum(1)

    def smoother(self, rows: np.ndarray, weights: np.ndarray) -> Smoother:
        return Smoother(self.time[rows], weights, self.covariates[rows], self.cyclic)

    @cached_property
    def curves(self) -> list[Curves]:
        """Each lineage's."""
        found = []
        for weights in self.weights().T:
            rows = self.on_the_way(weights)
            rows = rows[np.argsort(self.time[rows], kind="stable")]
            found.append(self.smoother(rows, weights[rows])(self.values[rows]))
        return found

    @cached_property
    def depth_terms(self) -> np.ndarray:
        """Normalising leaves a trace of depth, which an order can follow and every gene then shares."""
        if self.depths is None:
            return self.covariates[:, :0]
        depth = np.log(np.maximum(self.depths, 1e-30), dtype=float)
        return (depth - depth.mean()).round(3)[:, None] ** np.arange(1, 4)

    @cached_property
    def precision(self) -> np.ndarray:
        """What each sample is worth in a test: a shallow cell little, and a deep one up to two."""
        if self.depths is None:
            return np.ones(len(self.time))
        return 2 * self.depths / np.maximum(self.depths + np.median(self.depths), 1e-30)

    @cached_property
    def nuisance(self) -> np.ndarray:
        return np.c_[self.covariates, self.depth_terms]

    def exposure(self, values: Any, columns: np.ndarray) -> np.ndarray:
        """How far the mean of `values`, which are of `columns`, moves when other genes take more counts."""
        if self.depths is None or self.counted is None:
            return np.zeros((0, len(columns)))
        return -np.expm1(-means(values) * (self.base or 1) * self.counted[columns])[None]
