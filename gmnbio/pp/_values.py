"""Telling from the numbers themselves what kind of values a matrix holds."""

import numpy as np

DESCRIPTIONS = {
    "counts": "counts: scaled to a common total and logged",
    "tpm": "linear abundances such as TPM: scaled to a common total and logged",
    "log": "already transformed: left as they are",
    "scaled": "already scaled: left as they are",
    "qpcr": "qPCR cycle thresholds: failed reactions set to the detection limit",
    "embedding": "an embedding: left as it is",
    "catalog": "catalog columns: each standardised",
    "spectra": "spectra: kept on their common scale",
    "pixels": "pixels: kept on their common scale",
}
# With fewer columns a row's total means nothing, and the columns are more likely unlike quantities.
PANEL_COLUMNS = 8
# More columns than a catalog's usual choice of features.
WIDE_COLUMNS = 40
# No logarithm of an abundance, and no PCR run, goes higher.
LOG_CEILING = 50


def judge_values(sample: np.ndarray, source: str) -> str:
    """The kind of values in `sample`; `source` is what the file's format told, if anything."""
    if source == "images":
        return "pixels"
    n_columns = sample.shape[1]
    known = sample[~np.isnan(sample)]
    whole = known.min(initial=0) >= 0 and np.array_equal(known, known.round())
    # Genes sorted by their peak look smooth too, but counts are often one or two.
    if source == "spectra" or (
        _is_smooth(sample) and not (whole and np.mean((known == 1) | (known == 2)) > 0.05 and known.max() > 1)
    ):
        return "spectra"
    mean, spread = np.nanmean(sample, 0), np.nanstd(sample, 0)
    mean, spread = mean[spread > 0], spread[spread > 0]
    if n_columns < PANEL_COLUMNS or not len(spread):
        return "catalog"
    if np.median(np.abs(mean) / spread) < 0.01:
        return "scaled" if abs(np.median(spread) - 1) < 0.1 else "embedding"
    # Measured abundances fall to zero now and then, or else come in great numbers.
    abundances = n_columns >= WIDE_COLUMNS or np.mean(sample.min(0) == 0) > 0.5
    if whole and abundances:
        return "counts"
    if known.min() > 0 and _has_detection_limit(known):
        return "qpcr"
    if known.min() >= 0 and abundances:
        totals = np.nansum(sample, 1)
        common_total = np.std(totals[totals > 0]) < 1e-3 * np.mean(totals)
        return "tpm" if known.max() > LOG_CEILING or common_total else "log"
    comparable = np.abs(known).max() <= LOG_CEILING and (n_columns >= WIDE_COLUMNS or source == "cells")
    return "log" if comparable else "catalog"


def _is_smooth(sample: np.ndarray) -> bool:
    """Whether each column is far more like the next than like a distant one, as along a spectrum."""
    if sample.shape[1] < WIDE_COLUMNS:
        return False
    centred = np.nan_to_num(sample - np.nanmean(sample, 0))
    centred -= centred.mean(1, keepdims=True)
    return bool(np.square(np.diff(centred)).sum() < 0.5 * np.square(centred).sum())


def _has_detection_limit(known: np.ndarray) -> bool:
    """Whether values look like cycle thresholds, where every failed reaction has the same top value."""
    detected = known[known < known.max()]
    return bool(
        0 < len(detected) < 0.99 * len(known) and detected.max() <= LOG_CEILING and np.median(detected) > 10
    )
