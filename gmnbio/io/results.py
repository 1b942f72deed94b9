"""Results on disk."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from gmnbio.io.files import StrPath, atomic


def write(adata: AnnData, path: StrPath) -> None:
    """Write `adata` as an .h5ad, or its ``obs`` as a table."""
    if Path(path).suffix != ".h5ad":
        return write_table(adata.obs.rename_axis("id").reset_index(), path)
    with atomic(path) as partial:
        adata.to_memory().write_h5ad(partial)


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write the columns of `frame` as .tsv or .csv."""
    with atomic(path) as partial:
        frame.to_csv(partial, sep="\t" if partial.suffix == ".tsv" else ",", index=False)
