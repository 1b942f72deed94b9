"""The features of an ordered AnnData as the statistics take them, for the analyses and their figures."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

from gmnbio.errors import InputError
from gmnbio.lookup import feature_labels
from gmnbio.ordered import Ordered
from gmnbio.pp.covariates import design_of, group_names
from gmnbio.pp.dispersion import variable_genes
from gmnbio.pp.levels import levels_of
from gmnbio.pp.rows import BLOCK_VALUES, Block, dense, rows_at, stored_values
from gmnbio.pp.source import column
from gmnbio.pp.transform import unwrap
from gmnbio.stats.bases import tree_basis
from gmnbio.stats.depth import base_of, size_factors
from gmnbio.stats.held_out import Fold, assign_folds, held_out
from gmnbio.stats.samples import Samples, told_apart

logger = logging.getLogger("gmnbio")

# Beyond this many samples a test finds only changes too small to matter. The values bound the memory.
MOST_SAMPLES, FEWEST_SAMPLES, MOST_VALUES = 20_000, 2_000, 30_000_000
# One or two lineages, without conditions to tell apart, need no more than this.
MOST_ON_A_FORK = 10_000
MOST_INFORMATIVE = 2000
MOST_GROUPS = 50

_shared: ContextVar[dict[tuple[int, str, str | None], "Courses"]] = ContextVar("shared")


@contextmanager
def shared() -> Iterator[None]:
    """Let the analyses within read and prepare each order's values once. No order or value may change."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def courses_of(adata: AnnData, key: str, layer: str | None) -> "Courses":
    known, name = _shared.get({}), (id(adata), key, layer)
    if name not in known:
        known[name] = Courses(Ordered(adata, key), layer)
    return known[name]


