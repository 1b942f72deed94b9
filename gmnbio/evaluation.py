"""Scores of an order against truth, baselines and other runs."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import bootstrap

from gmnbio import metrics
from gmnbio.chain import GMN
from gmnbio.errors import InputError
from gmnbio.ordered import Ordered, is_directed, learned_from_series, subsample
from gmnbio.tl import Refit

MOST_SCORED = 100_000
MOST_RESAMPLED = 2_000
RESAMPLES = 200
FURTHER_SEEDS = 2
# Below 4,096 samples scanpy finds neighbours exactly, without half a minute of compiling.
MOST_FOR_BASELINES = 3900
# scanpy's default for both neighbours and diffusion components; a smaller set cannot supply them.
DPT_SIZE = 15


def evaluate(
    adata: AnnData,
    *,
    truth: str | None = None,
    period: float | None = None,
    others: Mapping[str, pd.Series | pd.DataFrame] | None = None,
    seed: int = 0,
    key: str = "gmn",
) -> dict[str, Any]:
    """Score an order against the truth, baselines and other runs.

    Parameters
    ----------
    adata
        An ordered AnnData.
    truth
        The ``obs`` column of known times. Samples whose time the fit was told are never scored.
    period
        The length of one turn of ``truth``. On a cycle it defaults to the span of ``truth``.
    others
        Other runs by name, indexed by sample id: their pseudotimes, or their ``obs`` to compare lineages
        too. With neither these nor a truth, the order is fitted again with two further seeds.
    seed
        Seeds the subsamples and the bootstrap.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    Plain values, ready for JSON; ``docs/outputs.md`` lists them.

    Examples
    --------
    >>> import gmnbio as gb
    >>> from gmnbio.evaluation import evaluate
    >>> stars = gb.read("data/praesepe_stars.csv", annotations=["mass"])
    >>> gb.tl.pseudotime(stars, root="min:mass", features=["bp_rp", "phot_g_mean_mag"], train_steps=0)
    >>> evaluate(stars, truth="mass")["scores"]["gmn"]["misordered"]["value"] < 10
    True
    """
    result, notes = Ordered(adata, key), []
    refit, scored = Refit(result, seed), _scored_rows(result)
    if truth is None and others is None and not learned_from_series(result.params):
        seeds = [int(result.params["seed"]) + 1 + n for n in range(FURTHER_SEEDS)]
        tables = {f"seed {n}": refit(n).set_axis(refit.rows).reindex(range(adata.n_obs)) for n in seeds}
        if len(refit.rows) < len(result.kept):
            notes.append(
                f"Further seeds were fitted and scored on a seeded random {len(refit.rows):,} samples."
            )
    else:
        tables = {name: _by_row(adata, name, run) for name, run in (others or {}).items()}
    runs = {name: table["gmn_pseudotime"].to_numpy(float) for name, table in tables.items()}
    if result.given.any():
        notes.append(f"{result.given.sum():,} samples whose time the fit was told are not scored.")
    if len(scored) > MOST_SCORED:
        notes.append(f"Scores come from a seeded random {MOST_SCORED:,} of the samples.")

    def paired(reference: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Where every time was told there is no score, but runs can still be compared.
        rows = scored if len(scored) else result.kept
        rows = subsample(rows[np.isfinite(reference + time)[rows]], MOST_SCORED, seed)
        return reference[rows], time[rows]

    # Samples placed by `apply` have the fit's direction, but nothing that would give it to a refit.
    runs_directed = others is not None or len(refit.roots) > 0 or result.time_key is not None
    directed = is_directed(result.params) and runs_directed
    compared = {
        name: {"agreement": _agreement(*paired(result.time, time), result.cyclic, directed), "scores": {}}
        for name, time in runs.items()
    }
    for name, table in tables.items():
        if "gmn_branch" in table:
            compared[name]["agreement"]["lineages"] = _lineage_agreement(
                result["branch"], table["gmn_branch"]
            )
    scores = {}
    if truth is not None:
        known = result.truth(truth)
        period = _period(known[scored], period, result.cyclic, notes)
        if _can_score(known[scored], truth, notes):
            orders = {"gmn": result.time, **_baselines(result, refit.rows[refit.roots], seed, notes)}
            scores = {name: _scores(*paired(known, time), period, seed) for name, time in orders.items()}
            for name, time in runs.items():
                compared[name]["scores"] = _scores(*paired(known, time), period, seed)
            if period is None:
                notes += _direction_notes(result, scores["gmn"]["misordered"]["value"])
    return {
        "n_samples": adata.n_obs,
        "kind": result.kind,
        "topology": result.info["topology"],
        "verdict": result.info["verdict"],
        "p_value": _plain(result.info["p_value"]),
        "truth": truth,
        "period": period if truth is not None else None,
        "scores": scores,
        "runs": compared,
        "notes": notes,
    }


def headline(adata: AnnData, truth: str, period: float | None = None) -> list[str]:
    """The main score in a sentence, then what was assumed. Unlike `evaluate`, it takes no time."""
    result = Ordered(adata)
    scored = _scored_rows(result)
    known, time = result.truth(truth)[scored], result.time[scored]
    notes: list[str] = []
    if not _can_score(known, truth, notes):
        return notes
    if period := _period(known, period, result.cyclic, notes):
        error = metrics.phase_error(known, time, period)
        return [f"Against {truth}: the phase is off by {error:.1f} degrees.", *notes]
    error = metrics.misordered(known, time)
    score = f"Against {truth}: {error:.1f}% of pairs misordered (50% is chance)."
    return [score, *_direction_notes(result, error)]


def dpt(features: np.ndarray, root: int) -> np.ndarray:
    """scanpy's diffusion pseudotime from the row ``root``; samples that it cannot reach tie for last."""
    import scanpy

    graph = AnnData(features, uns={"iroot": root})
    # DPT's original Gaussian kernel. The default, UMAP's, compiles for twenty seconds in every process.
    scanpy.pp.neighbors(graph, n_neighbors=DPT_SIZE, use_rep="X", method="gauss")
    scanpy.tl.diffmap(graph, n_comps=DPT_SIZE)
    scanpy.tl.dpt(graph)
    return np.nan_to_num(graph.obs["dpt_pseudotime"].to_numpy(float), nan=2, posinf=2)


