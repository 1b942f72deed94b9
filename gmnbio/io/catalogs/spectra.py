"""Spectra, each with wavelengths of its own, on one grid."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.io import names
from gmnbio.io.catalogs.units import unit_factor
from gmnbio.io.kinds import described
from gmnbio.lookup import Finder
from gmnbio.missing import without_placeholders

# A step this many times the usual one is a gap between detectors, which is not bridged.
_GAP = 5


class Spectrum(NamedTuple):
    """One spectrum or, where it is the only one given, rows of them on one grid."""

    wavelength: np.ndarray
    flux: np.ndarray
    error: np.ndarray | None = None
    unit: str | None = None
    flux_unit: str | None = None
    redshift: float = np.nan


def spectral_columns(columns: Sequence[str]) -> tuple[str | None, str | None, str | None]:
    """Which of `columns` hold the wavelengths, the flux and its error."""
    grid = next(filter(names.WAVELENGTH_HEADING.fullmatch, columns), None)
    others = [name for name in columns if name != grid and not names.ANNOTATION.fullmatch(name)]
    # Many columns of other names are a table of spectra, and not one.
    guesses = [name for name in others if "flux" in name.lower()] + others * (len(others) <= 4)
    flux = Finder(others).first("flux", "spectrum", *guesses)
    errors = [*names.error_spellings(flux or ""), "error", "err", "sigma", "uncertainty", "ivar", "flux_ivar"]
    return grid, flux, Finder(columns).first(*errors)


def spectrum_of(columns: Mapping[str, Any], grid: str, flux: str, error: str | None) -> Spectrum:
    """The spectrum in the named columns, which may hold logarithms of wavelengths and inverse variances."""

    def floats(name: str) -> np.ndarray:
        return np.ma.filled(np.ma.asarray(columns[name]).astype(float), np.nan)

    with np.errstate(all="ignore"):
        sigma = None if error is None else floats(error) ** (-0.5 if "ivar" in error.lower() else 1)
    is_log = grid.lower().startswith("log")
    return Spectrum(
        10 ** floats(grid) if is_log else floats(grid), floats(flux), sigma, "Angstrom" if is_log else None
    )


def from_spectra(spectra: Sequence[Spectrum], notes: list[str], obs: pd.DataFrame | None = None) -> AnnData:
    """One row a spectrum, with NaN where it has no valid point."""
    unit, flux_unit = (
        next(filter(None, (getattr(s, key) for s in spectra)), None) for key in ("unit", "flux_unit")
    )
    spectra = [_in_units(spectrum, unit, flux_unit) for spectrum in spectra]
    grid = spectra[0].wavelength
    if any(s.wavelength.shape != grid.shape or not np.allclose(s.wavelength, grid, 1e-7, 0) for s in spectra):
        grid = _common_grid([s.wavelength for s in spectra])
        spectra = [_resampled(spectrum, grid) for spectrum in spectra]
        notes.append(
            f"The spectra differ in their wavelengths, and were resampled to {len(grid):,} points "
            f"from {grid[0]:g} to {grid[-1]:g}, the range that most of them cover."
        )
    var = pd.DataFrame({"wavelength": grid}, index=names.of_wavelengths(grid))
    adata = AnnData(np.vstack([s.flux for s in spectra]), obs=obs, var=var)
    if any(s.error is not None for s in spectra):
        adata.layers["gmn_error"] = np.vstack(
            [grid * np.nan if s.error is None else s.error for s in spectra]
        )
    if not np.isnan(redshifts := [s.redshift for s in spectra]).all():
        adata.obs["redshift"] = without_placeholders(np.array(redshifts))
        notes.append("The files' redshifts are the column 'redshift'.")
    about = {"units": pd.DataFrame({"unit": [unit]}, ["wavelength"])} if unit else {}
    return described(adata, "spectra", notes, **about)


def _in_units(spectrum: Spectrum, unit: str | None, flux_unit: str | None) -> Spectrum:
    """The spectrum in the given units, without its placeholders and its points of no weight."""
    stretch, scale = unit_factor(spectrum.unit, unit) or 1, unit_factor(spectrum.flux_unit, flux_unit) or 1
    if np.isnan(stretch * scale):
        own, usual = (spectrum.unit, unit) if np.isnan(stretch) else (spectrum.flux_unit, flux_unit)
        raise InputError(f"Some spectra are in {own} and others in {usual}; convert them to one unit.")
    flux = without_placeholders(np.array(spectrum.flux, float), counts=True) * scale
    error = spectrum.error
    if error is not None:
        flux[np.isinf(error)] = np.nan
        error = np.where(np.isfinite(error) & (error >= 0), error * scale, np.nan)
    return spectrum._replace(wavelength=spectrum.wavelength * stretch, flux=flux, error=error)


def _common_grid(grids: Sequence[np.ndarray]) -> np.ndarray:
    """The median range at the median sampling; even in the logarithm, where a redshift is a shift."""
    known = [grid[grid > 0] for grid in grids if (grid > 0).any()]
    low, high = np.median([(grid.min(), grid.max()) for grid in known], 0)
    inside = np.array([((grid >= low) & (grid <= high)).sum() for grid in known])
    if np.mean(inside < 2) > 0.1 or np.median(inside) < names.MIN_SPECTRUM:
        raise InputError(
            f"{(inside < 2).sum():,} spectra lie outside {low:g} to {high:g}, where the others are; "
            "give their wavelengths one unit, or order the two sets apart."
        )
    return np.geomspace(low, high, int(np.median(inside)))


def _resampled(spectrum: Spectrum, grid: np.ndarray) -> Spectrum:
    """Interpolate, after averaging over as many points as fall on one of `grid`."""
    wavelength, rising = np.unique(spectrum.wavelength, return_index=True)
    wavelength, rising = wavelength[wavelength > 0], rising[wavelength > 0]
    if len(wavelength) < names.MIN_SPECTRUM:
        return spectrum._replace(flux=grid * np.nan, error=None)
    steps = np.diff(np.log(wavelength))
    usual = np.median(steps)
    window = np.ones(int(min(np.log(grid[1] / grid[0]) / usual, len(steps)) / 2) * 2 + 1)
    step_at = steps[np.clip(np.searchsorted(wavelength, grid) - 1, 0, len(steps) - 1)]

    def onto_grid(values: np.ndarray) -> np.ndarray:
        values = values[rising]
        total, count = (np.convolve(v, window, "same") for v in (np.nan_to_num(values), ~np.isnan(values)))
        mean = total / np.where(count > 0, count, np.nan)
        return np.where(step_at > _GAP * usual, np.nan, np.interp(grid, wavelength, mean, np.nan, np.nan))

    error = None if spectrum.error is None else np.sqrt(onto_grid(spectrum.error**2) / len(window))
    return spectrum._replace(flux=onto_grid(spectrum.flux), error=error)
