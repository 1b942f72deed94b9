"""A transform in the making."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeAlias

import numpy as np

from gmnbio.chain.device import side_by_side
from gmnbio.errors import InputError, listed
from gmnbio.lookup import REDSHIFT
from gmnbio.missing import without_placeholders
from gmnbio.pp._components import fit_projection
from gmnbio.pp._droplets import empty_below
from gmnbio.pp._expectation import Departures, Expectation
from gmnbio.pp._normalise import fit_normalisation
from gmnbio.pp.contest import asked_steps, brings_in_line, fit_correction
from gmnbio.pp.covariates import design_of, fit_terms
from gmnbio.pp.project import is_unlogged
from gmnbio.pp.recipes import GENE_VALUES, PANEL_COLUMNS, RECIPES
from gmnbio.pp.rows import Block, dense, stored_values, weighted_sums
from gmnbio.pp.sample import Sample, draw
from gmnbio.pp.source import Source, numbers
from gmnbio.pp.transform import Projection, circular_mean, unwrap
from gmnbio.pp.values import judge_source

Rows: TypeAlias = np.ndarray | slice
"""Some positions in the sample, or all of it."""

MIN_SAMPLES = 5
# Trial fits hold out a quarter each, until this many rows have shown how far the same kind departs from them.
N_FOLDS, HELD_ROWS = 4, 400
# A foreign sample departs by at least five standard deviations, squared, as a larger set of new samples shows
# rarer states of its own; and by this many times the error of the slopes.
LEAST_BAR, SHARED_ERRORS = 25.0, 4


class Fit:
    """The sample that a transform is fitted on, and the stages of the fit, which fill in `transform`."""

    def __init__(self, source: Source, eligible: np.ndarray, values: str) -> None:
        sample = draw(source, eligible)
        values, doubt = judge_source(source, sample.values) if values == "auto" else (values, "")
        self.source, self.recipe, self.least_total = source, RECIPES[values], 0.0
        self.said = [doubt] if doubt else []
        self.transform: dict[str, Any] = {
            "values": values,
            "unlogged": values in GENE_VALUES and is_unlogged(source),
            "feature_names": source.names.to_numpy(object),
            "shares": np.zeros(0),
            "image_shape": np.array(source.image_shape, int),
        }
        if self.recipe.steps.normalisation == "depth":
            sample, self.least_total = _without_empty_rows(source, sample, eligible, values == "counts")
            self.transform |= _depth_columns(source, sample)
        self.fewer, self.rows, self.order = sample.fewer(), sample.rows, sample.order
        self.values: Block = source.select(sample.values)
        self.totals = source.depths(sample.values)
        if np.isnan(stored_values(self.values)).sum() == np.prod(self.values.shape):
            raise InputError("Every value is missing, so there is nothing to order.")

    def correct(self, steps: str | Sequence[str], redshift: str | None, studied: Collection[str]) -> None:
        """Undo what the instrument did to images or spectra, and drop the damaged ones.

        A column that is `studied` is not taken for the `redshift` unasked.
        """
        source, values = self.source, self.transform["values"]
        if values not in ("pixels", "spectra"):
            if asked_steps(steps) or redshift:
                name = "redshift" if redshift else "correct"
                raise InputError(
                    f"`{name}` is for images or spectra, and these values are {values}; leave it out."
                )
            if asked_steps(steps) is not None:
                self.transform["correct"] = "none"  # For the images behind an embedding, which vote.
            return
        wavelength = (
            source.var["wavelength"].to_numpy(float)[source.columns] if "wavelength" in source.var else None
        )
        if not redshift and wavelength is not None and asked_steps(steps) is None:
            redshift = self._declared_redshift(wavelength, studied)
        if redshift:
            self.transform["redshift"] = redshift
        shifts = numbers(source.obs, redshift)[self.rows] if redshift else None
        correction, said = fit_correction(
            dense(self.values), source.image_shape, wavelength, correct=steps, redshift=shifts
        )
        self.said += said
        self.transform["correction"] = asdict(correction)
        self.values, _, damaged = correction(dense(self.values), shifts)
        if damaged.any():
            self.values, self.rows, self.totals = (
                self.values[~damaged],
                self.rows[~damaged],
                self.totals[~damaged],
            )

    def _declared_redshift(self, wavelength: np.ndarray, studied: Collection[str]) -> str | None:
        """The first column that has a redshift's name and brings the spectra in line."""
        for name in filter(REDSHIFT.fullmatch, map(str, self.source.obs.columns)):
            if name.casefold() in studied:
                self.said.append(
                    f"The column {name!r} has another use here, so it was not taken out as a redshift; "
                    "to take it out, name it with `redshift`."
                )
            elif brings_in_line(dense(self.values), wavelength, numbers(self.source.obs, name)[self.rows]):
                self.said.append(
                    f"The column {name!r} was taken for the redshift, since it brings the spectra in line; "
                    "if the shift is what you study, set `correct` to none."
                )
                return name
            else:
                self.said.append(
                    f"The column {name!r} does not bring most spectra in line, so it was not taken out as a "
                    "redshift; to take it out, name it with `redshift`."
                )
        return None

    def project(self, covariates: Sequence[str]) -> None:
        """Fit the normalisation and the projection. From here on, `values` are normalised."""
        obs, steps = self.source.obs.iloc[self.rows], self.recipe.steps
        if terms := fit_terms(obs, covariates):
            self.transform["covariates"] = terms
        self.design, self.period = design_of(obs, terms), self.source.periods[self.source.columns[self.order]]
        if not self.source.image_shape:
            self.values = self.values[:, self.order]
        normalise = fit_normalisation(self.values, steps.normalisation, self.totals)
        normalise.least_total = self.least_total
        self.values = normalise(self.values, totals=self.totals)
        self.total = normalise.total
        projection = self._projection(slice(None))
        projection.columns = self.order[projection.columns]
        self.transform |= {"normalisation": asdict(normalise), "projection": asdict(projection)}

    def expect(self, features: np.ndarray) -> Expectation:
        """Store what `features` lead one to expect of each column, and how far from it is familiar."""
        usable = np.isfinite(features[self.rows, 0])
        if not usable.all():
            self.values, self.totals, self.design = (
                self.values[usable],
                self.totals[usable],
                self.design[usable],
            )
        model = self._expectation(slice(None), features[self.rows[usable]])
        if min(self.values.shape) >= PANEL_COLUMNS and not self.recipe.steps.bounded:
            with suppress(InputError):  # The rows of the trial may be all alike.
                model.bar, familiar = self._limits(model)
                self.transform["projection"]["familiar"] = max(
                    self.transform["projection"]["familiar"], familiar
                )
        by_column, back = ("slopes", "finer", "spread", "noise"), np.argsort(self.order)
        self.transform["expectation"] = asdict(model) | {
            name: vars(model)[name][..., back] for name in by_column
        }
        return Expectation(**self.transform["expectation"])

    def _limits(self, model: Expectation) -> tuple[float, float]:
        """Bounds on the departure and on the unexplained variance of new samples of this kind."""
        rows = np.arange(min(len(self.totals), N_FOLDS * HELD_ROWS))
        fold = rows % N_FOLDS
        n_trials = min(math.ceil(N_FOLDS * HELD_ROWS / len(rows)), N_FOLDS)
        trials = side_by_side(
            lambda held: self._trial(rows[fold != held], rows[fold == held]), range(n_trials)
        )
        residuals, unexplained = map(np.concatenate, zip(*trials, strict=True))
        # The largest of a few values says little of the largest of many.
        doubt = 1 + 40 / len(rows)
        # New samples share the error of the slopes, which grows with the columns for each row.
        error = model.noise.sum() ** 2 / np.square(model.noise).sum() / len(self.totals)
        departure = np.quantile(Departures(residuals, model.noise).own, 0.97)
        bar = max(doubt * departure, LEAST_BAR + SHARED_ERRORS * doubt * error)
        return float(bar), float(doubt * np.quantile(unexplained, 0.99))

    def _trial(self, kept: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and the unexplained variance of the `held` rows, under a fit on the `kept` ones."""
        projection = self._projection(kept)
        chosen = self.values[: max(kept[-1], held[-1]) + 1][:, projection.columns]
        known, found = (
            projection(chosen[rows], self._depths(rows), None, self.design[rows]) for rows in (kept, held)
        )
        model = self._expectation(kept, known)
        return (
            model.residuals(self.values[held], found, self._depths(held), self.design[held]),
            projection.unexplained(chosen[held], found, self.design[held]),
        )

    def _depths(self, rows: Rows) -> np.ndarray | None:
        return self.totals[rows] if self.total else None

    def _part(self, rows: Rows) -> Block:
        return self.values if isinstance(rows, slice) else self.values[rows]

    def _projection(self, rows: Rows) -> Projection:
        return fit_projection(
            self._part(rows),
            self.recipe.steps,
            total=self.total,
            totals=self.totals[rows],
            design=self.design[rows],
            period=self.period,
            image_shape=self.source.image_shape,
        )

    def _expectation(self, rows: Rows, features: np.ndarray) -> Expectation:
        levels, is_catalog = self._part(rows), self.recipe.steps.bounded
        if is_catalog:
            levels = without_placeholders(dense(levels))
        if self.period.any():
            levels = unwrap(dense(levels), circular_mean(dense(levels), self.period), self.period)
        return Expectation.of(levels, features, self._depths(rows), self.design[rows], not is_catalog)

    def notes(self, features: np.ndarray) -> list[str]:
        n_used = len(self.transform["projection"]["columns"])
        values = self.transform["values"]
        is_genes = values in ("counts", "tpm", "qpcr") and self.source.kind == "cells"
        noun = {"pixels": "pixels", "spectra": "wavelengths"}.get(values, "genes" if is_genes else "columns")
        notes = [
            f"The values were taken as {self.recipe.description}.",
            f"{n_used:,} of {len(self.source.names):,} {noun} gave {features.shape[1]} components.",
            *self.said,
        ]
        if self.least_total:
            notes.append(
                f"{np.isnan(features[:, 0]).sum():,} samples with under {self.least_total:,.0f} counts were "
                "taken for empty droplets, and get no time."
            )
        if terms := self.transform.get("covariates"):
            notes.append(f"The effect of {listed(dict.fromkeys(terms['columns']))} was taken out.")
        return notes


def _depth_columns(source: Source, sample: Sample) -> dict[str, Any]:
    """The columns that depth is summed over, and each one's share, to scale new samples that lack some."""
    sums = weighted_sums(sample.values.T, np.ones(len(sample.rows)))[source.counted]
    found = {"shares": (sums / sums.sum()).astype(np.float32)}
    if len(source.counted) > len(source.columns):
        found["depth_names"] = source.var.index[source.counted].to_numpy(object)
    return found


def _without_empty_rows(
    source: Source, sample: Sample, eligible: np.ndarray, counts: bool
) -> tuple[Sample, float]:
    """A sample of the rows that hold something, and the total that those exceed."""
    totals = source.depths(sample.values)
    least = empty_below(totals) if counts else 0.0
    filled = totals > least
    if filled.sum() < MIN_SAMPLES:
        return (sample.where(totals > 0) if (totals > 0).any() else sample), 0.0
    has_more = len(sample.rows) < eligible.sum() and not filled.all()
    return (draw(source, eligible, least) if has_more else sample.where(filled)), least
