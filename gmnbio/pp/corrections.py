"""Undoing what the instrument did to images and spectra: shift, turn, brightness, redshift and damage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from gmnbio.pp import damage, registration, spectra
from gmnbio.pp.images import chunks, of_peak, thumbnails
from gmnbio.pp.source import numbers

STEPS = ("shift", "turn", "brightness")


def _nothing() -> np.ndarray:
    return np.zeros(0, np.float32)


class Corrected(NamedTuple):
    values: np.ndarray
    errors: np.ndarray | None
    damaged: np.ndarray


@dataclass
class Correction:
    """What is done to each image or spectrum, by itself, before it becomes features."""

    shape: np.ndarray
    """(height, width, channels), or empty for spectra."""
    steps: str = ""
    """Those of `STEPS` that are taken, with commas between."""
    typical: np.ndarray = field(default_factory=_nothing)
    """The mean image, which stands in for pixels that are missing or trimmed; or the typical flux."""
    screens: bool = False
    """Whether to look for damage at all, which needs most samples to show something."""
    limits: np.ndarray = field(default_factory=_nothing)
    strays: np.ndarray = field(default_factory=_nothing)
    """The symptoms above which an image is damaged, and the digests of the strays that the fit found."""
    template: np.ndarray = field(default_factory=_nothing)
    """What images are shifted to match. Without one, their centre of contrast is moved to `home`."""
    home: np.ndarray = field(default_factory=_nothing)
    guides: np.ndarray = field(default_factory=_nothing)
    """What images are turned to match."""
    trim: np.ndarray = field(default_factory=_nothing)
    """The shares of the height and the width, at each edge, that are left out; empty to keep every pixel."""
    exposure: np.ndarray = field(default_factory=_nothing)
    """The mean and the standard deviation that every image is brought to."""
    wavelength: np.ndarray = field(default_factory=_nothing)
    rest_wavelength: np.ndarray = field(default_factory=_nothing)

    def __call__(
        self, block: np.ndarray, redshift: np.ndarray | None = None, errors: np.ndarray | None = None
    ) -> Corrected:
        """The rows of `block` corrected, with their errors. Damaged rows come back as zeros."""
        damaged = damage.is_blank(block) & self.screens
        if len(self.shape):
            values = np.empty(block.shape, np.float32) if self.steps else block
            for rows in chunks(block) if self.typical.size else ():
                images = self.images(block[rows])
                if self.limits.size:
                    damaged[rows] |= damage.is_damaged(images, self.limits, self.strays)
                if self.steps:
                    values[rows] = self._exposed(self._placed(images)).reshape(len(images), -1)
            errors = None if self.steps else errors
        else:
            # A spectrum with no value at all is unusable, as any such row is.
            damaged &= ~np.isnan(block).all(1)
            values, errors = self._spectra(block, redshift, errors)
        return Corrected(np.where(damaged[:, None], 0, values) if damaged.any() else values, errors, damaged)

    def images(self, block: np.ndarray) -> np.ndarray:
        """Rows as a stack without missing pixels."""
        if (missing := np.isnan(block)).any():
            block = np.where(missing, self.typical, block)
        return np.require(block, np.float32, "W").reshape(-1, *self.shape)

    def pose(self, small: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The shifts and the turns that bring thumbnails in line."""
        shifts = turns = None
        if self.template.size:
            shifts = registration.to_template(small, self.template)
        elif self.home.size:
            shifts = registration.to_centre(small) + self.home
        if self.guides.size:
            turns = registration.to_guides(registration.moved(small, shifts), self.guides)
        return shifts, turns

    def shown(self, height: int, width: int) -> np.ndarray:
        """The pixels that are kept: those that nearly every image still shows once it is in place."""
        if not self.trim.size:
            return np.ones((height, width), bool)
        down, across = (np.abs(np.arange(side) + 0.5 - side / 2) for side in (height, width))
        reach = (0.5 - self.trim) * (height, width)
        if self.guides.size:
            return np.hypot(down[:, None], across) < reach.min()
        return (down[:, None] < reach[0]) & (across < reach[1])

    def exposures(self, images: np.ndarray) -> np.ndarray:
        """(2, images): the mean and the standard deviation of the pixels that are kept."""
        kept = np.repeat(self.shown(*images.shape[1:3]), images.shape[3])
        weights, rows = (kept / kept.sum()).astype(np.float32), images.reshape(len(images), -1)
        level = np.einsum("ij,j->i", rows, weights)
        # Squares of values in physical units, such as 1e-20, would vanish in single precision.
        size = np.abs(rows).max(1) + np.finfo(np.float32).tiny
        squares = ((rows - level[:, None]) / size[:, None]) ** 2
        return np.stack([level, size * np.sqrt(np.einsum("ij,j->i", squares, weights))])

    def _placed(self, images: np.ndarray) -> np.ndarray:
        if self.steps == "brightness":
            return images
        return registration.moved(images, *self.pose(of_peak(thumbnails(images))))

    def _exposed(self, images: np.ndarray) -> np.ndarray:
        if self.exposure.size:
            level, spread = self.exposures(images)[..., None, None, None]
            images = (images - level) * (self.exposure[1] / np.where(spread > 0, spread, 1)) + self.exposure[
                0
            ]
        if not self.trim.size:
            return images
        return np.where(self.shown(*images.shape[1:3])[..., None], images, self.typical.reshape(self.shape))

    def _spectra(
        self, flux: np.ndarray, redshift: np.ndarray | None, errors: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if redshift is not None:
            observed = self.rest_wavelength * np.where(spectra.usable(redshift), 1 + redshift, 0)[:, None]
            flux = spectra.resampled(flux, self.wavelength, observed)
            errors = None if errors is None else spectra.resampled(errors, self.wavelength, observed)
        if self.steps:
            brightness = spectra.brightness(flux, self.typical)[:, None].astype(flux.dtype)
            flux, errors = flux / brightness, None if errors is None else errors / brightness
        return flux, errors


def corrected(
    adata: AnnData, rows: np.ndarray, values: np.ndarray, transform: Mapping[str, Any]
) -> np.ndarray:
    """`values`, which are the `rows` of ``adata.X``, as the fit saw them."""
    values = np.asarray(values, np.float32)
    if "correction" not in transform or values.shape[1] != len(transform["feature_names"]):
        return values
    redshift = numbers(adata.obs, transform["redshift"])[rows] if "redshift" in transform else None
    return Correction(**transform["correction"])(values, redshift).values
