"""Least squares for every column of a matrix of samples by features: dense or sparse, NaN where missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

# Values held dense at once: a few passes over them stay in the processor's cache.
BLOCK_VALUES = 1_000_000
# Missing values are refilled from the fit this often; each round leaves their share of the error.
N_FILLS = 12
# Of a column that a design holds whole, rounding leaves less than this share of the squares.
ROUNDING = 1e-9


def as_dense(values: Any) -> np.ndarray:
    """A copy that the caller may change."""
    return values.toarray() if sparse.issparse(values) else np.array(values, order="C")


def means(values: Any) -> np.ndarray:
    """Of each column's known values."""
    ones = np.ones((values.shape[0], 1))
    return coefficients(values, ones, ones.T / max(len(ones), 1))[0]


def centred(values: Any) -> Any:
    """Columns far from zero would lose their last digits in a fit. Sparse ones are near it."""
    return values if sparse.issparse(values) else values - means(values)


def squares(block: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", block, block)


def least_squares(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal design that spans `columns` and a constant, and the estimator of its coefficients."""
    root = np.sqrt(weights)[:, None]
    basis = linalg.orth(np.c_[root, columns * root], 1e-7)
    return basis / root, (basis * root).T


def coefficients(values: Any, design: np.ndarray, estimator: np.ndarray) -> np.ndarray:
    """``estimator @ values``, with each missing value where `design` expects it."""
    estimator = estimator.astype(values.dtype)
    found = estimator @ values
    incomplete, step = np.flatnonzero(np.isnan(found).any(0)), max(BLOCK_VALUES // design.shape[0], 1)
    for start in range(0, len(incomplete), step):
        block = as_dense(values[:, (columns := incomplete[start : start + step])])
        missing = np.isnan(block)
        np.copyto(block, np.nansum(block, 0) / (~missing).sum(0).clip(1), where=missing)
        for _ in range(N_FILLS):
            np.copyto(block, design @ (estimator @ block), where=missing)
        found[:, columns] = estimator @ block
    return found


def residuals(
    values: Any, design: np.ndarray, fit: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Successive rows of ``values - design @ fit``, with zeros where values are missing, and those places."""
    design, fit = design.astype(values.dtype), np.ascontiguousarray(fit, values.dtype)
    incomplete = np.isnan((values.data if sparse.issparse(values) else values).max(initial=0))
    step = max(BLOCK_VALUES // values.shape[1], 128)
    for start in range(0, len(design), step):
        rows = np.arange(start, min(start + step, len(design)))
        left = as_dense(values[rows])
        left -= design[rows] @ fit
        missing = np.isnan(left) if incomplete else None
        if missing is not None:
            left[missing] = 0
        yield rows, left, missing
