"""Choosing the correction: plain and corrected samples compete by how well each makes a chain."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmnbio.errors import InputError
from gmnbio.pp import damage, registration, spectra
from gmnbio.pp.chains import MIN_JUDGED, N_JUDGED, Version
from gmnbio.pp.corrections import STEPS, Correction
from gmnbio.pp.images import MIN_SIDE, blurred, border, chunks, thumbnails

N_GUIDES, N_SCREENED = 100, 1000
# Each correction must make the chain this much better. On clean films chance gives up to a tenth.
MARGIN = 1.15
# Less is asked of brightness in a film: it resamples nothing, and the film is a chain without it.
GENTLE = 1.03
# Shares of a side: beyond one, a shift is movement through the scene; the other is the most that is trimmed.
SHAKE, TRIM = 0.2, 0.125
# A border that varies less than this, against the whole image, is ground, and can be extended unharmed.
QUIET = 0.1
# A number whose correction leaves less than this share of the variation could lead the order.
LEADING = 0.85
# And one whose correction leaves more than this does nothing.
IDLE = 0.97
# Lines that are in line make up more of the mean spectrum, by this share of the variance at the least.
CHANCE = 0.01
# Shares of their own contrast by which copies of one sample may differ once resampled, or merely rescaled.
RESAMPLING, ROUNDING = 0.07, 0.001
# Turns in two opposite groups give 1, and turns at random or all alike about 0.
FOLDED = 0.4


class Entry(NamedTuple):
    """A correction in the contest, with the samples as it leaves them."""

    correction: Correction
    version: Version
    numbers: dict[str, np.ndarray]
    """For a step that takes a single number out of each sample, that number."""

    @property
    def steps(self) -> set[str]:
        return set(self.correction.steps.split(",")) - {""}

    @property
    def moves(self) -> bool:
        return bool(self.steps - {"brightness"})

    @property
    def is_more_than_noise(self) -> bool:
        return self.version.differs_by(RESAMPLING if self.moves else ROUNDING)


def fit_correction(
    sample: np.ndarray,
    image_shape: Sequence[int],
    wavelength: np.ndarray | None,
    *,
    correct: str | Sequence[str] = "auto",
    redshift: np.ndarray | None = None,
) -> tuple[Correction, list[str]]:
    """The correction for images, or else for spectra, like the rows of `sample`; and notes on it.

    The rows come in random order, so that the first of them stand for all.
    """
    asked, shape = asked_steps(correct), np.array(image_shape, int)
    what = "images" if len(shape) else "samples" if wavelength is None else "spectra"
    plain, notes = Correction(shape, screens=bool(damage.is_blank(sample).mean() < 0.5)), []
    if wavelength is not None:
        plain = replace(plain, wavelength=wavelength)
    if asked and not len(shape) and asked != {"brightness"}:
        raise InputError("Only images can be corrected for shift or turn; for spectra, give `redshift`.")
    if redshift is not None:
        if len(shape) or wavelength is None or wavelength.min() <= 0:
            raise InputError(
                '`redshift` needs spectra with wavelengths, as column names or var["wavelength"].'
            )
        plain = replace(plain, rest_wavelength=spectra.rest_grid(wavelength, redshift))
        notes.append(spectra.rest_note(plain.rest_wavelength, redshift))
    if asked == set():
        return plain, notes
    if len(shape):
        plain = _screening(plain, sample[:N_SCREENED])

    head = slice(2 * N_JUDGED)
    rows, _, damaged = plain(sample[head], None if redshift is None else redshift[head])
    rows = rows[~damaged & ~np.isnan(rows).all(1)]
    # Repeats of one sample would pass for short steps.
    rows = rows[np.sort(np.unique(damage.digests(rows), True)[1])[:N_JUDGED]]
    judgeable = (
        len(rows) >= MIN_JUDGED and plain.screens and min(shape[:2], default=rows.shape[1]) >= MIN_SIDE
    )
    if not len(rows) or not (asked or judgeable):
        return plain, notes
    every = _image_entries(plain, rows, asked) if len(shape) else _spectrum_entries(plain, rows)
    entries = _smoothest(entry for entry in every if asked in (None, entry.steps))
    winner = entries[0] if asked else _winner(entries)
    steps = " and ".join(step for step in STEPS if step in winner.steps)
    if asked:
        notes.append(f"The {what} were corrected for {steps}, as asked.")
    elif steps:
        notes.append(
            f"The {what} make a better chain once corrected for {steps}, and were ordered so; "
            "if that is what you study, set `correct` to none."
        )
    else:
        notes.append(f"The plain {what} were ordered, since no correction made a better chain.")
    return winner.correction, notes


def brings_in_line(flux: np.ndarray, wavelength: np.ndarray, redshift: np.ndarray) -> bool:
    """Whether spectra are more alike in the rest frames that `redshift` gives, and still differ there.

    Archives also give the redshifts of spectra that they have already shifted.
    """
    known = spectra.usable(redshift)
    rows = np.flatnonzero(known & ~damage.is_blank(flux))[:N_JUDGED]
    if known.mean() <= 0.5 or len(rows) < 3 or flux.shape[1] < MIN_SIDE or wavelength.min() <= 0:
        return False
    stretch, grid = 1 + redshift[rows, None], spectra.rest_grid(wavelength, redshift)
    # Both are resampled, since that smooths them.
    rest, observed = (
        Version(spectra.lines(spectra.resampled(flux[rows], wavelength, grid * factor)))
        for factor in (stretch, np.full_like(stretch, np.median(stretch)))
    )
    return rest.variation < observed.variation - CHANCE and rest.differs_by(RESAMPLING)


def asked_steps(correct: str | Sequence[str]) -> set[str] | None:
    """The steps that the setting `correct` names, or None if they are to compete."""
    words = set(map(str.strip, (correct if isinstance(correct, str) else ",".join(correct)).split(",")))
    if words == {"auto"}:
        return None
    if words != {"none"} and not words <= set(STEPS):
        raise InputError(f"Unknown `correct` {correct!r}; choose auto, none, or any of {', '.join(STEPS)}.")
    return words - {"none"}


def _winner(entries: list[Entry]) -> Entry:
    """The best chain. The first of `entries` is the plain one."""
    left = {entry.correction.steps: entry.version.variation for entry in entries}
    # Turning also gathers a round thing that is merely off centre, and leaves its distance to pass for time.
    if "turn" in left and min(left["turn"], left["shift,turn"]) > IDLE * left["shift"]:
        entries = [entry for entry in entries if "turn" not in entry.steps]
    lit = [entry for entry in entries if "brightness" in entry.steps]
    # Judged with all else corrected, lest jitter pass for what a fading star holds besides its light.
    steady = min(lit, key=lambda entry: entry.version.variation)
    field = entries
    # Samples that share no pattern, as flattened spectra, are only scattered by brightness: it makes no axis.
    scattered = (
        steady.version.variation > 0.5 and steady.is_more_than_noise and not entries[0].version.is_film
    )
    if scattered or _is_nuisance("brightness", steady, entries):
        field = lit
    elif not steady.is_more_than_noise:
        field = [entry for entry in entries if "brightness" not in entry.steps or entry.version.is_thread]
    still = field[0]
    if still.version.is_film:
        field = [still, *filter(_keeps_a_film, field[1:])]
    turned = [entry for entry in field if "turn" in entry.steps]
    if turned and _is_nuisance("turn", best := max(turned, key=_merit), entries):
        return best
    if still.version.is_film:
        # Moving a film's frames can shorten its steps by folding it, or by taking out a pan.
        least = np.inf if still.version.is_thread else still.version.elongation
        field = [entry for entry in field if not entry.moves or entry.version.elongation > least]
        # A turn must not bring back a shift that was thrown out, nor take out the sweep of a pan.
        lengths = {frozenset(entry.steps): entry.version.elongation for entry in field}
        field = [
            entry
            for entry in field
            if entry.version.elongation >= lengths.get(frozenset(entry.steps - {"turn"}), np.inf)
        ]
    return max(field, key=_merit)


def _is_nuisance(step: str, entry: Entry, entries: list[Entry]) -> bool:
    """Whether `step` takes out a number that could lead the order, yet has nothing to do with what is left.

    Any single number can be sorted, so a wide scatter in brightness or in turn makes a fine chain by itself.
    """
    without = next(other for other in entries if other.steps == entry.steps - {step})
    leads = entry.version.variation < LEADING * without.version.variation
    return leads and entry.is_more_than_noise and entry.version.is_unrelated_to(entry.numbers[step])


def _merit(entry: Entry) -> float:
    gentle = GENTLE if entry.version.is_film else MARGIN
    return entry.version.chain / math.prod(gentle if step == "brightness" else MARGIN for step in entry.steps)


def _keeps_a_film(entry: Entry) -> bool:
    """Whether a correction leaves something to order, and does not just lay half a path on the other half."""
    phases = np.exp(1j * entry.numbers.get("turn", np.zeros(1)))
    return entry.is_more_than_noise and abs(np.mean(phases**2)) - abs(np.mean(phases)) < FOLDED


def _smoothest(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for each set of steps. A template can snap from one part of a changing thing to another."""
    alike: dict[str, list[Entry]] = {}
    for entry in entries:
        alike.setdefault(entry.correction.steps, []).append(entry)
    return [max(group, key=lambda entry: entry.version.smoothness) for group in alike.values()]


