"""Counts that were divided by a size factor and logged. Shallow ones come out lower, by their many zeros."""

from typing import Any

import numpy as np
from scipy import sparse

from gmnbio.stats.regression import as_dense

# Natural logarithms of the usual bases: scanpy's and Seurat's, and Bioconductor's.
BASES = (1.0, float(np.log(2)), float(np.log(10)))
# Counts below this show whether they are whole, if they are this share of all that are not zero.
SMALL, ENOUGH = 10, 0.02


def size_factors(values: Any, base: float) -> np.ndarray:
    """What each row was divided by, given that its least value above zero is a count of one."""
    inverse = sparse.csr_matrix(values, dtype=float, copy=True)
    inverse.data = 1 / np.where(inverse.data > 0, inverse.data, np.inf)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.expm1(base / inverse.max(1).toarray().ravel())


def base_of(values: Any) -> float:
    """The one of `BASES` that takes `values` back to whole counts, or zero."""
    stored = sparse.coo_matrix(values)
    for base in BASES:
        with np.errstate(over="ignore", invalid="ignore"):
            counts = np.expm1(base * stored.data) * size_factors(values, base)[stored.row]
        small = counts[(counts > 1.01) & (counts < SMALL)]
        whole = len(small) > ENOUGH * len(counts) and np.mean(np.abs(small - small.round()) < 0.05) > 0.8
        # Rounded abundances are whole multiples too, but their least is not their commonest.
        if whole and np.sum(counts.round() == 1) > np.sum(counts.round() == 2):
            return base
    return 0.0


def thinned(values: Any, sizes: np.ndarray, kept: np.ndarray, counted: np.ndarray, base: float) -> Any:
    """What the `counted` columns would be on average, had each row only the share `kept` of its counts.

    Drawing those counts would do the same, with more noise. Given that any is left, the logarithm is
    expanded about their mean, which is right to 0.02.
    """
    found = sparse.csr_matrix(values, copy=True)
    row = np.repeat(np.arange(len(sizes)), np.diff(found.indptr))
    changed = (found.data > 0) & (kept < 1)[row] & (sizes > 0)[row] & counted[found.indices]
    size, share = sizes[row[changed]], kept[row[changed]]
    counts = np.expm1(base * found.data[changed]) * size
    seen = -np.expm1(counts * np.log1p(-share))
    mean = counts * share / seen
    variance = mean * (1 - share + counts * share - mean)
    size *= share
    found.data[changed] = seen * (np.log1p(mean / size) - variance / (size + mean) ** 2 / 2) / base
    return found if sparse.issparse(values) else found.toarray()


def dropout_exposure(values: Any, residuals: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """(spans, 2, features): two ways in which less depth may lower a feature, by how often it goes unseen."""
    values, shares = as_dense(values), (spans / spans.sum(1, keepdims=True).clip(1)).astype(np.float32)
    unseen = values == np.fmin.reduce(values)
    unseen = shares @ (unseen & (unseen.sum(0) > 1))
    loss = np.sqrt((unseen * (1 - unseen)).clip(0) * (shares @ residuals**2))
    return np.stack([loss, loss * unseen], 1)