def _scored_rows(result: Ordered) -> np.ndarray:
    return result.kept[~result.given[result.kept]]


def _can_score(known: np.ndarray, truth: str, notes: list[str]) -> bool:
    if len(np.unique(known[np.isfinite(known)])) < 2:
        notes.append(f"Fewer than two values of {truth!r} are left to score against.")
        return False
    return True


def _direction_notes(result: Ordered, misordered: float) -> list[str]:
    if is_directed(result.params) or misordered <= 50:
        return []
    return [
        "Without a root the direction is arbitrary; here it runs against the truth. Reversed, "
        f"the order would misorder {100 - misordered:.1f}% of pairs."
    ]


def _by_row(adata: AnnData, name: str, run: pd.Series | pd.DataFrame) -> pd.DataFrame:
    table = run.to_frame("gmn_pseudotime") if isinstance(run, pd.Series) else run
    if table.index.equals(adata.obs_names):
        return table
    if not table.index.is_unique or not table.index.isin(adata.obs_names).any():
        raise InputError(f"The run {name!r} has other samples than this order; index it by the same ids.")
    return table.reindex(adata.obs_names)


def _lineage_agreement(main: pd.Series, other: pd.Series) -> dict[str, Any]:
    """How many lineages the other run has, and the adjusted Rand index of the two labellings."""
    # scikit-learn has it too, but takes longer to import than all the scores take to compute.
    counts = pd.crosstab(main.array, other.array).to_numpy(float)
    both, first, second, every = (
        (n * (n - 1)).sum() for n in (counts, counts.sum(1), counts.sum(0), counts.sum())
    )
    chance = first * second / every
    room = (first + second) / 2 - chance
    return {
        "n": len(set(other.dropna()) - {"trunk"}),
        "rand": _plain((both - chance) / room if room else 1.0),
    }


