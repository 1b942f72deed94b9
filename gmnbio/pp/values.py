"""Telling from the numbers themselves what kind of values a matrix holds."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gmnbio.lookup import are_genes
from gmnbio.pp.recipes import PANEL_COLUMNS
from gmnbio.pp.rows import Block, dense, quiet_numpy
from gmnbio.pp.source import Source

JUDGED_ROWS, JUDGED_VALUES = 300, 1_000_000
# More columns than a catalog's usual choice of features, than any cytometer's, and than any catalog's.
WIDE_COLUMNS, CYTOMETRY_COLUMNS, GENOME_COLUMNS = 40, 60, 200
# No logarithm of an abundance, and no PCR run, goes higher; and no reaction shows sooner.
LOG_CEILING, FIRST_CYCLE = 50, 3
# A qPCR plate has no more wells, and the usual gene shows no sooner, whereas arrays' logarithms end there.
PLATE_COLUMNS, USUAL_CYCLE = 384, 14
# Where no reaction fails, the rarest genes of a panel still show later than this.
LATE_CYCLE = 24
# A correction leaves abundances below zero by at most this share of their sum.
SLIGHT = 0.25
_NUMBER = re.compile(r"\d+\.?\d*")
_COMPONENT = re.compile(
    r"(x_)?(pca?|ic|dc|dim|comp|component|principal.?component|umap|t.?sne|lsi|svd|harmony|scvi|latent|diffmap)\W?_?#",
    re.IGNORECASE,
)
_THRESHOLD = re.compile(r"(.*[\W_])?(d|dd|delta|\u0394)?c[tq]([\W_].*)?", re.IGNORECASE)
# Genes that qPCR panels carry as references, because they are among the most abundant in any cell.
_REFERENCES = (
    "ACTB",
    "GAPDH",
    "B2M",
    "18S",
    "RN18S",
    "RNA18S5",
    "RPLP0",
    "RPL13A",
    "PPIA",
    "EEF1A1",
    "UBC",
    "UBB",
)


class Traits:
    """What some rows of a matrix show. The columns' order has no say, but numbers in their names do."""

    def __init__(self, sample: np.ndarray, names: pd.Index, source: str) -> None:
        self.source, self.n_columns = source, sample.shape[1]
        labels = list(map(str, names))
        stems = {_NUMBER.sub("#", label) for label in labels}
        self.stem = stems.pop() if len(stems) == 1 else ""
        self.numbered = self.stem.count("#") == 1
        self.named_components = bool(_COMPONENT.fullmatch(self.stem))
        self.on_plate = self.n_columns <= PLATE_COLUMNS
        self.named_genes = self.on_plate and are_genes(labels)
        self.named_thresholds = self.on_plate and all(map(_THRESHOLD.fullmatch, labels))
        is_reference = names.astype(str).str.upper().isin(_REFERENCES)
        self._references = np.nanmean(sample[:, is_reference], 0)
        if self.numbered:
            sample = sample[:, np.argsort([float(_NUMBER.findall(label)[0]) for label in labels])]
        self.sample = sample.astype(np.float64)
        self.known = self.sample[~np.isnan(sample)]
        self.low, self.high = self.known.min(initial=np.inf), self.known.max(initial=-np.inf)
        self.varied = self.sample[:, np.nanstd(self.sample, 0) > 0]
        self.mean, self.spread = np.nanmean(self.varied, 0), np.nanstd(self.varied, 0)
        self.few = self.n_columns < PANEL_COLUMNS or not self.varied.size
        self.few_markers = self.few and source == "cells" and len(self.spread) > 2
        self.panel = self.n_columns >= WIDE_COLUMNS or source == "cells"

    @cached_property
    def whole(self) -> bool:
        return _is_whole(self.known)

    @cached_property
    def smooth(self) -> bool:
        """Each column is far more like the next than like a distant one, as along a spectrum."""
        # Genes sorted by their peak look smooth too, but counts are often one or two.
        faint = self.whole and self.high > 1 and np.mean((self.known == 1) | (self.known == 2)) > 0.05
        if faint or not self.numbered or self.n_columns < WIDE_COLUMNS:
            return False
        centred = np.nan_to_num(self.sample - np.nanmean(self.sample, 0))
        centred -= centred.mean(1, keepdims=True)
        return bool(np.square(np.diff(centred)).sum() < 0.5 * np.square(centred).sum())

    @cached_property
    def signed(self) -> bool:
        """The usual column goes well below zero, and not just by what a correction took off."""
        below, above = np.nansum(self.varied.clip(max=0), 0), np.nansum(self.varied.clip(min=0), 0)
        return bool(np.mean(-below > 0.4 * above) >= 0.5)

    @cached_property
    def centred(self) -> bool:
        """The means are zero to within the sample's noise."""
        return self.signed and np.median(np.abs(self.mean) / self.spread) <= 2 / np.sqrt(len(self.sample))

    @cached_property
    def unit_spread(self) -> bool:
        return bool(abs(np.median(self.spread) - 1) < 0.1 and np.quantile(self.spread, 0.95) < 1.5)

    @cached_property
    def unrelated(self) -> bool:
        # So few samples cannot fill so many columns, nor show that they are unrelated.
        if self.n_columns >= len(self.sample):
            return False
        leading = np.argsort(-self.spread)[:WIDE_COLUMNS]
        standard = np.nan_to_num((self.varied - self.mean) / self.spread)[:, leading]
        pairs = (standard.T @ standard)[np.triu_indices(len(leading), 1)] / len(standard)
        return bool(np.median(np.abs(pairs)) < 2 / np.sqrt(len(standard)))

    @cached_property
    def falling(self) -> bool:
        """The spread falls with the columns' numbers, as that of principal components does."""
        count = len(self.spread)
        if not self.numbered or count < 4:
            return False
        # A few columns fall by chance too often, unless they are of one size and named alike.
        is_likely = count >= PANEL_COLUMNS or (
            self.stem != "#" and self.spread.max() < 20 * self.spread.min()
        )
        bar = -0.7 if is_likely else -0.95 if count > 4 else -np.inf
        return _rank_correlation(np.arange(count), self.spread) < bar

    @cached_property
    def amounts(self) -> bool:
        """Values that are positive but for noise at one floor, which only the smallest columns reach."""
        if self.low >= 0:
            return True
        floor = -np.median(self.known[self.known < 0])
        too_small = (np.nanmin(self.varied, 0) > 0) & (self.mean < 2 * floor)
        return nearly_positive(self.known) and too_small.mean() < 0.05

    @cached_property
    def _found(self) -> np.ndarray:
        # Zeros make any values look skewed, and any spread follow its mean.
        found = np.where(self.varied > 0, self.varied, np.nan)
        return found[:, np.nanstd(found, 0) * ((found > 0).sum(0) >= 5) > 0]

    @cached_property
    def skewed(self) -> bool:
        standard = (self._found - np.nanmean(self._found, 0)) / np.nanstd(self._found, 0)
        return bool(np.median(np.nanmean(standard**3, 0)) > 0.5)

    def power(self, share: float = 1.0) -> float:
        """The power of the mean that the spread follows, in the `share` of columns with the highest means."""
        x, y = np.log([np.nanmean(self._found, 0), np.nanstd(self._found, 0)])
        top = np.argsort(-x)[: max(int(share * len(x)), PANEL_COLUMNS)]
        return float(np.mean((x[top] - x[top].mean()) * y[top]) / x[top].var())

    @cached_property
    def linear(self) -> bool:
        """Amounts that vary the more, the more there is. A logarithm undoes that, and keeps values small."""
        if self.high > LOG_CEILING:
            return self.amounts and (self.skewed or self.n_columns >= GENOME_COLUMNS)
        return (
            self.amounts and self.high > 20 * np.median(self.known[self.known > 0]) and self.power(0.1) > 0.6
        )

    @cached_property
    def inverted(self) -> bool:
        """The most abundant genes have the lowest values, as in cycle thresholds less a reference's."""
        if not len(self._references) or self.mean.std() < 1 or self.mean.max() > LOG_CEILING:
            return False
        return bool(not self._has_floor and np.median(self._references) <= np.quantile(self.mean, 0.15))

    @cached_property
    def _has_floor(self) -> bool:
        """What was not detected lies at the low end."""
        return bool(np.mean(self.known == self.low) > 0.05 or _gaps_lean(self.sample) < 0)

    @cached_property
    def either_way(self) -> bool:
        """A panel of logarithms in which no failure and no reference gene shows whether more is higher."""
        is_panel = self.on_plate and len(self.spread) > 2 and (self.named_genes or self.source == "cells")
        # The genes of a panel differ by several doublings.
        if not is_panel or self.high > LOG_CEILING or self.high - self.low < 5:
            return False
        upright = len(self._references) and np.median(self._references) >= np.quantile(self.mean, 0.85)
        return not (upright or self._has_floor or self.inverted or fail_late(self.sample))

    @cached_property
    def in_cycles(self) -> bool:
        """Such a panel of genes, at the values that cycle thresholds have."""
        is_late = self.either_way and self.low > FIRST_CYCLE and np.median(self.known) > USUAL_CYCLE
        return bool(is_late and self.high > LATE_CYCLE and self.named_genes)

    @cached_property
    def noisy_above(self) -> bool:
        """The higher columns scatter more, and trail upwards. Logarithms do so where there is little."""
        skew = np.median(np.nanmean(((self.varied - self.mean) / self.spread) ** 3, 0))
        return bool(_rank_correlation(self.mean, self.spread) + skew > 0)

    @cached_property
    def shares(self) -> bool:
        """Rows have one total, and columns differ in size as the logarithms of amounts never do."""
        totals = np.nansum(self.sample, 1)
        common = self.low >= 0 and np.std(totals[totals > 0]) < 1e-3 * np.mean(totals)
        return bool(common and self.high > 3 * np.mean(self.known))

    @cached_property
    def floored(self) -> bool:
        """Many columns fall to nothing, as abundances do."""
        return bool(np.mean((self.sample <= 0).any(0)) > 0.25)

    @cached_property
    def graded(self) -> bool:
        """The smallest amounts are tiny beside the largest, so that a blank or a zero continues them."""
        return bool(
            np.mean(~(self.sample > 0)) > 0.02 and np.quantile(self.known[self.known > 0], 0.01) < 100
        )


