"""Lineages in an AnnData: the end states that a user names, the table of those found, and the fates."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import entr

from gmnbio.chain import GMN, Placement
from gmnbio.errors import InputError
from gmnbio.pp.source import column
from gmnbio.tl._roots import Root, among, root_rows

Terminal = str | int | Collection[Root]

TRUNK = "trunk"
# A lineage is named after the annotation of this share of its samples, the latest.
LATE = 1 / 3


def terminal_rows(
    adata: AnnData, terminal: Terminal | None, origin: Mapping[str, Any], rows: np.ndarray
) -> list[np.ndarray]:
    """Each end state's positions among the `rows` (a mask) that are fitted on."""
    if terminal is None:
        return []
    states = [terminal] if isinstance(terminal, str) or not isinstance(terminal, Collection) else terminal
    found = []
    for state in chain.from_iterable(_apart(state, adata.obs_names) for state in states):
        named = root_rows(adata, state, origin, "terminal state")
        found.append(np.asarray(among(named, rows, f"terminal state {state!r}")))
    if len({tuple(state) for state in found}) < len(found):
        raise InputError("Two of the terminal states name the same samples; give each once.")
    return found


def _apart(state: Root, ids: pd.Index) -> list[Root]:
    """Ids that are joined by commas are each an end."""
    parts: list[Root] = [part.strip() for part in str(state).split(",")]
    return parts if isinstance(state, str) and state not in ids and all(p in ids for p in parts) else [state]


def lineage_table(adata: AnnData, model: GMN, rows: np.ndarray, lineage_key: str | None) -> pd.DataFrame:
    """A row for each lineage of a model freshly fitted on `rows`."""
    found, tree = model.placement_, model.landmarks_.tree
    fates, count = np.nan_to_num(found.branch_probabilities), found.branch_probabilities.shape[1]
    # Latest first. A lineage that was asked for may claim no sample, and then has its likeliest.
    members = [np.flatnonzero(own >= own.max() * 0.99) for own in fates.T]
    members = [inside[np.argsort(-found.pseudotime[inside], kind="stable")] for inside in members]
    names = [str(number + 1) for number in range(count)]
    if lineage_key is not None:
        names = _named(column(adata.obs, lineage_key)[rows], members, names)
    other, fork, support = np.full(count, -1), np.zeros(count), np.ones(count)
    if tree is not None:
        other, nodes = tree.forks()
        fork, support = np.where(other >= 0, model.landmarks_.node_times()[nodes], 0), tree.support
        beyond = fates.copy()
        for child in np.flatnonzero(other >= 0)[::-1]:
            # Where the consensus sets the time, a fork may seem later than the samples that have passed it.
            if (past := beyond[:, child] > 0.99).any():
                fork[child] = min(fork[child], np.quantile(found.pseudotime[past], 0.05))
            beyond[:, other[child]] += beyond[:, child]
            fork[other[child]] = min(fork[other[child]], fork[child])
    ends = np.array([inside[0] for inside in members])
    columns = {
        "end": adata.obs_names[np.flatnonzero(rows)[ends]].to_numpy(object),
        "parent": np.array([*names, ""], object)[other],
        "fork": np.minimum(fork, found.pseudotime[ends]),
        "stop": found.pseudotime[ends],
        "size": np.bincount(found.branch + 1, minlength=count + 1)[1:],
        "share": fates.sum(0, float) / fates.sum(dtype=float),
        "support": support,
    }
    return pd.DataFrame(columns, pd.Index(names, name="lineage"))


def reversed_table(table: pd.DataFrame) -> pd.DataFrame:
    """The table once the order runs backwards, so that the lineages start at their ends and merge."""
    return table.assign(fork=1 - table["fork"], stop=1 - table["stop"])


def write_fates(adata: AnnData, key: str, placement: Placement, usable: np.ndarray) -> None:
    """Write the labels, the entropy and the probabilities of `placement`, which is of the `usable` rows."""
    count, table = placement.branch_probabilities.shape[1], adata.uns[key].get("lineages")
    names = [str(number + 1) for number in range(count)] if table is None else list(table.index)
    fates, codes = np.full((adata.n_obs, count), np.nan, np.float32), np.full(adata.n_obs, -1)
    fates[usable], codes[usable] = placement.branch_probabilities, placement.branch + 1
    codes[np.isnan(fates[:, 0])] = -1
    adata.obs[f"{key}_branch"] = pd.Categorical.from_codes(codes, [TRUNK, *names]).remove_unused_categories()
    adata.obs[f"{key}_entropy"] = entr(fates).sum(1, float) + 0
    adata.obsm[f"{key}_branch_probabilities"] = pd.DataFrame(fates, adata.obs_names, names)


def _named(annotation: pd.Series, members: list[np.ndarray], numbers: list[str]) -> list[str]:
    """The commonest annotation near each end, numbered where it names several."""
    names: list[str] = []
    for inside, number in zip(members, numbers, strict=True):
        known = annotation.iloc[inside].dropna().astype(str).str.strip()
        known = known[known != ""]
        commonest = known[: max(int(LATE * len(known)), 1)].mode()
        # In an HDF5 file a slash would start a group, and "_index" is taken.
        stem = name = (commonest[0].replace("/", "-").lstrip("_.") if len(commonest) else "") or number
        repeat = 1
        while name in (*names, TRUNK, "lineage"):
            name = f"{stem} {(repeat := repeat + 1)}"
        names.append(name)
    return names
