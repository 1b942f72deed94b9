"""The stored transform from a user's values to features, which new samples can go through too."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gmnbio.pp._rows import Block, dense, stored_values


@dataclass
class Normalisation:
    """What is done to each row on its own, before any column is chosen."""

    total: float = 0.0
    """When positive, rows are scaled to this sum and logged."""
    detection_limit: float = 0.0
    """When positive, values are cycle thresholds and become cycles before this limit."""

    def __call__(self, block: Block, columns: np.ndarray | slice = slice(None)) -> Block:
        chosen = block[:, columns]
        if self.detection_limit:
            return np.maximum(np.float32(self.detection_limit) - dense(chosen), 0)
        if not self.total:
            return chosen
        factor = (self.total / np.maximum(row_totals(block), 1e-30)).astype(np.float32)
        if isinstance(chosen, sparse.csr_matrix):
            data = np.log1p(np.maximum(chosen.data, 0) * np.repeat(factor, np.diff(chosen.indptr)))
            return sparse.csr_matrix((data, chosen.indices, chosen.indptr), chosen.shape)
        return np.log1p(np.maximum(chosen, 0) * factor[:, None])


@dataclass
class Projection:
    """Chosen columns, centred, scaled and turned to their principal axes."""

    columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    period: np.ndarray
    """For each chosen column, the period at which it wraps, or zero."""
    axes: np.ndarray
    variance: np.ndarray
    noise: float
    """The variance of a column that the axes leave unexplained."""

    def __call__(self, chosen: Block) -> np.ndarray:
        """Features of each row; NaN for a row with no value at all."""
        if self.period.any():
            chosen = unwrap(dense(chosen), self.mean, self.period)
        # Double precision, so that a row's features do not depend on the rows it is computed with.
        weights = self.axes / self.scale[:, None].astype(np.float64)
        features = chosen @ weights - self.mean @ weights
        incomplete = np.flatnonzero(np.isnan(features[:, 0]))
        if len(incomplete):
            features[incomplete] = (
                self._fill((dense(chosen[incomplete]) - self.mean) / self.scale) @ self.axes
            )
        return features.astype(np.float32)

    def _fill(self, rows: np.ndarray) -> np.ndarray:
        """Replace missing values by what the row's other values predict, under probabilistic PCA."""
        missing = np.isnan(rows)
        _, first, group = np.unique(np.packbits(missing, 1), axis=0, return_index=True, return_inverse=True)
        members = np.split(np.argsort(group.ravel()), np.cumsum(np.bincount(group.ravel()))[:-1])
        axes = self.axes.astype(np.float64)
        precision = axes.T @ axes + np.diag(self.noise / self.variance)
        for absent, alike in zip(missing[first], members, strict=True):
            if not absent.all():
                evidence = np.nan_to_num(rows[alike]) @ axes
                scores = np.linalg.solve(precision - axes[absent].T @ axes[absent], evidence.T).T
                rows[np.ix_(alike, absent)] = scores @ axes[absent].T
        return rows


def unwrap(values: np.ndarray, centre: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Move each angle by whole turns to within half a turn of `centre`."""
    return values - period * np.round((values - centre) / np.where(period > 0, period, np.inf))


def row_totals(block: Block) -> np.ndarray:
    totals = block @ np.ones(block.shape[1], np.float32)
    if (incomplete := np.isnan(totals)).any():
        totals[incomplete] = np.nansum(dense(block[incomplete]), 1)
    return totals


def count_missing(block: Block) -> int:
    return int(np.isnan(stored_values(block)).sum())
