"""Harder cases made from a real dataset, as a shallower or smaller experiment would have given them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks.datasets import Dataset

KEPT = 0.3  # of the counts, samples or genes


def perturbed(dataset: Dataset, seed: int = 0) -> Iterator[Dataset]:
    """Each perturbation that suits the dataset. All keep its first root, and only that one."""
    dataset = replace(dataset, suite="perturbed", roots=dataset.roots[:1], seed=seed)
    rng = np.random.default_rng(seed)
    n_samples, n_genes = dataset.adata.shape
    is_root = dataset.adata.obs_names == dataset.roots[0]

    yield replace(dataset.subset(is_root | (rng.random(n_samples) < KEPT)), variant="fewer samples")

    genes = np.sort(rng.choice(n_genes, max(2, round(KEPT * n_genes)), replace=False))
    yield replace(dataset, adata=dataset.adata[:, genes].copy(), variant="fewer genes")

    stages = np.unique(dataset.truth)
    if len(stages) > 2:
        kept = is_root | (dataset.truth != stages[len(stages) // 2])
        yield replace(dataset.subset(kept), variant="middle stage dropped")

    if dataset.values == "counts":
        adata = dataset.adata.copy()
        counts = sparse.csr_matrix(adata.X)
        counts.data = rng.binomial(counts.data.astype(int), KEPT).astype(counts.dtype)
        counts.eliminate_zeros()
        adata.X = counts
        yield replace(dataset, adata=adata, variant="thinned counts")
