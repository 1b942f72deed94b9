"""AnnData to features."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.pp._fit import fit_normalisation, fit_projection
from gmnbio.pp._rows import Block, as_block, blocks, dense, sample_rows
from gmnbio.pp._source import Source, source_of
from gmnbio.pp._transform import Normalisation, Projection, count_missing, row_totals
from gmnbio.pp._values import DESCRIPTIONS, judge_values

logger = logging.getLogger("gmnbio")

MIN_SAMPLES = 5
# Rows that the transform is fitted on: enough for tens of principal axes.
SAMPLE_ROWS = 5000
# Values in that sample, which bounds its memory when rows are as long as images.
SAMPLE_VALUES = 150_000_000
JUDGED_ROWS = 300


def prepare(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    values: str = "auto",
    batch_key: str | None = None,
    seed: int = 0,
    key_added: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    """Turn the user's values into the features that are ordered, leaving the values as they are.

    Parameters
    ----------
    adata
        One row a sample. A backed matrix is streamed.
    layer
        The layer to use in place of ``X``.
    use_rep
        A key of ``obsm``, or ``"raw"``, to use in place of ``X``.
    values
        What the numbers are: counts, tpm, log, scaled, qpcr, embedding, catalog, spectra or pixels.
        ``"auto"`` judges from the numbers.
    batch_key
        A column of ``obs`` whose groups differ by a technical shift.
    key_added
        The name in the keys written.
    copy
        Return a modified copy instead of changing `adata`.

    Returns
    -------
    Writes ``obsm["X_gmn"]`` and ``uns["gmn"]["transform"]``.
    """
    if values != "auto" and values not in DESCRIPTIONS:
        raise InputError(f"Unknown kind of values {values!r}; choose auto, {', '.join(DESCRIPTIONS)}.")
    if adata.n_obs < MIN_SAMPLES:
        raise InputError(f"There are only {adata.n_obs} samples; an order needs at least {MIN_SAMPLES}.")
    adata = adata.to_memory(copy=True) if copy else adata
    source = source_of(adata, layer, use_rep)
    n_rows = min(SAMPLE_ROWS, max(SAMPLE_VALUES // source.matrix.shape[1], 500))
    sample = source.select(sample_rows(source.matrix, n_rows, ~excluded(adata))[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy warns of each column that is wholly missing
        if values == "auto":
            values = source.values or judge_values(dense(sample[:JUDGED_ROWS]), source.kind)
        normalise = fit_normalisation(sample, values)
        projection = fit_projection(normalise(sample), values, source.period)
    transform = {
        "values": values,
        "feature_names": source.names.to_numpy(object),
        "normalisation": asdict(normalise),
        "projection": asdict(projection),
        **{name: value for name, value in {"layer": layer, "use_rep": use_rep}.items() if value},
    }
    features, notes = _project(source, transform)
    transform["notes"] = [
        f"The values were taken as {DESCRIPTIONS[values]}.",
        f"{len(projection.columns):,} of {len(source.names):,} columns gave {features.shape[1]} components.",
        *notes,
    ]
    for note in transform["notes"]:
        logger.info(note)
    adata.obsm[f"X_{key_added}"] = features
    adata.uns[key_added] = {"transform": transform}
    return adata if copy else None


def project(adata: AnnData, transform: Mapping[str, Any]) -> tuple[np.ndarray, list[str]]:
    """New samples' features under a stored transform, and notes on what was missing."""
    source = source_of(adata, transform.get("layer"), transform.get("use_rep"))
    return _project(source, transform)


def normalised(adata: AnnData, rows: Any, *, key: str = "gmn") -> Block:
    """All columns of the given rows, after the stored normalisation."""
    transform = adata.uns[key]["transform"]
    source = source_of(adata, transform.get("layer"), transform.get("use_rep"))
    return Normalisation(**transform["normalisation"])(as_block(source.matrix[rows]))


def excluded(adata: AnnData) -> np.ndarray:
    """Which rows failed the user's cuts."""
    return adata.obs.get("gmn_excluded", pd.Series(False, adata.obs_names)).to_numpy(bool)


def _project(source: Source, transform: Mapping[str, Any]) -> tuple[np.ndarray, list[str]]:
    normalise, projection = Normalisation(**transform["normalisation"]), Projection(**transform["projection"])
    features = np.empty((source.matrix.shape[0], len(projection.variance)), np.float32)
    n_missing = 0
    for rows, block in blocks(source.matrix, "Preparing"):
        block = source.select(block)
        chosen = normalise(block, projection.columns)
        n_missing += count_missing(chosen)
        features[rows] = projection(chosen)
        if normalise.total:
            features[rows][row_totals(block) <= 0] = np.nan
    return features, [f"{n_missing:,} missing values were predicted from the rest of their rows."] * bool(
        n_missing
    )
