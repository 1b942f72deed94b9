"""Any supported input as an AnnData."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from gmnbio import settings
from gmnbio.errors import InputError
from gmnbio.io import formats, limits
from gmnbio.io.annotations import ensure_annotations, failed_cuts, mark_features
from gmnbio.io.catalogs.angles import mark_angles
from gmnbio.io.files import StrPath, reading, storable_text
from gmnbio.io.images.pixels import WORKING_SIZE
from gmnbio.io.metadata import id_columns, join_metadata
from gmnbio.io.options import Options
from gmnbio.io.tables.assembly import from_table
from gmnbio.io.tables.table import Table, as_ids, made_unique
from gmnbio.lookup import Finder

logger = logging.getLogger("gmnbio")


def read(
    path: StrPath,
    *,
    features: Sequence[str] | None = None,
    annotations: Sequence[str] = (),
    metadata: StrPath | None = None,
    id_column: str | None = None,
    samples: str = "auto",
    key: str | None = None,
    recipe: str | None = None,
    derived: Mapping[str, str] | None = None,
    cuts: Sequence[str] = (),
    errors: Mapping[str, str] | None = None,
    angles: Mapping[str, float] | None = None,
    image_size: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    backed: bool = False,
) -> AnnData:
    """Read cells, a catalog, spectra or images as an AnnData with one row a sample.

    Parameters
    ----------
    path
        A file, or a folder of images, of spectra, of 10x runs or of a Zarr store.
    features
        The columns to order by. By default all numeric ones but ids, flags, errors and times. Genes may
        be named by their symbols, and ``"cell_cycle"`` names the usual human and mouse genes.
    annotations
        Columns that belong in ``obs`` and not among the features, such as truth, time or batch.
    metadata
        A table of further annotations, joined by id.
    id_column
        The column that names the samples, if it is not found by its heading.
    samples
        Whether a table's samples are its ``"rows"`` or ``"columns"``; ``"auto"`` judges by the names.
    key
        The sheet, FITS extension, VOTable, array or 10x sub-folder to read, where there are several.
    recipe
        ``"cmd"`` orders Gaia sources by colour and absolute magnitude.
    derived
        New columns of a table, each with its expression: ``{"g_i": "g - i"}``.
    cuts
        Conditions such as ``"ruwe < 1.4"``. Rows that fail one are left out of the fit but still placed.
    errors
        For a feature, the column of its 1-sigma errors, if that is not found by its name.
    angles
        For a feature that wraps, its period. Right ascension and longitudes are known.
    image_size
        Larger images are scaled down until their longer side has this many pixels; 128 by default.
    decimal
        The decimal mark of a text table, where its numbers leave that open. The other mark then
        separates thousands.
    encoding
        The encoding of a text table that is not UTF-8.
    backed
        Leave the matrices of an .h5ad on disk.

    Returns
    -------
    The data, with NaN for missing values. ``uns["gmn_input"]`` holds their ``kind`` and ``notes`` on what
    was decided. Where they apply: ``var["gmn_feature"]``, ``var["unit"]``, ``var["wavelength"]``,
    ``var["period"]``, ``layers["gmn_error"]`` and ``obs["gmn_excluded"]``.

    Examples
    --------
    >>> import gmnbio as gb
    >>> stars = gb.read("data/praesepe_stars.csv")
    >>> stars.uns["gmn_input"]["kind"]
    'catalog'
    """
    asked = settings.record(settings.given(dict(locals()), settings.of("read")))  # Refuses invalid values.
    path = Path(path).expanduser()
    options = Options(
        features=settings.kinds.listed(features),
        annotations=settings.kinds.listed(annotations),
        id_column=id_column,
        samples=asked.get("samples", "auto"),
        key=asked.get("key"),
        recipe=asked.get("recipe"),
        derived=derived or {},
        errors=errors or {},
        image_size=asked.get("image_size", WORKING_SIZE),
        decimal=decimal,
        encoding=encoding,
        backed=backed,
    )
    with warnings.catch_warnings():
        # Duplicates are numbered and reported below.
        warnings.filterwarnings("ignore", ".* names are not unique")
        # Archives bend the standards, chiefly for units and padding; where data are missing, reading fails.
        warnings.filterwarnings("ignore", module="astropy")
        side = None if metadata is None else formats.load_metadata(Path(metadata).expanduser(), options)
        with reading(path):
            adata = _load(path, options, side, asked)
        notes = adata.uns["gmn_input"]["notes"]
        if side is not None and metadata is not None:
            join_metadata(adata, side, Path(metadata), id_column, notes)
        if not (adata.obs_names.is_unique and adata.var_names.is_unique):
            adata.obs_names = made_unique(adata.obs_names, "ids", notes)
            adata.var_names = made_unique(adata.var_names, "feature names", notes)
    mark_features(adata, options.features, notes)
    ensure_annotations(adata, options.annotations, options.features)
    if cuts:
        adata.obs["gmn_excluded"], said = failed_cuts(adata, cuts)
        notes += said
    mark_angles(adata, angles or {}, notes)
    notes[:] = dict.fromkeys(map(storable_text, notes))  # A file that gmnbio wrote has some already.
    about = adata.uns["gmn_input"]
    about["params"] = {**about.get("params", {}), **asked}
    for note in notes:
        logger.info(note)
    return adata


def _load(path: Path, options: Options, metadata: pd.DataFrame | None, asked: Mapping[str, Any]) -> AnnData:
    adata = formats.load(path, options)
    formats.check_options(path, asked, adata)
    if isinstance(adata, Table):
        candidates = {} if metadata is None else id_columns(metadata)
        adata = from_table(path, adata, options, [id_ for ids in candidates.values() for id_ in ids])
    elif options.id_column and (metadata is None or not Finder(metadata).first(options.id_column)):
        adata.obs_names = as_ids(adata.obs[Finder(adata.obs).require(options.id_column, "`id_column`")])
    if not adata.n_obs or not (adata.n_vars or adata.obsm):
        raise InputError(f"{path} is empty: it has {adata.n_obs} samples and {adata.n_vars} features.")
    limits.check_shape(path, *adata.shape)
    return adata
