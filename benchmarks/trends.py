"""False calls, power and speed of `trends` and `compare`, on simulations and on real sets split at random."""

import argparse
import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

import gmnbio as gb
from benchmarks import gam
from benchmarks.studies import Study, study, true_order
from benchmarks.tables import print_table
from gmnbio.courses import Courses
from gmnbio.ordered import Ordered
from gmnbio.stats.held_out import as_fitted
from gmnbio.stats.scores import simes
from gmnbio.stats.trends import trend_p_values

LEVEL = 0.05
# The peers fit each gene on its own, so they are run, and all are scored, on this many of the genes.
N_SCORED = 1500


def named(signal: np.ndarray, null: np.ndarray) -> AnnData:
    """Features that change, named ``pulse0`` and so on, beside null ones."""
    adata = AnnData(np.hstack([signal, null]).astype(np.float32))
    adata.var_names = [f"pulse{i}" for i in range(signal.shape[1])] + [
        f"null{i}" for i in range(null.shape[1])
    ]
    return adata


def pulses(n: int, count: int) -> np.ndarray:
    """Features that peak in turn along `n` rows."""
    return np.exp(-((np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, count)) ** 2) / 0.05)


def counts(rng: np.random.Generator, n: int, n_pulses: int, n_null: int) -> AnnData:
    """Poisson genes at uneven depth. Those that change keep their total, so the others keep their share."""
    pulse = 0.05 + pulses(n, n_pulses)
    depth = rng.lognormal(0, 0.4, (n, 1))
    signal = rng.poisson(depth * 400 * pulse / pulse.sum(1, keepdims=True))
    adata = named(signal, rng.poisson(depth * rng.lognormal(-1, 1, n_null)))
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def gaussian(rng: np.random.Generator, n: int, n_pulses: int, n_null: int) -> AnnData:
    """Columns of unit noise. After the first half of the pulses, each row has only one half of the rest."""
    signal = 6 * pulses(n, n_pulses)
    late = np.arange(n_pulses) >= n_pulses // 2
    other_branch = np.add.outer(np.arange(n), np.arange(n_pulses)) % 2 == 1
    signal[late & other_branch] = 0
    return named(signal + rng.normal(size=signal.shape), rng.normal(size=(n, n_null)))


CASES: dict[str, Callable[..., AnnData]] = {
    "3 Gaussian columns, no signal": partial(gaussian, n_pulses=0, n_null=3),
    "10 Gaussian columns, no signal": partial(gaussian, n_pulses=0, n_null=10),
    "60 Gaussian columns, no signal": partial(gaussian, n_pulses=0, n_null=60),
    "500 Poisson genes at varying depth, no signal": partial(counts, n_pulses=0, n_null=500),
    "540 such genes beside 60 that change": partial(counts, n_pulses=60, n_null=540),
    "90 Gaussian columns beside 30 that change, on two branches": partial(gaussian, n_pulses=30, n_null=90),
}


SMALL = Study(800, 1000)
STUDIES = {
    "No difference": SMALL,
    "No difference, donors twice as unlike": SMALL._replace(quirks=2),
    "A delay": SMALL._replace(delay=0.7),
    "Another choice of fate": SMALL._replace(bias=1.5),
    "A tenth of the genes differ": SMALL._replace(affected=0.1),
    "The same, with the treated three times as deep": SMALL._replace(affected=0.1, depth=3),
}


