"""The ends of the structure, as candidates for a root."""

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.lookup import feature_labels
from gmnbio.ordered import Ordered, subsample
from gmnbio.pp.levels import Levels, levels_of

# An end is described by this share of its lineage's samples, within these bounds.
SHARE, FEWEST, MOST = 0.1, 3, 50
# Samples that stand for the rest, within so many values.
N_OTHERS, MAX_VALUES = 1000, 20_000_000
# An annotation marks an end if most of its samples have it, and this many times the share of the others.
ENRICHMENT = 2


def ends(adata: AnnData, *, n_markers: int = 5, layer: str | None = None, key: str = "gmn") -> pd.DataFrame:
    """List the ends of the structure, any of which could be the root, with what marks each.

    Parameters
    ----------
    adata
        Ordered with or without a root. If it holds no order, a copy is ordered with the defaults.
    n_markers
        How many features to name as high at each end, and how many as low.
    layer
        The layer to take markers from; by default the matrix that was ordered.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row an end, earliest first and indexed by ``sample``. Nothing is stored.

    - ``sample``: a typical sample of the end, to give `gmnbio.tl.reroot` or ``root``
    - ``lineage``, ``support``: the lineage that ends there, or ``"start"``, and its support
    - ``pseudotime``: the sample's place in the present order
    - ``high``, ``low``: the features that most set the end apart from the other samples
    - ``annotations``: the values of ``obs`` that do, as ``COLUMN=VALUE``

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> table = gb.tl.ends(cells)
    >>> gb.tl.reroot(cells, table["sample"].iloc[-1])
    """
    if n_markers < 0:
        raise InputError(f"n_markers is {n_markers}; it must be at least 0.")
    if "model" not in adata.uns.get(key, {}):
        from gmnbio.tl._pseudotime import pseudotime  # Only a fit needs torch.

        adata = pseudotime(adata, layer=layer, train_steps=0, key_added=key, copy=True)
    result = Ordered(adata, key)
    if result.cyclic:
        raise InputError("The order is a cycle, which has no ends; any sample can be its root.")
    levels = levels_of(result, layer)
    names = levels.source.names
    if names.isin(adata.var_names).all() and adata.var_names.is_unique:
        names = feature_labels(adata.var)[adata.var_names.get_indexer(names)]
    others = subsample(result.kept, min(N_OTHERS, max(MAX_VALUES // len(names), MOST)))
    rest, table = pd.DataFrame(_levels(levels, others)), []
    usual, variance = rest.mean(), rest.var()
    for name, support, rows in _tips(result):
        features = np.asarray(adata.obsm[f"X_{key}"])[rows]
        typical = rows[np.linalg.norm(features - np.median(features, 0), axis=1).argmin()]
        own = pd.DataFrame(_levels(levels, rows))
        # The floor keeps a feature that is hardly ever seen from standing out by one sample.
        floor = 0 if result.kind == "catalog" else variance.mean() / 10
        apart = ((own.mean() - usual) / np.sqrt(variance + own.var(ddof=0) + floor)).dropna()
        table.append(
            {
                "sample": adata.obs_names[typical],
                "lineage": name,
                "support": support,
                "pseudotime": result.time[typical],
                "high": ", ".join(map(str, names[apart[apart > 0].nlargest(n_markers).index])),
                "low": ", ".join(map(str, names[apart[apart < 0].nsmallest(n_markers).index])),
                "annotations": ", ".join(_annotations(result, rows, others)),
            }
        )
    found = pd.DataFrame(table).sort_values("pseudotime", kind="stable")
    return found.set_index(found["sample"].to_numpy())


def _levels(levels: Levels, rows: np.ndarray) -> np.ndarray:
    return levels.read(np.sort(rows), np.arange(levels.source.matrix.shape[1])[levels.source.columns])


def _tips(result: Ordered) -> list[tuple[str, float, np.ndarray]]:
    """The name, the support and the outermost samples of each end."""
    table, kept = result.info.get("lineages"), np.isin(np.arange(result.adata.n_obs), result.kept)
    members = {name: inside & kept for name, inside in result.lineages().items()}
    outward = -result.time if result.ends_first else result.time

    def outermost(inside: np.ndarray, outward: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(inside)
        return rows[
            np.argsort(-outward[rows], kind="stable")[: np.clip(int(SHARE * len(rows)), FEWEST, MOST)]
        ]

    tips = [("start", 1.0, outermost(np.any(list(members.values()), 0), -outward))]
    for name, inside in members.items():
        own = inside & (result["branch"] == name).to_numpy()
        support = np.nan if table is None else table.loc[name, "support"]
        tips.append((name, support, outermost(own if own.any() else inside, outward)))
    return [tip for tip in tips if len(tip[2])]


def _annotations(result: Ordered, rows: np.ndarray, others: np.ndarray) -> list[str]:
    found = []
    for name, values in result.adata.obs.items():
        if str(name).startswith((f"{result.key}_", "gmn_")):
            continue
        shares = values.iloc[rows].value_counts() / len(rows)
        if len(shares) and shares.iloc[0] > max(
            0.5, ENRICHMENT * (values.iloc[others] == shares.index[0]).mean()
        ):
            found.append(f"{name}={shares.index[0]}")
    return found
