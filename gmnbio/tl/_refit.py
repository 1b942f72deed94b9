"""Fitting an order again on a subsample, to check it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio import settings
from gmnbio.errors import InputError
from gmnbio.ordered import Ordered, subsample
from gmnbio.tl._ordering import UNRELATED
from gmnbio.tl._pseudotime import pseudotime
from gmnbio.tl._roots import root_rows

# The samples refitted: a random share, and some of each lineage and named group, however rare it is.
MOST_DRAWN, MOST_OF_A_GROUP = 4000, 100


class Refit:
    """A seeded subsample of an ordered AnnData that holds the samples which its settings name."""

    def __init__(self, result: Ordered, seed: int) -> None:
        self.result = result
        self.chosen = settings.given(settings.recall(result.params), settings.of("fit"))
        # For each setting such as the root, the rows of each of its texts.
        named = {
            name: [self._rows(text, seed) for text in settings.kinds.listed(self.chosen[name])]
            for name in settings.given(self.chosen, settings.of_kind(settings.kinds.SAMPLES))
        }
        views = result.adata.obsm.get(f"X_{result.key}_views")
        # The samples that have views are a random share themselves.
        voting = result.kept[:0] if views is None else result.kept[views.getnnz(1)[result.kept] > 0]
        others = subsample(np.setdiff1d(result.kept, voting), MOST_DRAWN - len(voting), seed)
        branch = pd.factorize(result["branch"])[0][result.kept]
        groups = [subsample(result.kept[branch == code], MOST_OF_A_GROUP, seed) for code in np.unique(branch)]
        groups += [rows for texts in named.values() for rows in texts]
        self.rows = np.unique(np.concatenate([voting, others, *groups]))
        self.roots = np.searchsorted(self.rows, np.unique(np.concatenate([[], *named.get("root", [])])))
        # In a refit each of those texts gives way to a column that marks its samples.
        self.marks: dict[str, np.ndarray] = {}
        for name, texts in named.items():
            marks = {f"gmn_{name}_{n}": np.isin(self.rows, rows) for n, rows in enumerate(texts) if len(rows)}
            self.marks |= marks
            self.chosen[name] = [f"{column}=True" for column in marks]

    def _rows(self, text: str, seed: int) -> np.ndarray:
        try:
            rows = root_rows(self.result.adata, text, self.result.info["transform"])
        except InputError:  # Samples placed by `apply` do not hold those that the fit named.
            rows = None
        return (
            np.zeros(0, int)
            if rows is None
            else subsample(np.intersect1d(rows, self.result.kept), MOST_OF_A_GROUP, seed)
        )

    def __call__(self, seed: int) -> pd.DataFrame:
        """The results for ``rows`` with the fit's settings and another seed."""
        adata, key = self.result.adata, self.result.key
        columns = settings.given(self.chosen, settings.of_kind(settings.kinds.COLUMN))
        absent = {name: None for name, column in columns.items() if column not in adata.obs}
        obs = adata.obs[list(set(columns.values()) & set(adata.obs))].iloc[self.rows].assign(**self.marks)
        obs[UNRELATED] = (self.result["flag"] == "disconnected").to_numpy()[self.rows]
        obsm = {
            f"X_gmn{end}": adata.obsm[f"X_{key}{end}"][self.rows]
            for end in ("", "_views")
            if f"X_{key}{end}" in adata.obsm
        }
        uns = {"gmn": {"transform": self.result.info["transform"]}}
        sample = AnnData(obs=obs.set_axis(pd.RangeIndex(len(obs)).astype(str)), obsm=obsm, uns=uns)
        chosen = self.chosen | absent | {"train_steps": 0, "seed": seed, "device": "cpu", "use_rep": "X_gmn"}
        with _quietly():
            pseudotime(sample, **settings.keywords(chosen, chosen))
        return sample.obs


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep a check's messages out of the log, where they would pass for those of the user's fit."""
    logger, thread = logging.getLogger("gmnbio"), threading.get_ident()

    def is_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(is_elsewhere)