def null_p_values(adata: AnnData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Order `adata`. Returns its null features' p-values: held out, and against the fitted order alone."""
    gb.tl.pseudotime(adata, train_steps=0, seed=seed)
    table, courses = gb.tl.trends(adata), Courses(Ordered(adata))
    samples, null = courses.samples(courses.rows), np.flatnonzero(adata.var_names.str.startswith("null"))
    circular = [p_values[null] for p_values in trend_p_values(samples, [as_fitted(samples)])]
    return table["p_value"][table["feature"].str.startswith("null")].to_numpy(), np.concatenate(circular)


def nulls(runs: int) -> Iterator[dict[str, object]]:
    """Percent of null features with p < 0.05, in 400 samples"""
    for name, simulate in CASES.items():
        found = [null_p_values(simulate(np.random.default_rng(seed), 400), seed) for seed in range(runs)]
        held_out, circular = map(np.concatenate, zip(*found, strict=True))
        rates = {
            "trends": _percent(held_out < LEVEL),
            "Against the fitted order alone": _percent(circular < LEVEL),
        }
        yield {"Null features": name, "Tests": f"{len(held_out):,}", **rates}


def compared(adata: AnnData) -> dict[str, float]:
    """What `compare` calls between the conditions of a study, as shares of the tests."""
    table = gb.tl.compare(adata, "condition", replicate="donor").join(adata.var, on="feature")
    stored, null = adata.uns["gmn_compare"], table[~table["affected"]]
    return {
        "Progression": stored["progression_p"] < LEVEL,
        "Fate": stored["fate_p"] < LEVEL if np.isfinite(stored["fate_p"]) else np.nan,
        "Flat null genes": (null["p_value"][null["kind"] == "flat"] < LEVEL).mean(),
        "Null genes with a trend": (null["p_value"][null["kind"] != "flat"] < LEVEL).mean(),
        "Null genes, by q": (null["q_value"] < LEVEL).mean(),
        "Genes that differ, by q": (table["q_value"][table["affected"]] < LEVEL).mean(),
    }


def conditions(runs: int) -> Iterator[dict[str, object]]:
    """Percent called at 0.05 between two conditions of four donors each, in 800 cells and 1,000 genes"""
    nulls = []
    for turn, (name, design) in enumerate(STUDIES.items()):
        found = []
        for seed in range(1000 * (turn + 1), 1000 * (turn + 1) + runs):
            adata = study(design, seed)
            gb.tl.pseudotime(adata, root="min:truth", train_steps=0, seed=seed)
            found.append(compared(adata))
        table = pd.DataFrame(found).astype(float)
        real = [
            "Genes that differ, by q",
            *["Progression"] * bool(design.delay),
            *["Fate"] * bool(design.bias),
        ]
        nulls.append(table.drop(columns=real))
        yield {"Truth": name, **(100 * table.mean())}
    pooled = pd.concat(nulls)
    yield {"Truth": "All nulls (95% interval)"} | {name: _interval(pooled[name].dropna()) for name in pooled}


def _interval(shares: pd.Series) -> str:
    """The studies are the units: one test each, or a share of genes."""
    if shares.isin([0, 1]).all():
        low, high = stats.binomtest(int(shares.sum()), len(shares)).proportion_ci()
    else:
        low, high = stats.ttest_1samp(shares, 0).confidence_interval()
    return f"{100 * shares.mean():.1f} ({100 * max(low, 0):.1f}-{100 * high:.1f}), of {len(shares)}"


def splits(runs: int) -> Iterator[dict[str, object]]:
    """Real batches, split at random into two conditions"""
    folder = Path(os.environ["GMNBIO_DATA"])
    for entry in pd.read_table(folder / "INDEX.tsv").query("file.str.endswith('.h5ad')").itertuples():
        adata = gb.read(folder / entry.file)
        if "batch" not in adata.obs or len(batches := adata.obs["batch"].unique()) < 4:
            continue
        gb.tl.pseudotime(adata, root=entry.roots.split(",")[0], train_steps=0)
        found = []
        for seed in range(runs):
            adata.obs["half"] = adata.obs["batch"].isin(np.random.default_rng(seed).permutation(batches)[::2])
            table, stored = gb.tl.compare(adata, "half", replicate="batch"), adata.uns["gmn_compare"]
            fate = stored["fate_p"]
            found.append(
                {
                    "% of features with p < 0.05": _percent(table["p_value"] < LEVEL),
                    "% of splits with any q < 0.05": _percent(table["q_value"].min() < LEVEL),
                    "% with progression_p < 0.05": _percent(stored["progression_p"] < LEVEL),
                    "% with fate_p < 0.05": np.where(np.isnan(fate), np.nan, 100 * (fate < LEVEL)).item(),
                }
            )
        yield {"Set": entry.name, "Batches": len(batches), **pd.DataFrame(found).mean()}


def ours(adata: AnnData) -> pd.DataFrame:
    """As the functions of `benchmarks.gam`."""
    start = time.process_time()
    trend = gb.tl.trends(adata).pivot(index="branch", columns="feature", values="p_value")[adata.var_names]
    lineages = gb.tl.compare(adata, "gmn_branch").set_index("feature")["p_value"][adata.var_names]
    return pd.DataFrame(
        {"trend": simes(trend.to_numpy()), "lineages": lineages, "seconds": time.process_time() - start}
    )


def discoveries(p_values: np.ndarray, real: np.ndarray) -> dict[str, float]:
    """What a q-value of 0.05 finds, and the most that any threshold finds with 5% false."""
    p_values = np.nan_to_num(p_values, nan=1).clip(0, 1)
    called, ranked = stats.false_discovery_control(p_values) < LEVEL, real[np.lexsort((real, p_values))]
    within = np.cumsum(~ranked) <= LEVEL * np.arange(1, len(ranked) + 1)
    return {
        "power at q < 0.05": _percent(called[real]),
        "false among those": 100 * (called & ~real).sum() / max(called.sum(), 1),
        "power at 5% false": 100 * np.cumsum(ranked)[within].max(initial=0) / real.sum(),
    }


def peers(runs: int) -> Iterator[dict[str, object]]:
    """Percent of 1,500 genes, in simulations of 1,000 cells, 10,000 genes and two lineages"""
    methods = {"statsmodels": gam.statsmodels}
    methods |= {"mgcv": gam.mgcv} if shutil.which("Rscript") else {}
    methods |= {"scFates": gam.scfates} if "SCFATES_PYTHON" in os.environ else {}
    for totals, steady, told in (
        ("steady", True, False),
        ("drift", False, False),
        ("drift; sizes told", False, True),
    ):
        studies = [study(Study(1000, 10_000, quirks=0, steady=steady), seed) for seed in range(runs)]
        for adata in studies:
            true_order(adata, blur=0.05)
            adata.obs["size"] = adata.obs["size"] if told else adata.X.sum(1).A1
        scored = [adata[:, :N_SCORED] for adata in studies]
        kind = np.concatenate([adata.var["kind"] for adata in scored])
        found = {"gmnbio": pd.concat(ours(adata)[:N_SCORED] for adata in studies)}
        found |= {name: pd.concat(map(method, scored)) for name, method in methods.items()}
        own_cost = found["gmnbio"]["seconds"].mean() * N_SCORED / studies[0].n_vars
        for name, table in found.items():
            rates = {
                f"{test}: {rate}": value
                for test, real in (("trend", kind != "flat"), ("lineages", kind == "specific"))
                for rate, value in discoveries(table[test].to_numpy(), real).items()
            }
            cost = 1 if name == "gmnbio" else table["seconds"].mean() / own_cost
            yield {"Totals": totals, "Method": name, **rates, "CPU time a gene, as a multiple": round(cost)}


def _percent(called: object) -> float:
    return 100 * float(np.mean(called))


PARTS = {
    "nulls": (nulls, 8),
    "conditions": (conditions, 80),
    "splits": (splits, 10),
    "peers": (peers, 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    part, runs = PARTS[arguments.part]
    runs = arguments.runs or runs
    print_table(f"{part.__doc__}; {runs} runs", part(runs))


if __name__ == "__main__":
    main()