def _screening(plain: Correction, sample: np.ndarray) -> Correction:
    """`plain` with what it needs to find damaged frames like those of `sample`."""
    known = ~np.isnan(sample)
    typical = np.where(known, sample, 0).sum(0) / np.maximum(known.sum(0), 1)
    typical[~known.any(0)] = np.median(typical)
    plain = replace(plain, typical=typical.astype(np.float32))
    images = plain.images(sample[~damage.is_blank(sample)])
    if not plain.screens or len(images) < MIN_JUDGED or plain.shape[:2].min() < MIN_SIDE:
        return plain
    measured = np.concatenate([damage.symptoms(images[rows]) for rows in chunks(images)])
    limits = damage.fit_limits(measured)
    images = images[(measured <= limits).all(1)]
    return replace(plain, limits=limits, strays=damage.digests(images)[damage.strays(images)])


def _spectrum_entries(plain: Correction, flux: np.ndarray) -> Iterator[Entry]:
    typical = spectra.typical_flux(flux)
    brightness = spectra.brightness(flux, typical)
    even = flux / brightness[:, None]
    known = ~np.isnan(even)
    even = np.where(known, even, np.nansum(even, 0) / np.maximum(known.sum(0), 1)) / (typical.max() or 1)
    yield Entry(plain, Version(even * brightness[:, None]), {})
    yield Entry(
        replace(plain, steps="brightness", typical=typical), Version(even), {"brightness": brightness}
    )


