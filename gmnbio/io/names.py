"""What the names of rows and columns say about them."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from gmnbio.lookup import UNASSIGNED_READS, share

_pattern = partial(re.compile, flags=re.IGNORECASE)

UNNAMED = "unnamed"
# Columns that name the samples even if some repeat, best first; then those that do if all differ.
SURE_IDS = ("source_id", "id", "cell_id", "cellid", "barcode", "obs_names", UNNAMED)
ID = _pattern(
    rf"{UNNAMED}|(.*[\W_])?(id|ids|name|names)|id[\W_].*|(cell|obj|specobj|source|sample|star|gene)id|barcodes?|"
    r"cells?|samples?|stars?|source|object|target|designation|file(name)?|image|kic|tic|hip|hd"
)
FEATURE_HEADING = _pattern(
    r"(genes?|features?|transcript|probe|ensembl|hgnc)([\W_]?(id|name|symbol)s?)?|symbol|id_ref|tracking_id"
)
WAVELENGTH_HEADING = _pattern(r"(wave(length)?s?|lam(bda)?|wl|wvl|wav|log_?(lam|wave))([\W_].*)?")

_TIME = (
    r"truth([\W_].*)?|"
    # How long something takes is a measurement.
    r"(?!(rise|fall|decay|doubling|retention|response|reaction|dwell|relaxation|crossing|cooling)[\W_])"
    r"(.*[\W_])?(pseudo)?time([\W_]?(point|stamp)s?|[\W_].*)?|(.*[\W_])?stage|true[\W_].*|"
    r"days?|hours?|hpf|weeks?|age|date|phase|(ref_)?epoch|frame"
)
_BOOKKEEPING = (
    r"index|idx|recno|unnamed.*|__.*|gmn_.*|metadata_.*|(.*\.)?ident|"
    r"(row|image|obj(ect)?|event|file|track|spot)[\W_]?(number|num|nr|no|#)|"
    r"batch|clusters?|labels?|class|group|branch|plate|well|replicate|donor|condition|cell[\W_]?type"
)
# What Seurat, scanpy, scater and mass cytometers add to each cell.
CELL_QUALITY = _pattern(
    r"n(count|feature)_.+|n_?(umis?|genes?|counts|reads|features)(_.+)?|(log1p_|log10_)?(total|n)_"
    r"(counts|genes|features|umis?|reads)(_.+)?|pct_(counts|dropout).*|"
    r"(percent|pct)[._](mt|mito|rb|rp|ribo|hb|ercc|top|largest).*|mito[._]?(ratio|frac\w*)|subsets_.+|"
    r"(s|g2m|doublet|scrublet|scdblfinder)[._]score|pann_.+|size[._]?factors?|(lib|library)[._]?size|"
    r"seurat_clusters|.+_snn_res\..+|(leiden|louvain)([\W_].*)?|event_length|" + "|".join(UNASSIGNED_READS)
)
_QUALITY = (
    r"(.*[\W_])?(flags?|flg|qual(ity)?|snr|chi2|n_?obs)([\W_].*)?|.+flags?|(is|has)_.*|"
    r"ruwe|pmemb?|proba?|astrometric_.*|.*_excess_factor|visibility_periods_used|"
    r"((ra|dec?|parallax|plx|pmra|pmdec?)_?){2}cor+|.*_pseudocolour_corr|corr"
)
# What VizieR, X-Match and TOPCAT add to a match.
_MATCH = r"_(r|x|y|q|pa|\d+)|ang_?dist|angular_distance|separation|(xm|x?match)_?(dist|sep)\w*|groupsize"
ERROR = _pattern(
    r"(.*[\W_])?(err|errors?|unc|uncertainty|ivar)([\W_].*)?|(?-i:e_\D.*|.+Err)|(.|.*mag|.*flux)err"
)
REDDENING = _pattern(r"e_\(?(b[-_]?v|(?-i:B)P[-_]?RP|(?-i:J)[-_]?K)[_)]?")
TRUTH_OR_TIME = _pattern("truth|time")
ANNOTATION = _pattern(
    "|".join(
        [ID.pattern, ERROR.pattern, CELL_QUALITY.pattern, _TIME, _BOOKKEEPING, _QUALITY, _MATCH, "[bhm]?jd"]
    )
)
# Among genes only these: STAR, IDS, FLG, seq and unc-42 are genes.
ANNOTATION_AMONG_GENES = _pattern(
    rf"id|sum|total|detected|pca?_\d+|{_TIME}|{_BOOKKEEPING}|{CELL_QUALITY.pattern}|"
    r".+[._ ](scores?|frac(tion)?|ratio|percent|pct|enrichment|difference)([._].*)?|(perc|percent|pct)[._].+|"
    r"log\d*[._]?(counts|genes|umis?).*|"
    rf"(?=.*[_ ])({ANNOTATION.pattern})"
)
LAYOUT = _pattern(r"(x_)?(umap|t-?sne)_?\d")
# Whole numbers under these names are keys, counters or codes; other numbers, as a Sersic index, are not.
CODE = _pattern(r".*[\W_]index|row|seq|no|nr|num|number|#|(?-i:.*[a-z]I[dD])")
CATALOG_CODE = _pattern(
    rf"{CODE.pattern}|.*id|epic|hr|sao|tyc\d?|koi|toi|ngc|ugc|pgc|gaia\w*|e?dr\d\w*|(re)?run|camcol|field|"
    r"fiber|tile|ref|nb?|n(vis|ep|det|trans|meas|spec|exp|frame|im|phot|pts|points|ref|rv)\w*|"
    r".*_(nb|n|num)(_.*)?|(?-i:[flnoqrux])_(?!mag|flux)\D.*"
)
# A column that tells of another, by the prefixes of the CDS standard and the endings of Gaia's bounds.
COMPANION = re.compile(r"[bBEfloqw]_(.{2,})|(.+)_(?:lower|upper|LOWER|UPPER)")
SEXAGESIMAL = _pattern(r"(ra|dec?)[\W_]?(j?2000|b?19\d\d)?[\W_]?(h|hr|hours?|d|m|min|s|sec|[dc]s|-|sign)")

LONGITUDE = _pattern(r"(_|.+\.)?(ra|ra_?([jb]\d{4}|icrs|deg|rad)|glon|elon|ecl_lon|lon|longitude)|.+\.l")
ASTRONOMICAL = _pattern(
    rf"{LONGITUDE.pattern}|dec|dej2000|pm_?(ra|dec?)|parallax|plx|.*(mag|teff)([\W_].*)?|log_?[gl]|bp.?rp|"
    r"\[.+/.+\]|feh|source_id"
)
NUMBERED_FEATURE = _pattern(r"(g|feature|feat|f|pc|dim|pixel|px)[\W_]?\d+")
CELL = _pattern(r".*[acgt]{12}.*|(cell|c|gsm|[se]rr)[\W_]?\d+")
SAMPLE = _pattern(rf"{CELL.pattern}|(sample|s)[\W_]?\d+")
WAVELENGTH = _pattern(r"(?:w|wl|wave|lambda|flux)?[ _]?([1-9]\d*(?:\.\d+)?|0\.\d+) ?(?:a|aa|nm|um)?")

# Fewer columns than this, named by numbers, are more likely bands or a count than a spectrum.
MIN_SPECTRUM = 16


def are_astronomical(columns: Sequence[str]) -> bool:
    """Whether a tenth of these columns are a catalog's: positions, magnitudes, abundances or errors."""
    return share(ASTRONOMICAL, columns) + share(ERROR, columns) >= 0.1


def wavelengths(names: Sequence[str]) -> list[float] | None:
    """The wavelengths that `names` spell, such as ``w4001.8``, or None unless all do."""
    if len(names) < MIN_SPECTRUM or not WAVELENGTH.fullmatch(names[0]):
        return None
    values = [float(found[1]) for name in names if (found := WAVELENGTH.fullmatch(name))]
    merely_counted = sorted(values) == list(range(1, len(names) + 1))
    return values if len(values) == len(names) and not merely_counted else None


def error_spellings(name: str) -> list[str]:
    """The usual names of the column that holds the error of `name`."""
    spellings = ["{}_error", "e_{}", "{}_err", "err_{}", "{}Err", "{}_unc", "{}_sigma", "sigma_{}", "sig_{}"]
    if len(name) > 1:  # Before a band's letter these make a colour, as in u_g.
        spellings += ["u_{}", "s_{}"]
    return [spelling.format(name) for spelling in spellings]


def of_wavelengths(grid: Iterable[float]) -> list[str]:
    """Column names that `wavelengths` reads back."""
    return ["w" + np.format_float_positional(float(point), 8, fractional=False, trim="-") for point in grid]
