"""A stored transform, matched to the columns of one matrix."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gmnbio.chain.device import allowed_threads
from gmnbio.errors import InputError, listed
from gmnbio.pp._expectation import Expectation, Guess
from gmnbio.pp.corrections import Correction
from gmnbio.pp.covariates import design_of
from gmnbio.pp.images import resized
from gmnbio.pp.rows import Block, count_nonzero, dense, each_block, rows_at, stored_values, weighted_sums
from gmnbio.pp.source import Source, numbers
from gmnbio.pp.transform import Normalisation, Projection

# With less of a model's features than this, predicting the rest is guesswork.
MIN_MATCHED = 0.2
# The same for the share of the signal that a panel of features holds, where the model can tell it.
MIN_SIGNAL = 0.5
# In fewer columns than this, the features hold all there is to predict the others from.
WIDE_COLUMNS = 64


class Projected(NamedTuple):
    features: np.ndarray
    """NaN in a row with nothing to go by; infinite in a damaged image or spectrum."""
    notes: list[str]
    strange: np.ndarray
    """Rows that differ from those fitted on in ways that the features do not show."""


class Inputs(NamedTuple):
    """Some rows, corrected and ready to be normalised."""

    values: Block
    found: np.ndarray
    """The position in `values` of each of the model's features."""
    totals: np.ndarray | None
    design: np.ndarray
    errors: np.ndarray | None
    damaged: np.ndarray


class Projector:
    def __init__(self, source: Source, transform: Mapping[str, Any]) -> None:
        self.source, self.transform = source, transform
        self.normalise = Normalisation(**transform["normalisation"])
        self.projection = Projection(**transform["projection"])
        self.expectation = Expectation(**transform["expectation"]) if "expectation" in transform else None
        self.shape = tuple(transform["image_shape"])
        self.resize = bool(self.shape and source.image_shape and source.image_shape != self.shape)
        self.redshift = numbers(source.obs, transform["redshift"]) if "redshift" in transform else None
        names, used = transform["feature_names"], self.projection.columns
        self.found = np.arange(len(names)) if self.resize else source.match(names)
        self.present = self.found >= 0
        self.absent = names[np.sort(used[~self.present[used]])]
        self.detected = np.zeros(source.matrix.shape[0], np.int32)
        """How many of the chosen columns are not zero in each row, once `all_rows` has read it."""
        self.guess = None
        is_panel = len(names) > WIDE_COLUMNS and len(self.absent) > len(used) / 2 and self.present.any()
        if self.expectation and is_panel:
            self.guess = Guess(self.expectation, self.present)
        if self.guess.share < MIN_SIGNAL if self.guess else len(self.absent) > (1 - MIN_MATCHED) * len(used):
            held = f", and the rest hold only {self.guess.share:.0%} of its signal" if self.guess else ""
            raise InputError(
                f"{len(self.absent):,} of the model's {len(used):,} features are not in the new data{held}; "
                f"it lacks {listed(self.absent, 5)}. Match their names, or fit on the shared `features`."
            )
        self.depth_weights = None
        if self.normalise.total:
            counted = source.match(transform["depth_names"]) if "depth_names" in transform else self.found
            self.depth_weights = np.zeros(len(source.var))
            self.depth_weights[counted[counted >= 0]] = 1 / (1 - transform["shares"][counted < 0].sum())

    def all_rows(self, *, screen: bool = False) -> Projected:
        """The features of every row, before any batch's shift is taken out."""
        n_rows = self.source.matrix.shape[0]
        features = np.empty((n_rows, len(self.projection.variance)), np.float32)
        strange, n_missing = np.zeros(n_rows, bool), []

        def work(rows: slice, block: Block) -> None:
            inputs = self.inputs(block, rows)
            features[rows], chosen = self.features(inputs)
            n_missing.append(np.isnan(stored_values(chosen)).sum() - block.shape[0] * len(self.absent))
            self.detected[rows] = count_nonzero(chosen)
            if screen:
                unexplained = self.projection.unexplained(chosen, features[rows], inputs.design)
                strange[rows] = unexplained > self.projection.familiar

        each_block(work, self.source.matrix, "Preparing", allowed_threads())
        return Projected(features, self._notes(sum(n_missing)), strange)

    def inputs(self, block: Block, rows: slice | np.ndarray) -> Inputs:
        """From `block`, which holds the source's `rows`."""
        found, errors, damaged = self.found, None, np.zeros(block.shape[0], bool)
        if self.resize:
            images = dense(block).reshape(-1, *self.source.image_shape)
            block = resized(images, self.shape, mode="bilinear", antialias=True)
        elif self.source.errors is not None:
            errors = dense(rows_at(self.source.errors, rows))
        if "correction" in self.transform:
            if not np.array_equal(found, np.arange(block.shape[1])):
                block = np.where(self.present, dense(block)[:, found], np.float32("nan"))
                errors, found = None if errors is None else errors[:, found], np.arange(len(found))
            redshift = None if self.redshift is None else self.redshift[rows]
            block, errors, damaged = Correction(**self.transform["correction"])(
                dense(block), redshift, errors
            )
        totals = None if self.depth_weights is None else weighted_sums(block, self.depth_weights)
        design = design_of(self.source.obs.iloc[rows], self.transform.get("covariates", {}))
        return Inputs(block, found, totals, design, errors, damaged)

    def levels(self, inputs: Inputs, columns: np.ndarray) -> Block:
        """The normalised values of some of the model's features; NaN in those that the source lacks."""
        levels = self.normalise(inputs.values, inputs.found[columns], inputs.totals)
        known = self.present[columns]
        return levels if known.all() else np.where(known, dense(levels), np.float32("nan"))

    def features(self, inputs: Inputs) -> tuple[np.ndarray, Block]:
        """The features, and the normalised values of the chosen columns."""
        columns, totals, errors = self.projection.columns, inputs.totals, None
        chosen = filled = self.levels(inputs, columns)
        if inputs.errors is not None:
            errors = inputs.errors[:, inputs.found[columns]]
            if self.normalise != Normalisation():
                higher = dense(inputs.values[:, inputs.found[columns]]) + errors
                errors = np.abs(self.normalise(higher, totals=totals) - dense(chosen))
        if self.guess:
            panel = self.levels(inputs, np.flatnonzero(self.present))
            filled = np.where(
                self.present[columns], chosen, self.guess(panel, totals, inputs.design, columns)
            )
        features = self.projection(filled, totals, errors, inputs.design)
        if totals is not None:
            features[totals <= self.normalise.least_total] = np.nan
        features[inputs.damaged] = np.inf
        return features, chosen

    def _notes(self, n_missing: int) -> list[str]:
        notes = []
        if len(self.absent):
            notes.append(
                f"{len(self.absent):,} of the model's features are missing, and were predicted: "
                f"{listed(self.absent)}."
            )
        if self.guess:
            notes.append(
                f"The features that are there hold about {self.guess.share:.0%} of the model's signal."
            )
        if n_missing > 0:
            notes.append(f"{n_missing:,} missing values were predicted from the rest of their rows.")
        if self.resize:
            notes.append("The images were resized to the model's size.")
        elif self.source.errors is not None:
            notes.append("Each value was trusted as far as its measurement error allows.")
        return notes
