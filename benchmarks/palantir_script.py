"""The scanpy and Palantir script that the speed benchmark times. Nothing here imports gmnbio.

`python -m benchmarks.palantir_script COUNTS.h5ad ROOT OUT.h5ad END...` finds the order, the fates and every
gene's trends with Palantir's defaults. To its advantage, it imputes no gene and tests none, and it is told
the last cell of each lineage: among 100,000 cells it finds no end by itself, and then has no trends.
"""

import sys

import palantir
import pandas as pd
import scanpy as sc

from benchmarks.peers import prepare

# Palantir makes several dense copies of the genes that it is given: 6 GB for this many in 100,000 cells.
GENES_AT_ONCE = 2500


def trends(cells: sc.AnnData) -> None:
    masked = {name: getattr(cells, name) for name in ("obs", "obsm")}
    found = []
    for first in range(0, cells.n_vars, GENES_AT_ONCE):
        genes = slice(first, first + GENES_AT_ONCE)
        found.append(sc.AnnData(cells.X[:, genes], var=cells.var.iloc[genes], **masked))
        palantir.presults.compute_gene_trends(found[-1])
        del found[-1].X
    cells.varm = {name: pd.concat([part.varm[name] for part in found]) for name in found[0].varm}


if __name__ == "__main__":
    source, root_id, target, *ends = sys.argv[1:]
    cells = sc.read_h5ad(source)
    prepare(cells, "counts")
    palantir.utils.run_diffusion_maps(cells)
    palantir.utils.determine_multiscale_space(cells)
    palantir.core.run_palantir(cells, root_id, terminal_states=ends)
    palantir.presults.select_branch_cells(cells)
    trends(cells)
    cells.write_h5ad(target)
