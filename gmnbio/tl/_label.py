"""Labelling samples from one example of each class."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from gmnbio import fewshot, settings
from gmnbio.chain import resolve_device
from gmnbio.chain.checks import one_of
from gmnbio.chain.training import load_weights, weights_of
from gmnbio.errors import InputError
from gmnbio.migration import FORMAT_VERSION, check_version
from gmnbio.ordered import excluded
from gmnbio.pp.source import column, target
from gmnbio.tl._views import choose_view, rows_of, spread_of

logger = logging.getLogger("gmnbio")

METHODS = settings.SETTINGS["label_method"].kind.schema["enum"]
NO_LABEL = ("", "nan", "na", "n/a", "unknown", "unlabelled", "unlabeled")
# Every pair of fitted samples is scored, so their number is bounded; the others are classified all the same.
MAX_CLASSES, MAX_EXAMPLES, MAX_UNLABELLED = 1000, 2000, 3000
UNCHECKED = (
    "A lone example cannot show how far its class overlaps the others, so the probabilities may be too high; "
    "give two or more examples a class if they matter."
)


def label(
    adata: AnnData,
    *,
    labels: str,
    method: str = "gmn",
    fine_tune: bool = True,
    background: AnnData | None = None,
    fitted: AnnData | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    values: str = "auto",
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    key_added: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    """Give every sample a class, from as few as one labelled example of each.

    Parameters
    ----------
    adata
        The labelled examples and the samples to label.
    labels
        A column of ``obs``, empty (or "NA", "unknown", "unlabelled") for the samples to label.
    method
        ``"gmn"``, ``"siamese"``, ``"matching"`` or the baseline, ``"cosine"``.
    fine_tune
        Whether the GMN classifier adapts to the examples.
    background
        Labelled samples of other classes, from which to learn what makes two samples alike. Their classes
        are in the same column. Without them, that is learned from the unlabelled samples.
    fitted
        The result of an earlier call with a `background`, whose networks are used without training.
    layer, use_rep, values
        As in :func:`gmnbio.pp.prepare`, but a key of ``obsm`` is used as it is.
    steps
        Training steps of the embedding. By default they grow with the background, up to 6,000.
    seed, device
        As in :func:`gmnbio.tl.pseudotime`.
    key_added
        The name in the keys written.
    copy
        Return a modified copy instead of changing `adata`.

    Returns
    -------
    Writes ``obs["gmn_label"]``, its probability ``obs["gmn_label_probability"]``, and every class's in
    ``obsm["gmn_label_probabilities"]``, whose columns are ``uns["gmn_label"]["classes"]``. Examples keep
    their label, and a sample with no values gets none. ``uns["gmn_label"]["notes"]`` says if a class has
    too few examples to check the probabilities by.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> stage = cells.obs["num_cells"]
    >>> cells.obs["example"] = stage.astype(str).mask(stage.duplicated())
    >>> gb.tl.label(cells, labels="example", method="cosine")
    >>> bool(cells.obs["gmn_label"].notna().all())
    True
    """
    one_of("method", method, METHODS)
    if background is not None and fitted is not None:
        raise InputError("Give either `background` or `fitted`, not both.")
    where = resolve_device(device)
    given = _task(adata, labels)
    adata = target(adata, copy)
    choice: dict[str, Any] = {"layer": layer, "use_rep": use_rep, "values": values}
    model: dict[str, Any] = {}
    if background is not None:
        model = _train(background, labels, method, choice, steps, seed, where)
    elif fitted is not None:
        model = _stored(fitted, method)

    view = model["view"] if model else choose_view(adata, pixels=False, **choice)
    rows = rows_of(adata, view)
    usable = rows.isfinite().all(1).numpy()
    examples, others = _fitted_rows(given, usable, excluded(adata), seed)
    rows = (rows / (model["spread"] if model else spread_of(rows[usable]))).to(where)
    classes = torch.tensor(given.codes[examples], dtype=torch.long, device=where)
    samples, queries = rows[np.r_[examples, others]], rows[usable]
    if not model and method == "gmn":
        chances = fewshot.walk(samples, classes, queries, fine_tune=fine_tune, seed=seed)
    elif not model and method == "cosine":
        chances = fewshot.by_cosine(samples, classes, queries, seed)
    else:
        classifier = _classifier(view, method, seed).to(where)
        if model:
            load_weights(classifier, model["weights"])
        else:
            classifier.fit(samples, fewshot.neighbourhoods(samples), steps)
        chances = classifier.predict(method, samples, classes, queries, fine_tune)

    _store(adata, f"{key_added}_label", given, usable, chances.cpu().numpy())
    params = {"labels": labels, "method": method, "fine_tune": fine_tune, "seed": seed}
    adata.uns[f"{key_added}_label"] = {
        "format_version": FORMAT_VERSION,
        "classes": given.categories.to_numpy(),
        "params": params,
        "model": model,
        "notes": [UNCHECKED] if classes.bincount().min() == 1 else [],
    }
    return adata if copy else None


def _classes(adata: AnnData, labels: str) -> pd.Categorical:
    values = column(adata.obs, labels)
    blank = values.astype(str).str.strip().str.lower().isin(NO_LABEL)
    return pd.Categorical(values.mask(blank)).remove_unused_categories()


def _task(adata: AnnData, labels: str) -> pd.Categorical:
    given = _classes(adata, labels)
    if not given.isna().any():
        raise InputError(
            f"Every sample already has a label in {labels!r}; leave it empty for those to label."
        )
    if not 2 <= len(given.categories) <= MAX_CLASSES:
        raise InputError(
            f"The column {labels!r} names {len(given.categories):,} classes; label 2 to {MAX_CLASSES:,}."
        )
    return given


def _fitted_rows(
    given: pd.Categorical, usable: np.ndarray, cut: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that serve as examples, class by class, and the other rows to learn from."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    share = MAX_EXAMPLES // len(given.categories)
    examples = [shuffled[given.codes[shuffled] == code][:share] for code in range(len(given.categories))]
    for name, rows in zip(given.categories, examples, strict=True):
        if not len(rows):
            raise InputError(
                f"No example of {str(name)!r} has any values; label another sample of that class."
            )
    return np.concatenate(examples), shuffled[(given.isna() & ~cut)[shuffled]][:MAX_UNLABELLED]


def _classifier(view: Mapping[str, Any], method: str, seed: int) -> fewshot.Classifier:
    return fewshot.Classifier(list(map(int, view["shape"])), [] if method == "cosine" else [method], seed)


def _train(
    background: AnnData,
    labels: str,
    method: str,
    choice: dict[str, Any],
    steps: int | None,
    seed: int,
    where: torch.device,
) -> dict[str, Any]:
    if labels not in background.obs:
        raise InputError(f"The background has no column {labels!r}; put its classes there.")
    codes = torch.tensor(_classes(background, labels).codes, dtype=torch.long)
    view = choose_view(background, pixels=True, **choice)
    rows = rows_of(background, view)
    kept = (codes >= 0) & rows.isfinite().all(1)
    rows, codes = rows[kept], codes[kept]
    if (codes.bincount() > 1).sum() < 2:
        raise InputError("The background needs at least two classes with two samples each; add more.")
    logger.info("Training on %d samples of %d background classes", len(rows), len(codes.unique()))
    spread = spread_of(rows) if len(view["shape"]) == 1 else 1.0
    classifier = _classifier(view, method, seed).to(where)
    classifier.fit((rows / spread).to(where), fewshot.members_of(codes), steps)
    return {"method": method, "view": view, "spread": spread, "weights": weights_of(classifier)}


def _stored(fitted: AnnData, method: str) -> dict[str, Any]:
    results = [
        entry for key, entry in fitted.uns.items() if key.endswith("_label") and isinstance(entry, dict)
    ]
    for result in results:
        check_version(result.get("format_version", 1), "`fitted`")
    models = [result["model"] for result in results if result.get("model")]
    if not models:
        raise InputError(
            "`fitted` holds no trained classifier; give the result of labelling with a `background`."
        )
    for model in models:
        if model["method"] == method:
            return model
    raise InputError(
        f"`fitted` was trained for the method {models[0]['method']!r}; choose that, or train anew."
    )


def _store(adata: AnnData, key: str, given: pd.Categorical, usable: np.ndarray, chances: np.ndarray) -> None:
    probabilities = np.full((adata.n_obs, len(given.categories)), np.nan, np.float32)
    probabilities[usable] = chances
    known = ~given.isna()
    probabilities[known] = np.eye(len(given.categories))[given.codes[known]]
    codes = np.where(usable | known, probabilities.argmax(1), -1)
    adata.obs[key] = pd.Categorical.from_codes(codes, dtype=given.dtype)
    adata.obs[f"{key}_probability"] = probabilities.max(1)
    # Not a DataFrame: HDF5 cannot name a column after a class such as "CD4/CD8".
    adata.obsm[f"{key}_probabilities"] = probabilities