# The first row whose test holds gives the kind.
SIGNS: list[tuple[str, Callable[[Traits], bool]]] = [
    ("spectra", lambda t: t.smooth),
    ("embedding", lambda t: t.named_components or (t.falling and t.signed and t.source != "catalog")),
    ("qpcr", lambda t: t.named_thresholds or (t.in_cycles and t.noisy_above)),
    ("qpcr", lambda t: t.few_markers and fail_late(t.sample)),
    ("intensity", lambda t: t.few_markers and t.linear and t.spread.max() < 100 * t.spread.min()),
    ("catalog", lambda t: t.source == "catalog" or t.few),
    ("scaled", lambda t: t.centred and t.unit_spread),
    ("embedding", lambda t: t.centred and t.unrelated and t.source == "cells"),
    ("qpcr", lambda t: t.inverted or (t.panel and fail_late(t.sample))),
    ("counts", lambda t: t.whole and (t.floored or (t.panel and (t.linear or t.power() > 0.4)))),
    ("tpm", lambda t: t.shares or (t.n_columns > CYTOMETRY_COLUMNS and t.linear and t.graded)),
    ("intensity", lambda t: t.linear and (t.panel or t.floored)),
    ("embedding", lambda t: t.falling and t.unrelated),
    ("log", lambda t: max(t.high, -t.low) <= LOG_CEILING and (t.panel or (t.floored and t.low >= 0))),
]
TOLD = {"images": "pixels", "embedding": "embedding", "spectra": "spectra"}


