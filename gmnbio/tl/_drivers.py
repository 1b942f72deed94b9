"""Which features show a fate early."""

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.courses import courses_of
from gmnbio.tl._tables import forks, one_blas_thread, oriented, stacked, surest_first


@one_blas_thread()
def drivers(adata: AnnData, *, layer: str | None = None, key: str = "gmn") -> pd.DataFrame:
    """Rank features by how they go with the choice of fate, among samples before and just after each fork.

    Only samples of one age are compared, and their fates are also told from the other features alone. A
    feature that goes with a fate early may cause it, but this does not show that it does.

    Parameters
    ----------
    adata
        An ordered AnnData with two or more lineages, in memory or backed.
    layer
        The layer to describe, or ``"raw"``; by default the matrix that was ordered.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row for each ``feature`` and fork, the surest first, also as ``uns["gmn_drivers"]["table"]``:

    - ``branch``, ``against``: the lineage that the feature goes with, and the one across the fork
    - ``correlation``: with the leaning to ``branch``, given time, batches and covariates
    - ``p_value``, ``q_value``: the test, and its Benjamini-Hochberg adjustment

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> earliest = gb.tl.drivers(cells).groupby("branch").head(3)
    """
    courses, parts = courses_of(adata, key, layer), []
    for first, second, fork in forks(courses):
        correlation, p_value = fork.drivers()
        parts.append(
            oriented(first, second, correlation) | {"correlation": np.abs(correlation), "p_value": p_value}
        )
    table = surest_first(stacked(courses, parts), "correlation")
    adata.uns[f"{key}_drivers"] = {"table": table.copy()}
    return table
