"""Features of a like course, and sets of features for enrichment tools."""

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.stats import FALSE_DISCOVERY_RATE
from gmnbio.stats import modules as engine
from gmnbio.tl._tables import one_blas_thread
from gmnbio.tl._trends import trends


@one_blas_thread()
def modules(adata: AnnData, *, n_modules: int | None = None, key: str = "gmn") -> pd.DataFrame:
    """Group the features that have a trend by the shape of their curves over all lineages.

    Parameters
    ----------
    adata
        An ordered AnnData. Its stored trends are used; without any, `trends` runs first.
    n_modules
        How many modules to form; by default as few as keep a correlation of about 0.9 between a module's
        curve and its members'.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row for each ``feature`` with a q-value of at most 0.05 on some lineage:

    - ``module``: ``"1"``, ``"2"`` and so on, in the order of their peaks
    - ``correlation``: of the feature's curves with the module's
    - ``branch``, ``peak_time``: where the module peaks
    - ``q_value``: the least among the feature's trends

    ``uns["gmn_modules"]`` gets the ``table``, and the mean standardised ``curves`` of each module on each of
    the ``branches``, over the ``grid``.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> members = gb.tl.modules(cells).groupby("module")["feature"].agg(list)
    """
    if n_modules is not None and (not isinstance(n_modules, int | np.integer) or n_modules < 1):
        raise InputError(f"`n_modules` must be a whole number above zero, not {n_modules!r}.")
    stored = _trends(adata, key)
    table, grid = stored["table"], stored["grid"]
    branch = pd.Categorical(table["branch"], Ordered(adata, key).fates.columns)
    branch = branch.remove_unused_categories()
    # Two columns may share a name.
    copy = table.groupby(["feature", "branch"], observed=True).cumcount()
    feature = table.groupby([table["feature"], copy], sort=False, observed=True).ngroup().to_numpy()
    least = table["q_value"].groupby(feature).min().to_numpy()
    row_of = np.zeros((len(least), len(branch.categories)), int)
    row_of[feature, branch.codes] = np.arange(len(table))
    row_of, least = row_of[least <= FALSE_DISCOVERY_RATE], least[least <= FALSE_DISCOVERY_RATE]

    found = engine.modules(stored["curves"][row_of], n_modules)
    names = branch.categories.to_numpy(object)
    columns = {
        "module": (found.module + 1).astype(str).astype(object),
        "correlation": found.correlation,
        "branch": names[found.peak_lineage[found.module]],
        "peak_time": grid[found.peak_point[found.module]],
        "q_value": least,
    }
    grouped = table.iloc[row_of[:, 0]].filter(["feature", "symbol"]).assign(**columns)
    grouped = grouped.iloc[np.lexsort((-found.correlation, found.module))].reset_index(drop=True)
    adata.uns[f"{key}_modules"] = {
        "table": grouped.copy(),
        "grid": grid,
        "branches": names,
        "curves": found.shapes,
    }
    return grouped


def gene_sets(adata: AnnData, *, key: str = "gmn") -> pd.DataFrame:
    """List the features that the stored analyses call, as enrichment tools take sets of genes.

    Parameters
    ----------
    adata
        An ordered AnnData. Without stored modules, `modules` runs first.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row for each set (``source``) and member (``target``, a symbol if there is one). The sets are each
    module, the features that `compare` and `drivers` called at a q-value of 0.05 for each lineage or group,
    and ``background``: every feature that varies, which is the universe to test against.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> sets = gb.tl.gene_sets(cells).groupby("source")["target"].agg(list).to_dict()
    """
    if f"{key}_modules" not in adata.uns:
        modules(adata, key=key)
    tested = _trends(adata, key)["table"]
    sets = [_members(adata.uns[f"{key}_modules"]["table"], "module {module}")]
    for name, part, title in (
        ("compare_lineages", "pairs", "higher in {branch} than {against}"),
        ("drivers", "table", "early in {branch} against {against}"),
        ("compare", "table", "highest in {group}"),
    ):
        if stored := adata.uns.get(f"{key}_{name}"):
            sets.append(_members(stored[part][stored[part]["q_value"] <= FALSE_DISCOVERY_RATE], title))
    varying = tested[tested["change"] > 0].drop_duplicates("feature")
    return pd.concat([*sets, _members(varying, "background")]).drop_duplicates().reset_index(drop=True)


def _trends(adata: AnnData, key: str) -> dict:
    """The stored trends, found afresh unless they hold every curve."""
    stored = adata.uns.get(f"{key}_trends")
    if not stored or len(stored["curves"]) < len(stored["table"]):
        trends(adata, key=key)
    return adata.uns[f"{key}_trends"]


def _members(table: pd.DataFrame, title: str) -> pd.DataFrame:
    sources = [title.format_map(row) for row in table.to_dict("records")]
    members = pd.DataFrame(
        {"source": sources, "target": table.get("symbol", table["feature"]).to_numpy()}, dtype=object
    )
    return members.iloc[np.argsort(pd.factorize(members["source"])[0], kind="stable")]
