"""Other descriptions of up to 2,000 samples, which vote on the order.

They lie side by side, as ``transform["views"]`` names them, in a sparse matrix that is empty for other rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from scipy import sparse
from scipy.stats import rankdata

from gmnbio.chain import Views
from gmnbio.chain.device import side_by_side
from gmnbio.missing import without_placeholders
from gmnbio.pp._components import components
from gmnbio.pp._projector import Inputs, Projector
from gmnbio.pp.covariates import design_of, members
from gmnbio.pp.descriptors import image_views
from gmnbio.pp.recipes import PANEL_COLUMNS, RECIPES
from gmnbio.pp.rows import dense, rows_at, stored_values
from gmnbio.pp.sample import Sample
from gmnbio.pp.source import image_shape
from gmnbio.pp.transform import unwrap

# The engine fits on fewer rows than this. A view has `WIDTH` columns of the matrix, and may leave some empty.
N_ROWS, N_COLUMNS, N_COMPONENTS, WIDTH = 2000, 2000, 20, 40
# With fewer columns, correlations between samples are mostly noise.
MIN_COHERENT = 30


def _levelled(values: np.ndarray) -> np.ndarray:
    return values - values.mean(1, keepdims=True)


def _as_correlations(values: np.ndarray) -> np.ndarray:
    levelled = _levelled(values)
    return levelled / np.maximum(np.linalg.norm(levelled, axis=1, keepdims=True), 1e-30)


def _ranks(values: np.ndarray) -> np.ndarray:
    return rankdata(np.ascontiguousarray(values.T), axis=1).T


def _standardised(values: np.ndarray) -> np.ndarray:
    """Clipped, so that a gene seen in one sample does not set that sample apart."""
    return ((values - values.mean(0)) / np.maximum(values.std(0), 1e-30)).clip(-4, 4)


@dataclass
class Columns:
    """The normalised values of the columns that vary most, and what several views need of them."""

    values: np.ndarray

    @cached_property
    def standardised(self) -> np.ndarray:
        return _standardised(self.values)

    @cached_property
    def communality(self) -> np.ndarray:
        """How far each column moves with others: the share of it that the leading components explain."""
        centred = _levelled(self.standardised - self.standardised.mean(0))
        leading = np.linalg.qr(components(centred, np.clip(min(centred.shape) // 5, 2, N_COMPONENTS // 2)))[0]
        return np.square(leading.T @ centred).sum(0) / np.maximum(np.square(centred).sum(0), 1e-30)

    def coherent(self) -> np.ndarray:
        count = max(len(self.communality) // 4, MIN_COHERENT)
        return self.values[:, np.argsort(-self.communality, kind="stable")[:count]]

    def by_signal(self) -> np.ndarray:
        """Each column weighted by its ratio of signal to noise, up to about three."""
        return _levelled(self.standardised) * np.sqrt(
            self.communality / np.maximum(1 - self.communality, 0.1)
        )


VIEWS: dict[str, Callable[[Columns], np.ndarray]] = {
    "correlation": lambda columns: _as_correlations(columns.values),
    "standardised correlation": lambda columns: _as_correlations(columns.standardised),
    "coherent correlation": lambda columns: _as_correlations(columns.coherent()),
    "signal to noise": Columns.by_signal,
    "levelled ranks": lambda columns: _levelled(_ranks(columns.values)),
    "ranks within samples": lambda columns: _standardised(_ranks(columns.values.T).T),
    "standardised": lambda columns: columns.standardised,
    "ranks": lambda columns: _ranks(columns.values),
}


def views_of(matrix: Any, transform: Mapping[str, Any], rows: np.ndarray) -> Views | None:
    """The views for a fit on the rows where the mask `rows` holds, or None if they have none."""
    if matrix is None or not len(names := transform.get("views", ())):
        return None
    chosen = sparse.csr_matrix(matrix)[rows]
    if not len(seen := np.flatnonzero(chosen.getnnz(1))):
        return None
    parts = zip(names, np.hsplit(chosen[seen].toarray(), len(names)), strict=True)
    return Views(seen, {name: part[:, part.any(0)] for name, part in parts if part.any()})


class Described(NamedTuple):
    rows: np.ndarray
    views: dict[str, np.ndarray]
    levels: np.ndarray = np.zeros((0, 0))
    columns: np.ndarray = np.zeros(0, int)
    """The normalised values that the views come from, if they do, and the features that those are."""


def describe(adata: AnnData, projector: Projector, sample: Sample, features: np.ndarray) -> Described:
    """Some rows of `sample` and their views. `features` has every row's, without the batches' shifts."""
    transform = projector.transform
    usable = np.isfinite(features[sample.rows, 0])
    rows, values, _ = sample.where(usable & (usable.cumsum() <= N_ROWS))
    if len(rows) < 2:
        return Described(rows, {})
    found = Described(rows, {})
    if projector.shape:
        own_shape = projector.source.image_shape
        images = dense(values) if own_shape else dense(values)[:, projector.found]
        views = image_views(images, own_shape or projector.shape, features[rows])
    elif transform.get("use_rep") in adata.obsm and adata.X is not None and (shape := image_shape(adata)):
        images, correct = dense(rows_at(adata.X, rows)), transform.get("correct", "auto")
        views = image_views(images, shape, features[rows], embedded=True, correct=correct)
    elif names := RECIPES[transform["values"]].views:
        levels, columns = _most_varied(projector, projector.inputs(values, rows), features[rows])
        found = Described(rows, {}, levels, columns)
        # With a few columns, a row's level is much of what there is to see.
        names = names if levels.shape[1] >= PANEL_COLUMNS else ("ranks",)
        varied = Columns(levels)
        names = names if levels.size else ()
        views = dict(
            zip(names, side_by_side(lambda name: VIEWS[name](varied).astype(np.float32), names), strict=True)
        )
    else:
        views = {}

    shifted = np.zeros((len(rows), 0))
    design = design_of(projector.source.obs.iloc[rows], transform.get("covariates", {}))
    if (batches := transform.get("batches")) and batches["key"] in adata.obs:
        shifted = members(adata.obs[batches["key"]].iloc[rows], batches)[:, batches["shifts"].any(1)]

    def reduced(name: str) -> np.ndarray:
        view = views[name] - views[name].mean(0)
        if (nuisance := np.hstack([shifted, design])).size:
            # Compared between samples with like features, so that a batch which leans late stays late.
            terms = np.hstack([nuisance, features[rows]])
            terms -= terms.mean(0)
            view -= terms[:, : nuisance.shape[1]] @ (np.linalg.pinv(terms, 1e-6)[: nuisance.shape[1]] @ view)
        return components(view, N_COMPONENTS) if name in VIEWS else view

    return found._replace(views=dict(zip(views, side_by_side(reduced, [*views]), strict=True)))


def packed(described: Described, names: np.ndarray, n_rows: int) -> sparse.csr_matrix:
    """The views that have these `names`, in one matrix."""
    rows, views, *_ = described
    table = np.zeros((len(rows), len(names), WIDTH), np.float32)
    for place, name in enumerate(names):
        if name in views:
            table[:, place, : views[name].shape[1]] = views[name][:, :WIDTH]
    entries = sparse.coo_matrix(table.reshape(len(rows), len(names) * WIDTH))
    return sparse.csr_matrix((entries.data, (rows[entries.row], entries.col)), (n_rows, entries.shape[1]))


def _most_varied(projector: Projector, inputs: Inputs, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normalised values of the columns with the greatest variance, with no gaps; and those columns."""
    columns, projection = np.flatnonzero(projector.present), projector.projection
    levels = projector.levels(inputs, columns)
    if len(projection.bounds) or projection.period.any():
        columns = projection.columns[kept := projector.present[projection.columns]]
        levels = without_placeholders(dense(projector.levels(inputs, columns)))
        levels = unwrap(levels, projection.mean[kept], projection.period[kept])
    if np.isnan(stored_values(levels)).any() and projector.expectation:
        levels = np.where(np.isnan(dense(levels)), projector.expectation(features)[:, columns], dense(levels))
    parts = (levels[:, start : start + N_COLUMNS] for start in range(0, len(columns), N_COLUMNS))
    variance = np.concatenate([np.array(dense(part), float, order="C").var(0) for part in parts])
    names = projector.transform["feature_names"][columns].astype(str)
    best = np.lexsort([names, -variance])[:N_COLUMNS]
    chosen = np.array(dense(levels[:, best]), float, order="C")
    varies = chosen.max(0) > chosen.min(0)
    return chosen[:, varies], columns[best[varies]]
