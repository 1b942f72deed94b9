"""Spectra in their rest frame, and at a common brightness."""

import numpy as np
from scipy.ndimage import convolve1d, uniform_filter1d

from gmnbio.errors import InputError
from gmnbio.pp.images import unit

# Interpolation smooths each spectrum by another amount; smoothing them all by this kernel evens that out.
KERNEL = np.array([1, 4, 6, 4, 1]) / 16
# So many of the widest lines fill a spectrum; what is wider is continuum.
N_WIDEST = 10


def usable(redshift: np.ndarray) -> np.ndarray:
    """Catalogs write -1, -99 or the like for a redshift that is not known."""
    return np.isfinite(redshift) & (redshift > -1)


def rest_grid(wavelength: np.ndarray, redshift: np.ndarray) -> np.ndarray:
    """The observed grid, fitted to the rest wavelengths that all the spectra cover, but for outliers.

    Otherwise the ends that a spectrum lacks would give its redshift away. Where the redshifts range so
    widely that under half would be left, the median spectrum's range is kept, and the rest is missing.
    """
    if not usable(redshift).any():
        raise InputError("The column named by `redshift` holds no redshift; it needs numbers above -1.")
    stretch = np.log1p(redshift[usable(redshift)])
    low, middle, high = np.quantile(stretch, [0.05, 0.5, 0.95])
    bulk = stretch[np.abs(stretch - middle) <= high - low]
    low, high = bulk.min(), bulk.max()
    observed = np.log(wavelength)
    ends = np.array([observed.min(), observed.max()])
    common = ends - [low, high]
    kept = common if high - low < np.ptp(ends) / 2 else ends - middle
    # A hair inside, so that rounding leaves no end uncovered.
    return np.exp(np.interp(observed, ends, kept + np.array([1e-7, -1e-7])))


def rest_note(grid: np.ndarray, redshift: np.ndarray) -> str:
    note = f"Each spectrum was taken to its rest frame, from {grid.min():g} to {grid.max():g}."
    return note if usable(redshift).all() else f"{note} Those without a redshift have no time."


def lines(flux: np.ndarray) -> np.ndarray:
    """Each spectrum less its continuum, at one size; zero where it has no value."""
    known, width = ~np.isnan(flux), max(flux.shape[1] // N_WIDEST, 3)
    total, weight = (
        uniform_filter1d(part, width, output=float) for part in (np.nan_to_num(flux), 1.0 * known)
    )
    return unit(np.where(known, flux - total / np.where(known, weight, 1), 0))


def typical_flux(flux: np.ndarray) -> np.ndarray:
    """The mean absolute flux at each wavelength, had all the spectra the median brightness."""
    scale = brightness(flux, np.ones(flux.shape[1]))
    total = np.nansum(np.abs(flux) / scale[:, None], 0)
    return np.median(scale) * total / np.maximum((~np.isnan(flux)).sum(0), 1)


def brightness(flux: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Each spectrum's size against the typical one, over the wavelengths that it covers.

    Sizes are of absolute values, since a spectrum whose continuum was taken out has a mean of zero.
    """
    own, usual = np.nansum(np.abs(flux), 1, float), ~np.isnan(flux) @ typical.astype(float)
    return np.divide(own, usual, out=np.ones_like(own), where=(own > 0) & (usual > 0))


def resampled(rows: np.ndarray, wavelength: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each row at its own `wanted` wavelengths; NaN beyond those observed."""
    rising = np.argsort(wavelength)
    grid, result = wavelength[rising], np.empty(wanted.shape, rows.dtype)
    known = ~np.isnan(rows[:, rising])
    total, weight = (
        convolve1d(part, KERNEL) for part in (np.where(known, rows[:, rising], 0.0), 1.0 * known)
    )
    smooth = np.divide(total, weight, out=np.full(rows.shape, np.nan), where=known)
    for row, (flux, points) in enumerate(zip(smooth, wanted, strict=True)):
        result[row] = np.interp(points, grid, flux, np.nan, np.nan)
    return result
