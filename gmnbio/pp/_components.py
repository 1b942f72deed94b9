"""Fitting the projection of normalised values onto principal components."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.special import gammaln, xlogy

from gmnbio.chain.device import side_by_side
from gmnbio.chain.reference import BLOCK_ROWS
from gmnbio.errors import InputError
from gmnbio.missing import is_placeholder
from gmnbio.pp.covariates import effect_solver
from gmnbio.pp.dispersion import N_GENES, variable_genes
from gmnbio.pp.recipes import Steps
from gmnbio.pp.rows import Block, dense
from gmnbio.pp.transform import (
    Projection,
    between,
    bounded,
    circular_mean,
    unwrap,
)

# The usual choice for single cells.
N_COMPONENTS = 40
# An atlas of many lineages needs more, and has the samples to show them.
MOST_COMPONENTS, SAMPLES_A_COMPONENT = 64, 100
N_DEPTHS = 16
# Above this expected count, the logarithm's bias is negligible.
PLENTY = 60
# A component is more than noise at this many times what noise gives, which allows for unequal genes.
ABOVE_NOISE = 1.5
# Up to this many rows or columns, exact axes cost no more than randomised ones.
EXACT_SIDE, N_ITERATIONS = 600, 5
# Images are blurred by this share of their side, so that a small shift is a small distance.
BLUR = 1 / 80


def fit_projection(
    normalised: Block,
    steps: Steps,
    *,
    total: float,
    totals: np.ndarray,
    design: np.ndarray,
    period: np.ndarray,
    image_shape: tuple[int, ...],
) -> Projection:
    columns = np.arange(normalised.shape[1])
    if steps.columns == "variable" and len(columns) > N_GENES:
        columns = variable_genes(normalised)
    chosen = dense(normalised[:, columns])
    varies = np.fmax.reduce(chosen, 0, initial=-np.inf) > np.fmin.reduce(chosen, 0, initial=np.inf)
    if not varies.any():
        raise InputError("Every sample has the same values, so there is nothing to order.")
    if not image_shape:
        columns, chosen = columns[varies], np.ascontiguousarray(chosen[:, varies])
    if (period := period[columns]).any():
        chosen = unwrap(chosen, circular_mean(chosen, period), period)
    bounds = _bounds(chosen) if steps.bounded else np.zeros((0, len(columns)))
    chosen = bounded(chosen, bounds) if len(bounds) else chosen

    mean = np.nan_to_num(np.nanmean(chosen, 0, dtype=np.float64))
    centred = np.nan_to_num(np.subtract(chosen, mean, dtype=chosen.dtype), copy=False)
    n_known, is_panel = np.maximum((~np.isnan(chosen)).sum(0), 1), len(columns) > N_COMPONENTS + 1
    effects = np.zeros((0, 0))
    if design.size:
        scores = components(centred / _scale(centred, n_known, steps.scaling, is_panel), N_COMPONENTS)
        effects = effect_solver(scores.astype(float), design - design.mean(0)) @ centred
        centred -= design @ effects
    scale = _scale(centred, n_known, steps.scaling, is_panel)
    centred = np.divide(centred, scale, out=centred, casting="same_kind").astype(np.float32, copy=False)
    energy = np.einsum("ij,ij->i", centred, centred)
    depths, bias = np.zeros(0), np.zeros((0, len(columns)))
    if steps.poisson:
        depths = np.geomspace(totals.min(), totals.max() + 1, N_DEPTHS)
        bias = _depth_bias(depths, np.nanmean(np.expm1(chosen), 0), total) / scale
        weights = between(depths, totals)
        bias -= weights.mean(0) @ bias
        centred -= weights.astype(np.float32) @ bias.astype(np.float32)

    count = N_COMPONENTS
    if steps.levelled and is_panel:
        count = int(np.clip(len(centred) // SAMPLES_A_COMPONENT, N_COMPONENTS, MOST_COMPONENTS))
        scores, axes = _axes_without_level(centred, count + 1)
    else:
        scores, axes = _principal_axes(_blurred(centred, image_shape), count + 1)
    variance, gain = _gain(scores, count)
    scores = scores[:, :count]
    axes = _blurred(axes[:count], image_shape).T
    noise = max(1 - variance.sum() / len(columns), 1e-3)
    unexplained = (energy - np.square(scores).sum(1)) / len(columns)
    # Axes fit their own sample too well, so new samples are allowed at least half a column's variance.
    familiar = max(2 * np.quantile(unexplained, 0.99), 0.5)
    return Projection(
        columns,
        mean,
        scale,
        period,
        bounds,
        axes,
        variance,
        gain,
        float(noise),
        depths,
        bias @ axes,
        float(familiar),
        effects,
    )


def components(centred: np.ndarray, count: int) -> np.ndarray:
    """The leading principal components, shrunk as the features are."""
    scores = _principal_axes(np.ascontiguousarray(centred / (centred.std() or 1), np.float32), count + 1)[0]
    return (scores[:, :count] * _gain(scores, count)[1]).astype(np.float32)


def _gain(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the components that are kept, and the share of each that is kept."""
    variance = np.maximum(scores.var(0, dtype=np.float64), 1e-9)
    # The first component left out shows what noise alone gives; each is kept as far as it rises above that.
    return variance[:count], np.sqrt(np.maximum(1 - variance[count:].sum() / variance[:count], 1e-4))


