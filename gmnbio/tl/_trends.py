"""Which features change along an order."""

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.courses import courses_of
from gmnbio.stats.curves import GRID, Curves
from gmnbio.stats.trends import trend_p_values
from gmnbio.tl._tables import one_blas_thread, stacked


@one_blas_thread()
def trends(adata: AnnData, *, layer: str | None = None, key: str = "gmn") -> pd.DataFrame:
    """Rank genes, columns or wavelengths by their change along each lineage.

    Samples count by their chance of ending in the lineage, and the fit's batches and covariates are allowed
    for. An order follows the noise of the features it was fitted on, so a feature must also follow the time
    that the other features give.

    Parameters
    ----------
    adata
        An ordered AnnData, in memory or backed.
    layer
        The layer to describe, or ``"raw"``; by default the matrix that was ordered, or ``X`` if that was an
        embedding.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row for each ``feature`` and ``branch``, the greatest ``change`` first:

    - ``change``: the share of the feature's variance on the lineage that its smooth curve holds
    - ``amplitude``: the curve's range, in normalised units
    - ``peak_time``: the pseudotime of the curve's maximum
    - ``p_value``, ``q_value``: the test, and its Benjamini-Hochberg adjustment

    ``uns["gmn_trends"]`` gets the ``table``, the ``curves`` of its rows and their ``grid``.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> table = gb.tl.trends(cells)
    >>> changing = table.query("q_value < 0.05")
    """
    courses = courses_of(adata, key, layer)
    samples, folds = courses.tested()
    table = stacked(courses, map(_columns, courses.lineages, samples.curves, trend_p_values(samples, folds)))
    ranking = np.argsort(-table["change"].to_numpy(), kind="stable")
    table = table.iloc[ranking].reset_index(drop=True)
    curves = np.vstack([own.values for own in samples.curves], dtype=np.float32)[ranking]
    adata.uns[f"{key}_trends"] = {"table": table.copy(), "grid": GRID.copy(), "curves": curves} | (
        {} if layer is None else {"layer": layer}
    )
    adata.uns.pop(f"{key}_modules", None)
    return table


def _columns(branch: str, found: Curves, p_value: np.ndarray) -> dict[str, object]:
    curves, change = found
    amplitude = np.nan_to_num(np.fmax.reduce(curves, 1) - np.fmin.reduce(curves, 1))
    return {
        "branch": branch,
        "change": change,
        "amplitude": np.where(change > 0, amplitude, 0),
        "peak_time": np.where(change > 0, GRID[np.nan_to_num(curves, nan=-np.inf).argmax(1)], np.nan),
        "p_value": p_value,
    }