class Courses:
    """The samples that are on some lineage, and the way to their normalised values.

    `order` is another order of the same samples, to take the place of the stored one.
    """

    def __init__(self, result: Ordered, layer: str | None = None, order: Ordered | None = None) -> None:
        order = order or result
        self.result, self.transform = result, result.info["transform"]
        self.levels = levels_of(result, layer)
        self.var, self.seed = self.levels.source.var, int(result.params["seed"])
        fates = order.fates
        # Contaminants have a time and no fate.
        self.rows = order.kept[fates.notna().all(axis=1).to_numpy()[order.kept]]
        if not len(self.rows):
            raise InputError("No sample lies on the order, so there is nothing to describe.")
        reached = fates.iloc[self.rows].sum().to_numpy() > 0
        self.lineages = [str(name) for name in fates.columns[reached]]
        self.fates, self.time = fates.to_numpy(np.float32)[:, reached], order.time
        self.cyclic = order.cyclic
        self.shares = self.fates[self.rows].mean(0)
        self._tested: dict[str | None, tuple[Samples, list[Fold]]] = {}

    @cached_property
    def names(self) -> dict[str, np.ndarray]:
        """The first columns of a table of features: their names and, beside database ids, their symbols."""
        names, labels = self.var.index.astype(str), feature_labels(self.var)
        columns = {"feature": names} if labels.equals(names) else {"feature": names, "symbol": labels}
        return {heading: own.to_numpy(object) for heading, own in columns.items()}

    def _labels(self, name: str) -> pd.Categorical:
        """A column of annotations as text, missing where blank or ``nan``, or if the sample was left out."""
        given = pd.Categorical(column(self.result.adata.obs, name))
        spelt = group_names(given.categories.to_series()).str.strip()
        # Whole numbers become floats beside a missing value.
        spelt = spelt.str.removesuffix(".0") if given.categories.dtype.kind == "f" else spelt
        kept = np.isin(np.arange(len(given)), self.result.kept)
        codes, names = pd.factorize(np.array([*spelt.mask(spelt.isin(["", "nan"])), None], object))
        return pd.Categorical.from_codes(
            np.where(kept, codes[given.codes], -1), names
        ).remove_unused_categories()

    def groups(self, by: str) -> pd.Categorical:
        """Each sample's condition."""
        groups = self._labels(by)
        if not 2 <= len(groups.categories) <= MOST_GROUPS:
            raise InputError(
                f"The column {by!r} has {len(groups.categories):,} values among the ordered samples; "
                f"compare by one that names between 2 and {MOST_GROUPS} groups."
            )
        return groups

    def replicates(self, by: str, replicate: str | None) -> tuple[np.ndarray, pd.Categorical, pd.Categorical]:
        """The rows that have a group and a replicate, and those; without `replicate`, each group is one."""
        groups = self.groups(by)
        donors = groups if replicate is None else self._labels(replicate)
        rows = self.rows[(groups.codes[self.rows] >= 0) & (donors.codes[self.rows] >= 0)]
        groups, donors = groups[rows].remove_unused_categories(), donors[rows].remove_unused_categories()
        if len(groups.categories) < 2:
            lacking = "a lineage" if replicate is None else f"a lineage and a {replicate!r}"
            raise InputError(
                f"Fewer than two groups of {by!r} have samples with {lacking}; nothing compares."
            )
        return rows, groups, donors

    def draw(self, rows: np.ndarray | None = None, strata: np.ndarray | None = None) -> np.ndarray:
        """As many of `rows` as are worth reading. Rare lineages and small `strata` keep theirs."""
        rows = self.rows if rows is None else rows
        most = int(np.clip(MOST_VALUES / self._row_values, FEWEST_SAMPLES, MOST_SAMPLES))
        if strata is None:
            most = min(most, MOST_ON_A_FORK * max(len(self.lineages), 2) // 2)
        if len(rows) <= most:
            return rows
        claim = self.fates[rows] @ (1 / self.shares)
        if strata is not None:
            claim /= np.bincount(strata)[strata]
        turn = np.random.default_rng(self.seed).exponential(size=len(rows))
        turn = turn[np.argsort(np.argsort(self.time[rows], kind="stable"))] / claim
        return np.sort(rows[np.argpartition(turn, most)[:most]])

    def effects(self, rows: np.ndarray, batch_key: str | None = None) -> dict[str, np.ndarray]:
        """The terms of each covariate of the fit, and of its batches as far as they can be told from time."""
        obs, terms = self.result.adata.obs.iloc[rows], self.transform.get("covariates", {})
        design, owners = design_of(obs, terms), np.asarray(terms.get("columns", ()))
        effects = {str(name): design[:, owners == name] for name in dict.fromkeys(owners)}
        own = self.transform.get("batches", {}).get("key")
        for key in dict.fromkeys([own if own in obs else None, batch_key]):
            if key is None or key in effects:
                continue
            batches = pd.get_dummies(group_names(column(obs, key))).to_numpy(float)
            basis = tree_basis(self.time[rows], self.fates[rows], self.cyclic)
            effects[key], confounded = told_apart(batches, basis)
            if confounded.size:
                logger.warning(
                    "Some batches of %r hardly overlap along the order; what parts them is taken for time.",
                    key,
                )
        return effects

    def samples(
        self,
        rows: np.ndarray,
        columns: np.ndarray | slice = slice(None),
        effects: Iterable[np.ndarray] | None = None,
    ) -> Samples:
        """The values of `rows`, with `effects` or else those of the fit to allow for."""
        step = max(BLOCK_VALUES // self._row_values, 1)
        parts: list[Block] = []
        depths: list[Any] = []
        for start in range(0, len(rows), step):
            block = rows_at(self.levels.source.matrix, rows[start : start + step])
            parts.append(self.levels(self._compact(block), columns))
            depths.append(self._sizes(block))
        values = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
        if (period := self.levels.source.periods[columns]).any():
            values = dense(values)
            for angle in np.flatnonzero(period):
                middle = stats.circmean(values[:, angle], high=period[angle], nan_policy="omit")
                values[:, angle] = unwrap(values[:, angle], middle, period[angle])
        effects = self.effects(rows).values() if effects is None else effects
        return Samples(
            values,
            self.time[rows],
            self.fates[rows],
            self.shares,
            np.hstack([np.zeros((len(rows), 0)), *effects]),
            None if depths[0] is None else np.concatenate(depths),
            np.isin(np.arange(len(self.var)), self.levels.source.counted)[columns],
            self.cyclic,
            self._base,
        )

    def tested(self, batch_key: str | None = None) -> tuple[Samples, list[Fold]]:
        """The samples that are tested along and between lineages, and their folds."""
        if batch_key not in self._tested:
            samples = self.samples(rows := self.draw(), effects=self.effects(rows, batch_key).values())
            self._tested[batch_key] = samples, self._folds(samples)
        return self._tested[batch_key]

    def _folds(self, samples: Samples) -> list[Fold]:
        """The samples' times and fates, as each fold's features had no say in them."""
        informative = self._informative(samples.values)
        place = None
        if self.levels.values in ("spectra", "pixels"):
            place = stats.rankdata(self.var.get("wavelength", np.arange(len(self.var))))
        # By name, so that the order of the columns has no say.
        lots = pd.util.hash_array(self.names["feature"], hash_key=f"{self.seed % 10**16:016}")
        informative = informative[np.argsort(lots[informative], kind="stable")]
        fold = assign_folds(informative, lots, place)
        return held_out(samples, informative, fold, self.seed)

    def _informative(self, values: Block) -> np.ndarray:
        """The columns that tell most about the order: those that the fit used, if it used these values."""
        source, columns = self.levels.source, self.levels.source.columns
        if self.levels.same_as_fit and len(names := self.transform.get("feature_names", ())):
            found = source.match(names)[self.transform["projection"]["columns"]]
            columns = np.sort(found[found >= 0])
        if len(columns) <= MOST_INFORMATIVE:
            return columns
        some = values[:: max(values.shape[0] // 5000, 1)][:, columns]
        if self.result.kind == "cells":
            return columns[variable_genes(some)]
        spread = np.nan_to_num(pd.DataFrame(dense(some)).var().to_numpy())
        return np.sort(columns[np.argsort(-spread, kind="stable")[:MOST_INFORMATIVE]])

    @cached_property
    def _head(self) -> Block:
        return rows_at(self.levels.source.matrix, self.rows[:: max(len(self.rows) // 100, 1)])

    @cached_property
    def _base(self) -> float:
        """See `Samples.base`. Counts that came normalised bear the same trace of depth as raw ones."""
        if self.levels.values in ("log", "tpm"):
            return base_of(self.levels(self._head, self.levels.source.counted))
        return float(self.levels.values == "counts")

    def _sizes(self, block: Block) -> np.ndarray | None:
        """What each row's counts were divided by, here or before they came."""
        counted = self.levels.source.counted
        if self._base and self.levels.values != "counts":
            return size_factors(self.levels(block, counted), self._base)
        if (depths := self.levels.depths(block)) is None:
            return None
        # A row of ones shows the total that all are scaled to.
        return depths / np.expm1(self.levels(np.ones((1, len(self.var))), counted)).sum()

    @cached_property
    def _row_values(self) -> int:
        head = self._compact(self._head)
        return max(stored_values(head).size // head.shape[0], len(self.var) // 50, 1)

    @cached_property
    def _sparse_counts(self) -> bool:
        head = self._head
        return self.levels.depths(head) is not None and 2 * (head != 0).sum() < np.prod(head.shape)

    def _compact(self, block: Block) -> Block:
        """Counts that are mostly zero as a sparse matrix, however they were stored."""
        return sparse.csr_matrix(block, dtype=np.float32) if self._sparse_counts else block
