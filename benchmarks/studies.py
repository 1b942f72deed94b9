"""Simulated studies of donors in two conditions, in which what each gene does is known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator
from scipy import sparse
from scipy.special import expit

import gmnbio as gb
from gmnbio.migration import FORMAT_VERSION

FORK = 0.4
KINDS = {"flat": 0.6, "shared": 0.25, "specific": 0.15}


class Study(NamedTuple):
    n_cells: int = 1600
    n_genes: int = 600
    forked: bool = True
    quirks: float = 1.0  # how much donors differ, in their genes, their pace, their fates and their depth
    delay: float = 0.0  # of the treated cells: the log of the power to which their times are raised
    bias: float = 0.0  # of the treated cells: the log odds of the first fate
    affected: float = 0.0  # the share of genes whose course the treatment changes
    n_donors: int = 4  # in each condition
    steady: bool = False  # whether the last gene makes up for the others, so that totals tell only depth
    depth: float = 1.0  # of the treated cells, as a multiple of the others'


def study(design: Study, seed: int) -> AnnData:
    """Negative binomial counts.

    Returns
    -------
    ``obs`` has ``truth``, ``fate``, ``donor``, ``condition`` and the true ``size`` factor. ``var["kind"]`` is
    flat, shared (a trend on all lineages) or specific (to one, after the fork), and ``var["affected"]`` marks
    the genes that differ between conditions. Half of all changes are too weak to be found for sure.
    """
    rng, n, n_units = np.random.default_rng(seed), design.n_cells, 2 * design.n_donors
    donor = rng.choice(n_units, n, p=rng.dirichlet(np.full(n_units, 8)))
    treated = donor >= design.n_donors

    def quirk(spread: float | np.ndarray, *shape: int) -> np.ndarray:
        return (design.quirks * spread * rng.normal(size=(n_units, *shape)))[donor]

    time = rng.random(n) ** np.exp(design.delay * (treated - 0.5) + quirk(0.15))
    first = rng.random(n) < expit(design.bias * (treated - 0.5) + quirk(0.3))
    kind = rng.choice(list(KINDS), design.n_genes, p=list(KINDS.values()))
    kind[(kind == "specific") & (not design.forked)] = "shared"
    own = first[:, None] == (rng.random(design.n_genes) < 0.5)
    since_fork = (time - FORK).clip(0) / (1 - FORK)
    level = _changes(rng, time, design.n_genes) * (kind == "shared")
    level += _changes(rng, since_fork, design.n_genes) * (kind == "specific") * own

    affected = rng.random(design.n_genes) < design.affected
    # A third of these are shifted throughout.
    shape = np.where(rng.random(design.n_genes) < 1 / 3, 1, _shapes(rng, time, design.n_genes))
    level += treated[:, None] * affected * rng.choice([-1, 1], design.n_genes) * shape
    spread = 0.15 * rng.lognormal(0, 0.5, design.n_genes)
    level += quirk(spread, design.n_genes) + quirk(spread, design.n_genes) * (time[:, None] - 0.5)

    size = rng.lognormal(quirk(0.2), 0.35) * design.depth**treated
    mean = size[:, None] * np.exp(level + rng.normal(-0.3, 1.1, design.n_genes))
    dispersion = rng.lognormal(np.log(0.25), 0.5, design.n_genes)
    if design.steady:
        others = mean[:, :-1].sum(1) / size
        mean[:, -1], dispersion[-1], kind[-1] = size * (others.max() - others) + 1e-9, 1e-6, "specific"
    counts = rng.poisson(rng.gamma(1 / dispersion, dispersion * mean)).astype(np.float32)
    obs = {
        "truth": time,
        "fate": np.where(first | (not design.forked), "a", "b"),
        "donor": pd.Categorical([f"d{number}" for number in donor]),
        "condition": pd.Categorical(np.where(treated, "treated", "control")),
        "size": size,
    }
    var = pd.DataFrame({"kind": kind, "affected": affected}, [f"g{gene}" for gene in range(design.n_genes)])
    return AnnData(sparse.csr_matrix(counts), pd.DataFrame(obs, [f"c{cell}" for cell in range(n)]), var)


def _shapes(rng: Generator, time: np.ndarray, count: int) -> np.ndarray:
    """Switches and pulses that start from zero."""
    middle, width = rng.uniform(0.15, 0.85, count), rng.uniform(0.06, 0.15, count)
    lag = (np.r_[0, time][:, None] - middle) / width
    shapes = np.where(rng.random(count) < 0.6, expit(lag), np.exp(-0.5 * lag**2))
    return shapes[1:] - shapes[0]


def _changes(rng: Generator, time: np.ndarray, count: int) -> np.ndarray:
    size = np.where(rng.random(count) < 0.5, rng.uniform(0.15, 0.6, count), rng.uniform(1, 2.5, count))
    return _shapes(rng, time, count) * size * rng.choice([-1, 1, 1], count)


def blurred(obs: pd.DataFrame, blur: float, seed: int) -> tuple[np.ndarray, pd.DataFrame]:
    """The pseudotime and fates that a fit would give, were its only fault an error of `blur` in time."""
    time = obs["truth"] + np.random.default_rng(seed).normal(0, blur, len(obs))
    fates = pd.get_dummies(obs["fate"]).astype(np.float32)
    fates[time <= FORK] = fates.mean().to_numpy()
    return time.rank(pct=True).to_numpy(), fates


def true_order(adata: AnnData, blur: float = 0.0, seed: int = 0, **preparing: Any) -> AnnData:
    """Prepare `adata`, and store its true times and fates as a fit's, to test the statistics without one."""
    gb.pp.prepare(adata, **preparing)
    adata.obs["gmn_pseudotime"], fates = blurred(adata.obs, blur, seed)
    adata.obs["gmn_branch"] = pd.Categorical(adata.obs["fate"].where(fates.max(axis=1) == 1, "trunk"))
    adata.obs["gmn_flag"] = pd.Categorical(["ok"] * adata.n_obs)
    adata.obsm["gmn_branch_probabilities"] = fates
    topology = "branching" if fates.shape[1] > 1 else "linear"
    adata.uns["gmn"] |= {
        "format_version": FORMAT_VERSION,
        "topology": topology,
        "params": {"seed": seed, "topology": "auto", "method": "consensus"},
    }
    return adata