def _bounds(values: np.ndarray) -> np.ndarray:
    """A whole range beyond each end of the bulk, so that one wild value cannot flatten its column."""
    low, high = np.nanquantile(
        np.where(is_placeholder(values), np.nan, values), [0.005, 0.995], 0, method="nearest"
    )
    return np.where(high > low, [2 * low - high, 2 * high - low], [[-np.inf], [np.inf]])


def _scale(centred: np.ndarray, n_known: np.ndarray, scaling: str, is_panel: bool) -> np.ndarray:
    """What to divide each column by. In all, the columns' variances then average one."""
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / n_known)
    scale = np.ones_like(spread)
    if scaling == "standard":
        scale = np.where(spread > 0, spread, 1)
    elif scaling == "soft" or (scaling == "panel" and is_panel):
        # Half way to standardised: quiet genes are heard, and the faintest are not blown up.
        scale = (spread**2 + 0.1 * np.mean(spread**2)) ** 0.25
    return scale * np.sqrt(np.mean((spread / scale) ** 2))


def _principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores, and a row for each axis, signed so that its largest weight is positive."""
    count = min(count, len(centred) - 1, centred.shape[1])
    rows = torch.from_numpy(centred)
    if min(centred.shape) <= EXACT_SIDE:
        tall = len(centred) >= centred.shape[1]
        vectors = torch.linalg.eigh((rows.T @ rows if tall else rows @ rows.T).double())[1].flip(1)[:, :count]
        axes = vectors.float() if tall else torch.linalg.qr(rows.T @ vectors.float())[0]
    else:
        axes = _iterated_axes(rows, count + 10)
    axes = (axes * axes.gather(0, axes.abs().argmax(0, True)).sign())[:, :count].contiguous()
    return (rows @ axes).numpy(), axes.T.numpy()


def _iterated_axes(rows: torch.Tensor, count: int) -> torch.Tensor:
    """By subspace iteration. torch's own draws on the global seed, which threads would share."""
    blocks = rows.split(BLOCK_ROWS["cpu"])

    def scattered(axes: torch.Tensor) -> torch.Tensor:
        return torch.stack(side_by_side(lambda block: block.T @ (block @ axes), blocks)).sum(0)

    axes = torch.randn(rows.shape[1], count, generator=torch.Generator().manual_seed(0))
    for _ in range(N_ITERATIONS):
        axes = torch.linalg.qr(scattered(axes)).Q
    return axes @ torch.linalg.eigh((axes.T @ scattered(axes)).double())[1].flip(1).float()


def _axes_without_level(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Principal axes that pass over all genes rising or falling together, unless nothing else changes.

    That level mostly tells how well a sample was captured.
    """
    levelled = centred - centred.mean(1, keepdims=True)
    scores, axes = _principal_axes(levelled, count)
    # The most that independent noise gives a component (Marchenko and Pastur).
    noise_edge = max(levelled.var(), 1e-6) * (1 + np.sqrt(centred.shape[1] / len(centred))) ** 2
    return (
        (scores, axes) if scores[:, 0].var() > ABOVE_NOISE * noise_edge else _principal_axes(centred, count)
    )


def _depth_bias(depths: np.ndarray, level: np.ndarray, total: float) -> np.ndarray:
    """(depths, genes): the mean log value of Poisson counts at each depth, for genes of mean `level`.

    Only this is taken out. Regressing on depth would also remove any biology that goes with depth.
    """
    rate = np.clip(depths[:, None] * level / total, 1e-9, PLENTY)[..., None].astype(np.float32)
    count = np.arange(1, 2 * PLENTY, dtype=np.float32)
    chance = np.exp(xlogy(count, rate) - rate - gammaln(count + 1))
    return (chance * np.log1p(count * level[:, None] / rate)).sum(-1, dtype=np.float64)


def _blurred(rows: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    """Blurring is linear and symmetric, so blurred axes spare every later image its own blur."""
    if not image_shape:
        return rows
    width = BLUR * np.sqrt(image_shape[0] * image_shape[1])
    return gaussian_filter(rows.reshape(-1, *image_shape), width, axes=(1, 2), truncate=3).reshape(rows.shape)
