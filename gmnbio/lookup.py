"""Finding a column or a feature by the user's spelling."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from gmnbio.errors import InputError, listed
from gmnbio.gene_sets import GENE_SETS

# Where CELLxGENE, scanpy, Bioconductor, Monocle, biomaRt and Loom keep a gene's other names.
_SYMBOLS = (
    *("feature_name", "gene_symbols", "gene_symbol", "genesymbol", "symbol", "hgnc_symbol", "mgi_symbol"),
    *("gene_name", "gene_names", "gene_short_name", "external_gene_name", "gene", "features", "name"),
    *("_index", "_index_"),  # SeuratDisk's in raw.var, and the same once written.
)
_IDS = ("gene_ids", "gene_id", "feature_id", "ensembl_id", "ensembl_gene_id", "ensembl", "accession", "id")
_ACCESSION = r"(?i)(ENS[A-Z]*|WBGene|FBgn|AT[1-5CM]G|[NX][MR]_)?\d+(\.\d+)?"
# An id with its version or beside a symbol, TCGA's CDK1|983, and a symbol after Cell Ranger's genome.
_COMPOSITE = re.compile(r"(?:.*[_:])?ENS[A-Z]*\d+[._:].*|.*[_:]ENS[A-Z]*\d+|.*\|.*|(?:GRC[hm]|hg|mm)\d+_.*")
# Reads that STAR and HTSeq could give to no gene, which they list among the genes.
UNASSIGNED_READS = (
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "__no_feature", "__ambiguous"),
    *("__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
)
# Database ids, and families large enough to turn up in nearly any list of gene symbols.
_GENE = re.compile(
    r"(ens[a-z]*[gt]|wbgene|fbgn|at[1-5]g|ercc-|loc|linc|[nx]m_)\d{4,}.*|mt-[a-z]+\d?|"
    r"gene_?\d+|actb|gapdh|nanog|\d+[a-z]\d+rik|col\d+a\d|(unc|nhr|clec|ceh|flp|nlp|rpl|rps|let|lin)-\d+|"
    r"(rp[ls]|mrp[ls]|znf|zfp|slc|tmem|ccdc|fam|krt|cd|sox|gata|klf|tbx|pou|pax|lhx|wnt|fgfr?|bmp|cdk|atp|eif|"
    r"(hox|fox|nduf|psm|ccn|hsp|tub)[a-z])\d{1,3}([a-z]\d*)?",
    re.IGNORECASE,
)
# Beside spectra only: in a catalog z is a band.
REDSHIFT = re.compile(r"redshift|z(_?(spec|best|helio))?|spec_?z", re.IGNORECASE)


def share(pattern: re.Pattern[str], names: Sequence[str]) -> float:
    """The share of `names` that match, judged on a few hundred spread among them."""
    some = names[:: len(names) // 500 + 1]
    return sum(bool(pattern.fullmatch(str(name))) for name in some) / max(len(some), 1)


def are_genes(names: Sequence[str]) -> bool:
    """Whether these are names of genes. About a tenth of real symbols match, and other names hardly ever."""
    return share(_GENE, names) >= 0.02


class Finder:
    """Finds a name as it is spelt, or else regardless of letter case and of spaces for underscores."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._loose: dict[str, str | None] = {}
        for name in self._exact:
            key = _loosely(name)
            self._loose[key] = None if key in self._loose else name

    def first(self, *spellings: str) -> str | None:
        """The name found by the first spelling that finds one."""
        found = (name if name in self._exact else self._loose.get(_loosely(name)) for name in spellings)
        return next(filter(None, found), None)

    def require(self, spelling: str, setting: str) -> str:
        """The name that a user means in `setting`."""
        if name := self.first(spelling):
            return name
        names = [str(name) for name in self._exact]
        close = get_close_matches(spelling, names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the input has {listed(names) or 'none'}."
        raise InputError(f"There is no column {spelling!r}, named in {setting}; {hint}")


def _loosely(name: str) -> str:
    return str(name).strip().casefold().replace(" ", "_")


def _text_columns(var: pd.DataFrame, headings: Iterable[str]) -> list[pd.Series]:
    finder = Finder(var.columns)
    found = dict.fromkeys(filter(None, map(finder.first, headings)))
    return [var[name].astype(object).where(var[name].notna(), "").astype(str) for name in found]


def feature_names(var: pd.DataFrame) -> dict[str, int]:
    """Each feature's names with its position: those of the index, then symbols and ids, then their parts."""
    positions: dict[str, int] = {}
    for names in var.index, *_text_columns(var, (*_SYMBOLS, *_IDS)):
        for position, name in enumerate(names.tolist()):
            positions.setdefault(name, position)
    for name in list(filter(_COMPOSITE.fullmatch, map(str, positions))):
        for part in re.split(r"(?<=\d{6})\.\d+|[_|:]", name):
            positions.setdefault(part, positions[name])
    return positions


def find_feature(var: pd.DataFrame, name: str, setting: str) -> int:
    """The position of the feature that a user means in `setting`, by its name, symbol or id."""
    positions = feature_names(var)
    return positions[Finder(positions).require(name, setting)]


def select_features(var: pd.DataFrame, names: Iterable[str], setting: str) -> np.ndarray:
    """Which features are among `names`. Of a named set, such as ``"cell_cycle"``, some may be absent."""
    positions = feature_names(var)
    finder, chosen = Finder(positions), np.zeros(len(var), bool)
    for name in [names] if isinstance(names, str) else names:
        if name in positions or name not in GENE_SETS:
            chosen[positions[finder.require(name, setting)]] = True
            continue
        genes = set(map(_loosely, GENE_SETS[name]))
        members = [position for label, position in positions.items() if _loosely(label) in genes]
        if not members:
            raise InputError(
                f"No gene of the set {name!r}, named in {setting}, is among {listed(var.index, 3)}; "
                "put human or mouse symbols in var['feature_name'], or list the genes."
            )
        chosen[members] = True
    return chosen


def feature_labels(var: pd.DataFrame) -> pd.Index:
    """Names to show: symbols in place of database ids, where a symbol names just one feature."""
    ids = var.index.astype(str)
    for symbols in _text_columns(var, _SYMBOLS):
        if not symbols.index.equals(pd.Index(symbols)):
            usable = (symbols != "") & ~symbols.duplicated(keep=False) & ~symbols.isin(ids)
            return ids.where(~(usable.to_numpy() & ids.str.fullmatch(_ACCESSION)), symbols.to_numpy())
    return ids


def gene_expression(var: pd.DataFrame) -> np.ndarray:
    """False for what lies among genes and is none: antibody tags, guides, peaks and unassigned reads."""
    is_gene = ~var.index.isin(UNASSIGNED_READS)
    for types in _text_columns(var, ("feature_types", "feature_type", "modality")):
        if (declared := types.str.casefold().isin(["gene expression", "gex", "rna"]).to_numpy()).any():
            return is_gene & declared
    return is_gene
