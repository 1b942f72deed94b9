"""Results on disk: the whole AnnData, or a table with a row a sample."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.io.catalogs.writing import ASTROPY_FORMATS, write_with_units
from gmnbio.io.files import StrPath, output_ending
from gmnbio.io.h5 import write_h5ad
from gmnbio.io.partial import atomic
from gmnbio.io.tables.writing import SEPARATORS, write_table

ENDINGS = (".h5ad", *SEPARATORS, *ASTROPY_FORMATS)


def write(adata: AnnData, path: StrPath, *, copied: bool = False) -> None:
    """Write `adata` to `path`, whole or not at all.

    Parameters
    ----------
    adata
        The data, with or without results. A backed one is copied without being loaded.
    path
        An ``.h5ad`` holds everything. A ``.tsv``, ``.csv``, ``.fits`` or ``.ecsv`` has a row a sample: its
        id, the results, a column ``gmn_fate_NAME`` a lineage, a catalog's features and the annotations.
        FITS and ECSV keep the units.
    copied
        `path` comes from `atomic` and already holds a copy of a backed `adata`'s file.

    Returns
    -------
    Nothing. Writes `path`, and leaves `adata` as it is.

    Examples
    --------
    >>> import tempfile
    >>> import gmnbio as gb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gb.io.write(gb.read("data/praesepe_stars.csv"), f"{folder}/stars.tsv")
    """
    ending = output_ending(path, ENDINGS)
    if ending in SEPARATORS:
        return write_table(_results(adata), path)
    with atomic(path) as partial:
        if ending == ".h5ad":
            write_h5ad(adata, partial, copied and partial == Path(path))
        else:
            write_with_units(_results(adata), _units(adata), partial)


def _units(adata: AnnData) -> dict[str, str]:
    of_annotations = adata.uns.get("gmn_input", {}).get("units", {})
    return {**of_annotations.get("unit", {}), **adata.var.get("unit", {})}


def _results(adata: AnnData) -> pd.DataFrame:
    is_result = np.array([str(name).startswith("gmn_") for name in adata.obs], bool)
    fates = [
        pd.DataFrame(adata.obsm[key], adata.obs_names).add_prefix(
            key.replace("branch_probabilities", "fate_")
        )
        for key in adata.obsm
        if key.endswith("_branch_probabilities")
    ]
    parts = [adata.obs.loc[:, is_result], *fates, adata.obs.loc[:, ~is_result]]
    if adata.uns.get("gmn_input", {}).get("kind") == "catalog" and adata.X is not None:
        features = adata.to_df()
        parts.insert(-1, features.loc[:, ~features.columns.isin(adata.obs.columns)])
    table = pd.concat(parts, axis=1).rename(columns={"id": "id_annotation"})
    table = table.loc[:, ~table.columns.duplicated()]
    return table.rename_axis("id").reset_index()
