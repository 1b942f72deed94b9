"""The peers of `trends` and `compare`: a GAM for each gene, with a smooth for each lineage.

All get the stored order, each cell in one lineage drawn by its chances, and size factors from `obs["size"]`.
"""

import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

N_KNOTS = 6
# One smoothness for all lineages, chosen for each gene; then a Wald test of each smooth, and of their gap.
MGCV = """
suppressMessages(library(mgcv))
cells <- read.csv("cells.csv"); counts <- as.matrix(read.csv("counts.csv"))
cells$lineage <- factor(cells$lineage)
grid <- do.call(rbind, lapply(split(cells, cells$lineage), function(own)
  data.frame(time = seq(min(own$time), max(own$time), length.out = 12), lineage = own$lineage[1], size = 1)))
wald <- function(contrast, fit) {
  spread <- eigen(contrast %*% fit$Vp %*% t(contrast), symmetric = TRUE)
  kept <- spread$values > 0.01 * spread$values[1]
  sizes <- (t(spread$vectors[, kept, drop = FALSE]) %*% contrast %*% coef(fit))^2 / spread$values[kept]
  pchisq(sum(sizes), sum(kept), lower.tail = FALSE)
}
start <- proc.time()
found <- t(apply(counts, 2, function(y) {
  cells$y <- y
  fit <- gam(y ~ lineage + s(time, by = lineage, bs = "cr", k = 6, id = 1) + offset(log(size)),
             nb(), cells, method = "REML")
  at <- predict(fit, grid, type = "lpmatrix")
  c(trend = min(1, nlevels(cells$lineage) * summary(fit)$s.pv),
    lineages = wald(at[1:12, ] - at[13:24, ], fit))
}))
write.csv(data.frame(found, seconds = sum((proc.time() - start)[1:2])), "found.csv", row.names = FALSE)
"""
# `test_fork` wants a tree of scFates' own, so its test of one gene is called on the cells past the fork.
SCFATES = """
import time, anndata, numpy as np, pandas as pd, scFates
from scFates.tools.bifurcation_tools import gt_fun
cells, counts = pd.read_csv("cells.csv"), pd.read_csv("counts.csv")
values = np.log1p(counts.div(cells["size"] / cells["size"].median(), axis=0))
adata = anndata.AnnData(values, obs=pd.DataFrame({"t": cells["time"], "seg": cells["segment"]}))
past = cells[cells["segment"] != "trunk"].rename(columns={"time": "t", "lineage": "i"}).assign(w=1)
start = time.process_time()
scFates.tl.test_association(adata)
fork = [gt_fun((past, values[gene][past.index]))["de_p"] for gene in values]
found = {"trend": adata.var["p_val"], "lineages": fork, "seconds": time.process_time() - start}
pd.DataFrame(found).to_csv("found.csv", index=False)
"""


def _cells(adata: AnnData) -> pd.DataFrame:
    chances = adata.obsm["gmn_branch_probabilities"].fillna(0).to_numpy()
    drawn = (chances / np.random.default_rng(0).exponential(size=chances.shape)).argmax(1)
    # The two largest lineages are the ones compared.
    lineage = np.argsort(np.argsort(-np.bincount(drawn), kind="stable"))[drawn]
    cells = adata.obs.rename(columns={"gmn_pseudotime": "time", "gmn_branch": "segment"})
    return cells[["time", "segment", "size"]].assign(lineage=lineage)


def _elsewhere(adata: AnnData, program: str, script: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        _cells(adata).to_csv(Path(folder, "cells.csv"), index=False)
        adata.to_df().astype(int).to_csv(Path(folder, "counts.csv"), index=False)
        Path(folder, "script").write_text(script)
        subprocess.run([program, "script"], cwd=folder, check=True, capture_output=True)
        return pd.read_csv(Path(folder, "found.csv")).set_index(adata.var_names)


def mgcv(adata: AnnData) -> pd.DataFrame:
    """Each gene's p-values of a ``trend`` and between ``lineages``, and the CPU ``seconds`` of all."""
    return _elsewhere(adata, "Rscript", MGCV)


def scfates(adata: AnnData) -> pd.DataFrame:
    """The same from scFates, which needs rpy2 and so has a Python of its own, in ``SCFATES_PYTHON``."""
    return _elsewhere(adata, os.environ["SCFATES_PYTHON"], SCFATES)


def statsmodels(adata: AnnData) -> pd.DataFrame:
    """The same from unpenalised cubic splines, a dispersion by moments, and likelihood ratios."""
    from statsmodels.api import GLM, families
    from statsmodels.gam.api import BSplines

    cells, start, rows = _cells(adata), time.process_time(), []
    own = pd.get_dummies(cells["lineage"]).to_numpy(float)
    ends = cells.groupby("lineage")["time"].transform("max")
    shared = BSplines((cells["time"] / ends).to_numpy(), N_KNOTS, 3, include_intercept=True).basis
    full, offset = np.hstack([shared * inside[:, None] for inside in own.T]), np.log(cells["size"].to_numpy())

    def test(counts: np.ndarray) -> list[float]:
        mean = GLM(counts, full, families.Poisson(), offset).fit().mu
        family = families.NegativeBinomial(
            alpha=max(((counts - mean) ** 2 - mean).sum() / (mean @ mean), 1e-4)
        )
        best, *simpler = (GLM(counts, design, family, offset).fit() for design in (full, own, shared))
        return [stats.chi2.sf(fit.deviance - best.deviance, fit.df_resid - best.df_resid) for fit in simpler]

    with warnings.catch_warnings(action="ignore"):
        for counts in adata.to_df().to_numpy(float).T:
            try:
                rows.append(test(counts))
            except ValueError:  # The fit of a rare gene can diverge.
                rows.append([1.0, 1.0])
    return pd.DataFrame(rows, adata.var_names, ["trend", "lineages"]).assign(
        seconds=time.process_time() - start
    )
