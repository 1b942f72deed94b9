"""Sending an AnnData's values through a stored transform."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.pp._rows import Block, as_block, blocks, dense, stored_values
from gmnbio.pp._source import Source, source_of
from gmnbio.pp._transform import Normalisation, Projection, row_totals
from gmnbio.pp._values import GENE_VALUES, JUDGED_ROWS, looks_unlogged

# With less of a model's features than this, predicting the rest is guesswork.
MIN_MATCHED = 0.2
# Rows needed to tell logged values from others.
MIN_JUDGED = 20


class Projected(NamedTuple):
    features: np.ndarray
    notes: list[str]
    strange: np.ndarray
    """Rows that differ from those fitted on in ways that the features do not show."""


def project(adata: AnnData, transform: Mapping[str, Any], *, screen: bool = False) -> Projected:
    """The samples' features. Columns are matched by name; `screen` looks for strange rows."""
    layer, use_rep = transform.get("layer"), transform.get("use_rep")
    if transform["values"] in GENE_VALUES and layer not in adata.layers:
        layer = None  # the check below tells whether X can stand in
    source = source_of(adata, layer, None if use_rep == "raw" and adata.raw is None else use_rep)
    normalise, projection = Normalisation(**transform["normalisation"]), Projection(**transform["projection"])
    shape = tuple(transform["image_shape"])
    resized = bool(shape and source.image_shape and source.image_shape != shape)
    found = np.arange(np.prod(shape)) if resized else _match(source, transform["feature_names"])
    present, wanted = found >= 0, found[projection.columns]
    absent = transform["feature_names"][projection.columns[wanted < 0]]
    if len(absent) > (1 - MIN_MATCHED) * len(wanted):
        raise InputError(
            f"{len(absent):,} of the model's {len(wanted):,} features are not in the new data, "
            f"such as {listed(absent)}; match their names."
        )
    _check_scale(source, transform)
    counted = None if np.array_equal(found, np.arange(len(source.var))) else found[present]

    features = np.empty((adata.n_obs, len(projection.variance)), np.float32)
    strange, n_missing = np.zeros(adata.n_obs, bool), 0
    for rows, block in blocks(source.matrix, "Preparing"):
        block = _resize(block, source.image_shape, shape) if resized else block
        totals = None
        if normalise.total:
            totals = row_totals(block if counted is None else block[:, counted])
            totals /= 1 - transform["shares"][~present].sum()
        chosen = normalise(block, wanted, totals)
        n_missing += np.isnan(stored_values(chosen)).sum()
        if len(absent):
            chosen = np.where(wanted < 0, np.float32("nan"), dense(chosen))
        errors = None if source.errors is None or resized else dense(source.errors[rows])[:, wanted]
        features[rows] = projection(chosen, totals, None if normalise.total else errors)
        if totals is not None:
            features[rows][totals <= 0] = np.nan
        if screen:
            strange[rows] = projection.unexplained(chosen, features[rows]) > projection.familiar
    notes = {
        f"{len(absent):,} of the model's features are missing, and were predicted: {listed(absent)}.": len(
            absent
        ),
        f"{n_missing:,} missing values were predicted from the rest of their rows.": n_missing,
        "Each value was trusted as far as its measurement error allows.": source.errors is not None,
        "The images were resized to the model's size.": resized,
    }
    unshifted = unshift(features, adata.obs, transform["batches"]) if "batches" in transform else []
    return Projected(features, [note for note, holds in notes.items() if holds] + unshifted, strange)


def unshift(features: np.ndarray, obs: pd.DataFrame, batches: Mapping[str, Any]) -> list[str]:
    """Take the stored shifts out of `features`, and say which samples have none."""
    labels = obs.get(batches["key"], pd.Series("", obs.index)).astype(str)
    batch = pd.Index(batches["names"]).get_indexer(labels)
    features[batch >= 0] -= batches["shifts"][batch[batch >= 0]]
    unknown = (batch < 0).sum()
    return [
        f"{unknown:,} samples are in no batch that the model knows, so no shift was removed from them."
    ] * bool(unknown)


def unlogged(source: Source) -> bool:
    head = as_block(source.matrix[:JUDGED_ROWS])
    return looks_unlogged(stored_values(source.select(head)))


def _check_scale(source: Source, transform: Mapping[str, Any]) -> None:
    """Refuse new values that would be logged twice, or never."""
    enough = source.matrix.shape[0] >= MIN_JUDGED
    if transform["values"] in GENE_VALUES and enough and unlogged(source) != transform["unlogged"]:
        old, new = ("counts or TPM", "logged")[:: 1 if transform["unlogged"] else -1]
        raise InputError(f"The model's values were {old}, but the new ones look {new}; give the same kind.")


def _match(source: Source, names: np.ndarray) -> np.ndarray:
    """The position in the matrix of each named feature, or -1."""
    if np.array_equal(source.names, names):
        return source.columns

    def numbered(labels: Any) -> pd.MultiIndex:
        # The second column of a name matches the second.
        series = pd.Series(labels, dtype=object)
        return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])

    return numbered(source.var.index).get_indexer(numbered(names))


def _resize(block: Block, shape: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    images = torch.tensor(dense(block)).reshape(-1, *shape).permute(0, 3, 1, 2)
    if shape[2] != target[2]:
        images = images.mean(1, True).expand(-1, target[2], -1, -1)
    images = torch.nn.functional.interpolate(
        images, [int(side) for side in target[:2]], mode="bilinear", antialias=True
    )
    return images.permute(0, 2, 3, 1).flatten(1).numpy()
