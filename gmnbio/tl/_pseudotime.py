"""Ordering the samples of an AnnData."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anndata import AnnData

from gmnbio import settings
from gmnbio.chain import resolve_device
from gmnbio.io import failed_cuts
from gmnbio.pp.source import column, target
from gmnbio.times import as_time
from gmnbio.tl import _features
from gmnbio.tl._lineages import Terminal
from gmnbio.tl._methods import METHODS
from gmnbio.tl._ordering import order_and_store
from gmnbio.tl._results import excluding
from gmnbio.tl._roots import Root, columns_of, root_rows

# A series is no plain value: the pipeline, which knows its file, records that. `use_rep` is recorded with the
# settings of preparing that are in force.
UNRECORDED = ("series", "checkpoint", "use_rep")


def pseudotime(
    adata: AnnData,
    *,
    root: Root | None = None,
    terminal: Terminal | None = None,
    n_fates: int | None = None,
    lineage_key: str | None = None,
    topology: str = "auto",
    method: str = "consensus",
    use_rep: str | None = None,
    layer: str | None = None,
    values: str = "auto",
    time_key: str | None = None,
    batch_key: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    covariates: Sequence[str] = (),
    correct: str | Sequence[str] = "auto",
    redshift: str | None = None,
    cuts: Sequence[str] = (),
    series: AnnData | Sequence[AnnData] | None = None,
    series_time: str | None = None,
    train_steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    checkpoint: str | Path | None = None,
    key_added: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    """Recover the order of the samples with a Generative Markov Network.

    Parameters
    ----------
    adata
        One row a sample. Features from `gmnbio.pp.prepare` are used while they still follow from the
        values and the settings; else they are prepared.
    root
        Where the order starts: an id, several ids, ``"COLUMN=VALUE"``, or the 1% of samples with the
        most (``"max:NAME"``) or least (``"min:NAME"``) of a feature or column. Without one, the direction
        is arbitrary.
    terminal
        End states, one for each lineage and each given as a root is. By default they are found.
    n_fates
        How many lineages to keep: after any `terminal`, those that stand apart longest.
    lineage_key
        A column, such as cell type, whose commonest value near each end names that lineage. It has no say
        in the fit.
    topology
        ``"linear"``, ``"branching"``, ``"cyclic"``, or ``"auto"`` to find out.
    method
        ``"consensus"``; the published ``"greedy"`` path or its ``"nearest"`` neighbour baseline; or
        ``"pointer"``, which learns from `series`.
    use_rep, layer, values, batch_key, features, exclude, covariates, correct, redshift
        What to order, and how to prepare it: see `gmnbio.pp.prepare`.
    time_key
        A column of times that are known for some samples and empty for the rest. They set the direction.
    cuts
        Conditions on annotations or features, such as ``"pct_counts_mt < 20"``. Samples that fail one are
        placed, but do not shape the fit.
    series, series_time
        For ``method="pointer"``, sets whose order is known: that of their rows, or of their column
        `series_time`, for which `time_key` may stand.
    train_steps
        Gradient steps for the operator that forecasts. 0 skips it; the default grows with the samples.
    seed
        The same seed gives the same result.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    checkpoint
        A file that keeps the progress of training, from which the same fit resumes.
    key_added
        Takes the place of ``gmn`` in the keys written.
    copy
        Return a modified copy instead of changing `adata`.

    Returns
    -------
    Writes ``obs["gmn_pseudotime"]``, ``gmn_rank``, ``gmn_branch``, ``gmn_lower``, ``gmn_upper``,
    ``gmn_entropy`` and ``gmn_flag``; ``obsm["X_gmn"]`` and ``gmn_branch_probabilities``; and ``uns["gmn"]``.
    With an operator there is ``obsm["gmn_velocity"]``, and with known times ``obs["gmn_time"]``.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="num_cells=2")
    >>> cells.uns["gmn"]["verdict"]
    'ordered'
    """
    if series is not None and series_time is None:
        series_time, time_key = time_key, None
    chosen = settings.named(locals(), settings.of(*settings.RECORDED))
    chosen |= settings.recall(settings.record(chosen | dict.fromkeys(["series", "checkpoint"])))
    settings.check(chosen)
    chosen["terminal"] = terminal  # Its record does not show which ids belong together.
    resolve_device(chosen["device"])
    failed, notes = failed_cuts(adata, chosen["cuts"]) if cuts else (False, [])
    adata = target(adata, copy)
    with excluding(adata, failed):
        _order(adata, chosen, key_added, notes)
    return adata if copy else None


def _order(adata: AnnData, chosen: dict[str, Any], key: str, notes: list[str]) -> None:
    preparing, prepared, by_user = _features.plan(adata, key, chosen)
    time = None if chosen["time"] is None else as_time(column(adata.obs, chosen["time"]))
    roots = root_rows(adata, chosen["root"], prepared.transform if prepared else preparing)
    if chosen["lineage_key"] is not None:
        column(adata.obs, chosen["lineage_key"])
    read = settings.recall(adata.uns.get("gmn_input", {}).get("params", {}))
    cuts = [*read.get("cuts", ()), *(chosen["cuts"] or ())]
    own = chosen | dict.fromkeys(UNRECORDED) | preparing | {"cuts": cuts}
    studied = [*settings.columns(chosen), *columns_of(chosen["root"])]
    order_and_store(
        adata,
        key,
        prepared or _features.prepare(adata, preparing, studied),
        METHODS[chosen["method"]].fit,
        fit={"params": settings.record(read) | settings.record(own), "prepared": by_user},
        chosen=chosen,
        roots=roots,
        time=time,
        notes=notes,
    )
