"""Choosing the transform from a sample of rows."""

import numpy as np

from gmnbio.errors import InputError
from gmnbio.pp._rows import Block, dense, stored_values
from gmnbio.pp._transform import Normalisation, Projection, row_totals, unwrap
from gmnbio.pp._values import LOG_CEILING

N_GENES = 2000
N_COMPONENTS = 30
GENE_VALUES = ("counts", "tpm", "log")


def fit_normalisation(sample: Block, values: str) -> Normalisation:
    stored = stored_values(sample)
    if values in ("counts", "tpm"):
        if np.nanmin(stored, initial=0) < 0:
            raise InputError(
                f"The data hold negative values, so they are not {values}; set `values` to another kind."
            )
        totals = row_totals(sample)
        return Normalisation(total=float(np.median(totals[totals > 0])) if totals.any() else 1.0)
    if values == "qpcr" and np.nanmin(stored) > 0:
        return Normalisation(detection_limit=float(stored[stored <= LOG_CEILING].max(initial=1)))
    return Normalisation()


def fit_projection(normalised: Block, values: str, period: np.ndarray) -> Projection:
    from sklearn.utils.extmath import randomized_svd

    columns = np.arange(normalised.shape[1])
    if values in GENE_VALUES and len(columns) > N_GENES:
        columns = _variable_genes(normalised)
    chosen, period = dense(normalised[:, columns]), period[columns]
    varies = np.fmax.reduce(chosen, 0) > np.fmin.reduce(chosen, 0)
    if not varies.any():
        raise InputError("Every sample has the same values, so there is nothing to order.")
    columns, chosen, period = columns[varies], np.ascontiguousarray(chosen[:, varies]), period[varies]
    if period.any():
        turn = np.nanmean(np.exp(2j * np.pi * chosen / np.where(period > 0, period, np.inf)), 0)
        chosen = unwrap(chosen, np.angle(turn) / (2 * np.pi) * period, period)
    mean = np.nanmean(chosen, 0, dtype=np.float64)
    centred = np.nan_to_num(chosen - mean.astype(np.float32), copy=False)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / (~np.isnan(chosen)).sum(0))
    scale = spread if values == "catalog" else np.full_like(spread, np.sqrt(np.mean(spread**2)))
    centred = (centred / scale.astype(np.float32)).astype(np.float32, copy=False)
    n_axes = min(N_COMPONENTS, len(centred) - 1, len(columns))
    _, singular, axes = randomized_svd(centred, n_axes, n_iter=5, random_state=0)
    variance = np.maximum(singular.astype(np.float64) ** 2 / len(centred), 1e-9)
    noise = max(1 - variance.sum() / len(columns), 1e-3)
    return Projection(columns, mean, scale, period, axes.T.astype(np.float32), variance, float(noise))


def _variable_genes(normalised: Block) -> np.ndarray:
    values = np.nan_to_num(dense(normalised))
    return np.sort(np.argsort(-values.var(0), kind="stable")[:N_GENES])
