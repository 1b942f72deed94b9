"""Preparing features ahead of an order."""

from collections.abc import Sequence

from anndata import AnnData

from gmnbio import settings
from gmnbio.pp.features import prepare_features
from gmnbio.pp.source import target


def prepare(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    values: str = "auto",
    batch_key: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    covariates: Sequence[str] = (),
    correct: str | Sequence[str] = "auto",
    redshift: str | None = None,
    key_added: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    """Turn the user's values into the features that are ordered, leaving the values as they are.

    Parameters
    ----------
    adata
        One row a sample. A backed matrix is streamed.
    layer
        The layer to use in place of ``X``.
    use_rep
        A key of ``obsm``, or ``"raw"``, to use in place of ``X``.
    values
        What the numbers are: counts, tpm, intensity, log, scaled, qpcr, embedding, catalog, spectra or
        pixels. ``"auto"`` judges from the numbers.
    batch_key
        A column of ``obs`` whose groups differ by a technical shift.
    features, exclude
        The only features to use, and features to leave out. ``"cell_cycle"`` names the usual human and
        mouse genes. A cell's depth still comes from all of its genes.
    covariates
        Columns of ``obs``, numeric or not, whose effect is no part of time and is taken out.
    correct
        What to undo in images or spectra: any of ``"shift"``, ``"turn"`` and ``"brightness"``, or ``"none"``.
        With ``"auto"``, the version that makes the best chain is taken.
    redshift
        For spectra, the column of ``obs`` that takes each to its rest frame. By default, one called
        ``redshift`` or ``z``, if it brings them in line.
    key_added
        The name in the keys written.
    copy
        Return a modified copy instead of changing `adata`.

    Returns
    -------
    Writes ``obsm["X_gmn"]`` and ``uns["gmn"]["transform"]``. Other descriptions of up to 2,000 samples,
    which vote on the order, go to ``obsm["X_gmn_views"]``.

    Examples
    --------
    >>> import anndata, numpy as np, gmnbio as gb
    >>> cells = anndata.AnnData(np.random.default_rng(0).poisson(2.0, (100, 60)))
    >>> gb.pp.prepare(cells)
    >>> cells.uns["gmn"]["transform"]["values"], cells.obsm["X_gmn"].shape
    ('counts', (100, 40))
    """
    chosen = settings.given(settings.named(locals(), [*settings.of("prepare"), "features"]))
    adata = target(adata, copy)
    prepared = prepare_features(adata, **settings.keywords(chosen, chosen))
    adata.obsm[f"X_{key_added}"] = prepared.features
    adata.obsm.pop(f"X_{key_added}_views", None)
    if prepared.views is not None:
        adata.obsm[f"X_{key_added}_views"] = prepared.views
    adata.uns[key_added] = {
        "transform": prepared.transform,
        "params": settings.record(chosen),
        "prepared": True,
    }
    return adata if copy else None
