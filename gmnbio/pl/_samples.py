"""The samples themselves, in order: images as a strip and spectra as a stack."""

from math import ceil

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas
from gmnbio.pl.pictures import as_fitted, thumbnails
from gmnbio.pl.style import label, time_colours, time_label, unit_of

_STRIP_COLUMNS = 8
# A curve with more points than a page has pixels only makes the file larger.
_MOST_WAVELENGTHS = 1000


def strip(
    adata: AnnData,
    *,
    n: int = 24,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw images evenly spaced along the order, as the fit corrected them, each over its pseudotime.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    n
        How many to draw.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> frames = gb.read("data/cockatoo_frames")
    >>> gb.tl.pseudotime(frames, root="img82.png")
    >>> ax = gb.pl.strip(frames, n=8, show=False)
    """
    result = Ordered(adata, key)
    rows = _spaced(result, n)
    pictures = thumbnails(result, rows)
    height = pictures[0].height / pictures[0].width
    columns = min(_STRIP_COLUMNS, len(rows))
    pitch, lines = height + 0.24, ceil(len(rows) / columns)
    with canvas(ax, show, save, (10, min(10, 0.2 + 9.4 * lines * pitch / columns))) as ax:
        for place, (row, picture) in enumerate(zip(rows, pictures, strict=True)):
            left, top = 1.04 * (place % columns), pitch * (place // columns)
            ax.imshow(picture, extent=(left, left + 1, top + height, top), interpolation="none")
            ax.text(left + 0.5, top + height + 0.04, f"{result.time[row]:.2f}", ha="center", va="top")
        ax.set(xlim=(0, 1.04 * columns), ylim=(pitch * lines, 0))
        ax.set_axis_off()
    return ax


def spectra(
    adata: AnnData,
    *,
    n: int = 24,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw spectra evenly spaced along the order, as the fit corrected them, the earliest at the top.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    n
        How many to draw.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> import anndata, numpy as np
    >>> line = np.linspace(20, 40, 50)[:, None]
    >>> spectra = anndata.AnnData(1 + np.exp(-((np.arange(60) - line) ** 2) / 50))
    >>> gb.tl.pseudotime(spectra, root="0", values="spectra")
    >>> ax = gb.pl.spectra(spectra, n=8, show=False)
    """
    result = Ordered(adata, key)
    rows, columns = _spaced(result, n), result.features
    wavelength = np.asarray(adata.var.get("wavelength", np.arange(adata.n_vars)), dtype=float)
    name = unit_of(result, "wavelength") if "wavelength" in adata.var else "column"
    if len(rest := result.info["transform"].get("correction", {}).get("rest_wavelength", ())) == adata.n_vars:
        wavelength, name = np.asarray(rest), f"rest {name}"
    stride = ceil(len(columns) / _MOST_WAVELENGTHS)
    columns = columns[np.argsort(wavelength[columns])][::stride]
    flux = as_fitted(result, rows)[:, columns].astype(float)
    flux -= np.nanmedian(flux, axis=1, keepdims=True)
    step = np.median(np.nanstd(flux, axis=1)) * 1.5 or 1
    lines = [np.column_stack([wavelength[columns], one - place * step]) for place, one in enumerate(flux)]
    with canvas(ax, show, save, (10, 5.5)) as ax:
        stack = LineCollection(lines, array=result.time[rows], linewidths=0.9, **time_colours(result))
        ax.add_collection(stack)
        ax.margins(0.01, 0.02)
        ax.set(xlabel=label(name, 48), ylabel="flux + offset", yticks=[])
        ax.figure.colorbar(stack, ax=ax, label=time_label(result), shrink=0.8, aspect=35).ax.invert_yaxis()
    return ax


def _spaced(result: Ordered, n: int) -> np.ndarray:
    if n < 1:
        raise InputError(f"`n` cannot be {n}; give at least 1.")
    return result.evenly(n)