def _image_entries(plain: Correction, rows: np.ndarray, asked: set[str] | None) -> Iterator[Entry]:
    images = plain.images(rows)
    small = thumbnails(images / np.abs(images).max())
    busy = (border(small).std(1).mean(1) > QUIET * small.std((1, 2)).mean(1)).any()
    exposure = np.median(plain.exposures(images), 1).astype(np.float32)
    for placing, shifts, turns in _placings(plain, small, asked):
        if placing.steps and busy:
            reach = np.zeros(2) if shifts is None else np.abs(shifts).max(0)
            placing = replace(placing, trim=np.minimum(reach, TRIM))
        placed = blurred(registration.moved(small, shifts, turns), 0.5)
        level, spread = placing.exposures(placed)
        kept = placed[:, placing.shown(*small.shape[1:3])].reshape(len(small), -1)
        numbers = {"brightness": spread} | ({} if turns is None else {"turn": turns})
        yield Entry(placing, Version(kept), numbers)
        lit = replace(placing, steps=f"{placing.steps},brightness".lstrip(","), exposure=exposure)
        yield Entry(lit, Version((kept - level[:, None]) / np.where(spread > 0, spread, 1)[:, None]), numbers)


def _placings(
    plain: Correction, small: np.ndarray, asked: set[str] | None
) -> Iterator[tuple[Correction, np.ndarray | None, np.ndarray | None]]:
    """The ways of bringing images in line, with the shifts and turns that they make."""
    shiftings = [plain]
    if asked is None or "shift" in asked:
        # A template suits a scene, and the centre of contrast a thing that changes its shape.
        shiftings.append(replace(plain, steps="shift", template=registration.fit_template(small[:N_GUIDES])))
        shiftings.append(replace(plain, steps="shift", home=-np.median(registration.to_centre(small), 0)))
    for shifting in shiftings:
        shifts = shifting.pose(small)[0]
        if shifting.template.size and shifts is not None and np.mean(np.abs(shifts) > SHAKE) > 0.02:
            continue
        yield shifting, shifts, None
        if asked is None or "turn" in asked:
            if shifting.home.size and shifts is not None:  # Turns are about the middle.
                shifts, shifting = shifts - shifting.home, replace(shifting, home=np.zeros(2))
            centred = registration.moved(small, shifts)
            guides = registration.fit_guides(centred[:N_GUIDES])
            turning = replace(shifting, steps=f"{shifting.steps},turn".lstrip(","), guides=guides)
            yield turning, shifts, registration.to_guides(centred, guides)
