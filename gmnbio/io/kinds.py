"""Whether samples are cells, a catalog, spectra, images or a plain table."""

from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from gmnbio.io import names
from gmnbio.lookup import are_genes, share


def kind_of(features: Sequence[str], columns: Sequence[str], ids: Sequence[str] = ()) -> str:
    """The kind of data, by names alone, so that every format of one table agrees."""
    if names.wavelengths(features):
        return "spectra"
    if are_genes(features):
        return "cells"
    if names.are_astronomical(columns):
        return "catalog"
    return "cells" if share(names.CELL, ids) > 0.5 else "table"


def described(adata: AnnData, kind: str, notes: Sequence[str] = (), **more: Any) -> AnnData:
    """Record in ``uns["gmn_input"]`` what kind of data this is and what was decided in reading it."""
    adata.uns["gmn_input"] = {"kind": kind, "notes": list(notes), **more}
    if kind == "spectra" and "wavelength" not in adata.var and (grid := names.wavelengths(adata.var_names)):
        adata.var["wavelength"] = grid
    return adata