class Judgement(NamedTuple):
    values: str
    doubt: str = ""
    """Which way up the values were read and why, if they could be read the other way."""


def judge_source(source: Source, block: Block) -> Judgement:
    """The kind of values in some rows, from all of a cell's genes, as a few chosen ones could be anything."""
    if source.kind in TOLD:
        return Judgement(TOLD[source.kind])
    columns = source.counted if source.kind == "cells" else source.columns
    n_rows = int(np.clip(JUDGED_VALUES // len(columns), 60, JUDGED_ROWS))
    return judge_values(dense(block[:n_rows][:, columns]), source.var.index[columns], source.kind)


def judge_values(sample: np.ndarray, names: pd.Index, source: str) -> Judgement:
    """The kind of values in `sample`; `source` is the kind of data that they came as."""
    with quiet_numpy():
        traits = Traits(sample, names, source)
        values = next((kind for kind, shows in SIGNS if shows(traits)), "catalog")
        return Judgement(values, _doubt(values, traits))


def _doubt(values: str, traits: Traits) -> str:
    may_be_genes = values in ("log", "qpcr") or (values == "catalog" and traits.named_genes)
    if not may_be_genes or traits.named_thresholds or not traits.either_way:
        return ""
    if values == "qpcr":
        return (
            "Lower values were read as more expression: they lie where qPCR's Ct values do, and scatter most "
            "at the high end, as late cycles do. If they are logged amounts, set `values` to log."
        )
    why = (
        "they scatter most at the low end, which qPCR's Ct values do not"
        if traits.in_cycles
        else "no failed reaction or reference gene marks them as qPCR's"
    )
    return f"Higher values were read as more, since {why}. If they are Ct or delta Ct, set `values` to qpcr."


def nearly_positive(known: np.ndarray) -> bool:
    return bool(-known.sum(where=known < 0) <= SLIGHT * known.sum(where=known > 0))


def looks_unlogged(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return _is_whole(known) or bool(known.max(initial=0) > LOG_CEILING)


def fail_late(sample: np.ndarray) -> bool:
    """Whether values are cycle thresholds: failed reactions share a top value, or are the late genes' gaps.

    Logged intensities have the same range, but there the gaps are in the columns with the lowest values.
    """
    known = sample[sample > 0]
    marked = marks_failures(known)
    found = np.where((sample > 0) & (sample < (known.max() if marked else np.inf)), sample, np.nan)
    detected = found[~np.isnan(found)]
    if not len(detected) or np.quantile(detected, 0.001) <= FIRST_CYCLE:
        return False
    if np.median(detected) <= 7 or detected.max() > LOG_CEILING:
        return False
    return marked or _gaps_lean(found) > 0


def _gaps_lean(sample: np.ndarray) -> float:
    """Positive if the columns with more blanks have the higher values; zero if blanks fall at random."""
    gaps, level = np.isnan(sample).mean(0), np.nanmean(sample, 0)
    uneven = gaps.var() > 3 * gaps.mean() * (1 - gaps.mean()) / len(sample)
    return _rank_correlation(gaps[gaps < 1], level[gaps < 1]) if uneven else 0.0


def are_thresholds(sample: np.ndarray) -> bool:
    """Whether qPCR values are still cycle thresholds, and not already expression with zero for none."""
    floored = np.mean(sample == 0) > 0.02 and np.mean((sample == 0).any(0)) > 0.25
    return bool(np.nanmin(sample) < 0 or not floored) or fail_late(sample)


def marks_failures(known: np.ndarray) -> bool:
    """Whether the top value stands for "never", as 999 or the number of cycles run does."""
    top = known.max(initial=0)
    by_chance = 1 if float(top).is_integer() and not _is_whole(known) else 0.01 * len(known)
    return bool(top > LOG_CEILING or (known == top).sum() > max(by_chance, 2))


def _is_whole(known: np.ndarray) -> bool:
    return bool(known.min(initial=0) >= 0 and np.array_equal(known, known.round()))


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(pd.Series(one).rank(), pd.Series(other).rank())[0, 1])