def _baselines(result: Ordered, roots: np.ndarray, seed: int, notes: list[str]) -> dict[str, np.ndarray]:
    """Simpler methods on the same features, from the same root, or else from the order's first sample."""
    rows = np.union1d(subsample(result.kept, MOST_FOR_BASELINES, seed), roots)
    if len(rows) < len(result.kept):
        notes.append(f"Baselines were fitted and scored on a seeded random {len(rows):,} samples.")
    features = result.adata.obsm[f"X_{result.key}"][rows]
    roots = np.searchsorted(rows, roots) if len(roots) else result.time[rows].argmin(keepdims=True)
    central = roots[np.linalg.norm(features[roots] - features[roots].mean(axis=0), axis=1).argmin()]
    topology = "cyclic" if result.cyclic else "linear"
    path = GMN(method="nearest", topology=topology, seed=seed, device="cpu", train_steps=0).fit(
        features, root=roots
    )
    times = {"nearest": path.pseudotime_}
    if result.kind == "cells" and len(features) > DPT_SIZE + 1:
        times["dpt"] = dpt(features, int(central))
    return {
        name: pd.Series(time, rows).reindex(range(len(result.time))).to_numpy()
        for name, time in times.items()
    }


def _period(known: np.ndarray, period: float | None, cyclic: bool, notes: list[str]) -> float | None:
    if period is not None:
        if not 0 < period < np.inf:
            raise InputError(f"The period must be a positive number, not {period}.")
        return float(period)
    levels = np.unique(known[np.isfinite(known)])
    if not cyclic or len(levels) < 2:
        return None
    period = float(np.ptp(levels) * len(levels) / (len(levels) - 1))
    notes.append(
        f"The truth was taken to span one turn, of period {period:.4g}; set `period` if it does not."
    )
    return period


def _agreement(main: np.ndarray, other: np.ndarray, cyclic: bool, directed: bool) -> dict[str, Any]:
    period = 1.0 if cyclic else None
    found = {name: score(main, other) for name, score in _measures(period).items()}
    if not cyclic and not directed and found["kendall"] < 0:
        return _agreement(main, -other, cyclic, True)
    return {"n": len(main)} | {name: _plain(value) for name, value in found.items()}


def _measures(period: float | None) -> dict[str, Callable[[np.ndarray, np.ndarray], float]]:
    if period is None:
        return {"misordered": metrics.misordered, "kendall": metrics.kendall, "spearman": metrics.spearman}
    circular = {"phase_error": metrics.phase_error, "kendall": metrics.kendall, "spearman": metrics.spearman}
    return {name: partial(score, period=period) for name, score in circular.items()}


def _scores(known: np.ndarray, time: np.ndarray, period: float | None, seed: int) -> dict[str, Any]:
    scores = {name: _bootstrap(score, seed, known, time) for name, score in _measures(period).items()}
    # Steps are resampled, not samples: a sample drawn twice would be its own neighbour.
    steps = metrics.close_steps(known, time, period)
    return {"n": len(known), **scores, "neighbour_agreement": _bootstrap(np.mean, seed, steps)}


def _bootstrap(score: Callable[..., Any], seed: int, *columns: np.ndarray) -> dict[str, float | None]:
    """A score with its 95% percentile interval; that of a large set is a part's, scaled by root n."""
    n = len(columns[0])
    value = score(*columns) if n > 1 else np.nan
    if np.isnan(value):
        return dict.fromkeys(["value", "lower", "upper"])
    part = subsample(np.arange(n), MOST_RESAMPLED, seed)
    with warnings.catch_warnings(action="ignore"):  # A resample may hold a single true time, and no score.
        draws = bootstrap(
            [column[part] for column in columns],
            score,
            n_resamples=RESAMPLES,
            paired=True,
            vectorized=False,
            method="percentile",
            rng=seed,
        ).bootstrap_distribution
    centre = score(*(column[part] for column in columns))
    lower, upper = value + (np.nanpercentile(draws, [2.5, 97.5]) - centre) * np.sqrt(len(part) / n)
    return {"value": _plain(value), "lower": _plain(lower), "upper": _plain(upper)}


def _plain(number: float) -> float | None:
    return float(f"{number:.10g}") if np.isfinite(number) else None
