"""Every setting, ordering method and analysis, declared once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gmnbio.settings.kinds import (
    COLUMN,
    COLUMNS,
    FLAG,
    NAMES,
    PATH,
    PATHS,
    SAMPLES,
    TEXT,
    TEXT_OR_NUMBER,
    TEXTS,
    TIMES,
    Kind,
    choice,
    mapping,
    number,
)


@dataclass(frozen=True)
class Method:
    takes: tuple[str, ...] = ()
    """The settings that only some methods honour."""
    branches: bool = False


METHODS = {
    "consensus": Method(("time", "terminal", "n_fates"), branches=True),
    "greedy": Method(),
    "nearest": Method(),
    "pointer": Method(("series", "series_time")),
}


@dataclass(frozen=True)
class Setting:
    name: str
    """Its option, its column in the sheet and its key in the config."""
    kind: Kind
    help: str
    default: Any = None
    example: str = ""
    python: str = ""
    """Its keyword, where that is not its name."""
    needs: str = ""
    """A setting without which it has no effect."""
    of_matrix: bool = False
    """Whether it speaks of the matrix, and so has no effect on an embedding."""

    @property
    def keyword(self) -> str:
        return self.python or self.name


VALUES = ("counts", "tpm", "intensity", "log", "qpcr", "scaled", "catalog", "spectra", "pixels", "embedding")

# By the stage that they affect. Those of "read" are keywords of `gb.read`; of "prepare", of `gb.pp.prepare`
# and `gb.tl.pseudotime`; of "fit" and "run", of `gb.tl.pseudotime`.
# fmt: off
STAGES: dict[str, list[Setting]] = {
    "fit": [
        Setting("root", SAMPLES, "Where the order starts: ids (A,B), a whole group, or the samples with the "
                "most (max:) or least (min:) of a gene or column. Without it the direction is arbitrary.",
                example="stage=zygote"),
        Setting("terminal", SAMPLES, "An end state, given as a root is. Repeat it for each lineage.",
                example="cell_type=neuron"),
        Setting("n_fates", number(int, 1), "How many lineages to keep; by default all that are found."),
        Setting("lineage_key", COLUMN, "An annotation to name the lineages after.", example="cell_type"),
        Setting("topology", choice("auto", "linear", "branching", "cyclic"), "The shape of the order.",
                "auto"),
        Setting("method", choice(*METHODS), "greedy and nearest are baselines; pointer learns from series.",
                "consensus"),
        Setting("time", COLUMN, "Known times to learn from; most may be empty.", example="day",
                python="time_key"),
        Setting("series", PATHS, "A series in known order, for the pointer method.", example="embryo1.tif"),
        Setting("series_time", TEXT, "The column that orders each series, if its rows do not.",
                needs="series"),
        Setting("train_steps", number(int, 0), "Gradient steps for the operator that forecasts. 0 skips it; "
                "the default grows with the number of samples."),
    ],
    "prepare": [
        Setting("batch", COLUMN, "Batches whose shift is to be removed.", example="plate",
                python="batch_key"),
        Setting("covariates", COLUMNS, "Columns, numeric or not, whose effect is no part of time.",
                example="sex,percent_mito"),
        Setting("exclude", NAMES, "Features to leave out. Here and in features, cell_cycle names the usual "
                "human and mouse genes.", example="cell_cycle,Xist", of_matrix=True),
        Setting("layer", TEXT, "The layer to use in place of X. On images, silhouette is computed."),
        Setting("use_rep", TEXT, "An embedding in obsm to order by, or raw for .raw. On images, "
                "X_pretrained is computed.", example="X_scVI"),
        Setting("values", choice("auto", *VALUES), "What the numbers are.", "auto"),
        Setting("correct", NAMES, "Corrections of images and spectra. By default those are kept that make a "
                "better chain; none, or any of shift, turn and brightness, overrules that. With none, only "
                "blank frames count as damaged.", "auto", example="shift,turn"),
        Setting("redshift", COLUMN, "For spectra, the redshifts that take each to its rest frame. By "
                "default, a column called redshift or z that brings them in line.",
                example="z", of_matrix=True),
    ],
    "score": [
        Setting("truth", COLUMN, "True times. They only score the result.", example="hours"),
        Setting("period", number(float, 0, inclusive=False), "One turn of a cycle, in the truth's units; by "
                "default the truth's span.", example="360", needs="truth"),
    ],
    "read": [
        Setting("features", NAMES, "The columns or genes to order by.", example="bp_rp,phot_g_mean_mag",
                of_matrix=True),
        Setting("annotations", NAMES, "Further columns that are no features.", example="ra,dec"),
        Setting("metadata", PATH, "A table of annotations, joined by id.", example="cells.csv"),
        Setting("recipe", choice("cmd"), "Colour and absolute magnitude from Gaia columns."),
        Setting("derived", mapping("NAME=EXPRESSION", TEXT), "A column computed from others.",
                example="g_i=g - i"),
        Setting("cuts", TEXTS, "A condition; rows that fail it are placed but not fitted.",
                example="ruwe < 1.4"),
        Setting("errors", mapping("FEATURE=COLUMN", TEXT), "The column of a feature's 1-sigma errors.",
                example="teff=teff_sd", of_matrix=True),
        Setting("angles", mapping("COLUMN=PERIOD", number(float, 0)), "A column that wraps, with its period; "
                "0 for one that does not.", example="phase=1", of_matrix=True),
        Setting("id_column", TEXT, "The column that names the samples."),
        Setting("samples", choice("auto", "rows", "columns"), "Whether a table's samples are its rows or "
                "its columns.", "auto"),
        Setting("key", TEXT_OR_NUMBER, "The Excel sheet, FITS extension or array to read."),
        Setting("image_size", number(int, 1), "The longest side, in pixels, to work at."),
        Setting("decimal", choice(".", ","), "A text table's decimal mark."),
        Setting("encoding", TEXT, "A text table's encoding, if not UTF-8."),
    ],
    "analyse": [
        Setting("compare", COLUMN, "The groups to compare, such as conditions.", example="genotype",
                python="by"),
        Setting("replicate", COLUMN, "The independent replicates within those groups.", example="donor",
                needs="compare"),
        Setting("n_modules", number(int, 1), "How many modules to group the features into."),
    ],
    "ends": [
        Setting("n_markers", number(int, 0), "How many features to list for each end.", 5),
    ],
    "forecast": [
        Setting("start", SAMPLES, "The samples to carry forward, named as a root is.", example="day=0",
                needs="until"),
        Setting("until", TIMES, "How far: a pseudotime or, if the fit had known times, a time in their "
                "units.", example="1", needs="start"),
        Setting("noise", FLAG, "Add the scatter of real samples to the forecast.", False, needs="start"),
    ],
    "label": [
        Setting("labels", COLUMN, "The examples' classes; empty for the rest.", example="cell_type"),
        Setting("label_method", choice("gmn", "siamese", "matching", "cosine"), "How to label; cosine is the "
                "baseline.", "gmn", python="method", needs="labels"),
        Setting("background", PATH, "Samples of other classes to train on: classes in the same column, or a "
                "folder for each.", needs="labels"),
    ],
    # The workflow sets these itself, so they are no columns of the sheet.
    "run": [
        Setting("seed", number(int, 0), "Same seed, same result.", 0),
        Setting("device", choice("auto", "cpu", "cuda"), "Where to compute.", "auto"),
        Setting("checkpoint", PATH, "Save training here, and resume from it."),
    ],
    "apply": [
        Setting("refit_order", FLAG, "Order INPUT on a scale of its own, from --root.", False),
        Setting("remove_shift", FLAG, "Move the new samples, or each batch of them that the fit never saw, "
                "onto the fitted ones by one shift.", False),
        Setting("annotation", NAMES, "Columns of the fitted samples to carry over to the new ones, as "
                "gmn_NAME. FITTED must be an .h5ad."),
    ],
}
# fmt: on
SETTINGS = {setting.name: setting for stage in STAGES.values() for setting in stage}
DATASET_STAGES = tuple(stage for stage in STAGES if stage not in ("run", "apply"))


@dataclass(frozen=True)
class Analysis:
    """A function of `gb.tl` that gives a table from a finished order. It is also a command and a rule."""

    help: str
    settings: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The workflow runs it only for the datasets that have these settings."""
    after: tuple[str, ...] = ()
    """Rules whose results it takes up."""
    rule: str = ""
    """Another analysis, in whose job it runs: starting a job takes longer than it does."""
    parts: tuple[str, ...] = ()
    """Further tables, among what it leaves in ``uns``."""
    shown: bool = False
    """Whether the report shows it."""
    of_features: bool = True
    """Whether it speaks of single features, which says nothing for pixels."""
    leading: str = ""
    """What the features at the top of its table have in common."""
    endings: tuple[str, ...] = (".tsv",)
    function: str = ""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """With `function`, the call that it stands for, if it has no function of its own."""


# In the order in which they run.
# fmt: off
ANALYSES = {
    "ends": Analysis("List the ends of the structure in an ORDERED .h5ad, as candidates for a root.",
                     ("n_markers", "layer"), of_features=False),
    "trends": Analysis("Rank the features of an ORDERED .h5ad by their change along it.", ("layer",),
                       shown=True, leading="Changing most"),
    "compare_lineages": Analysis("Test which features differ between the lineages of an ORDERED .h5ad.",
                                 ("layer",), rule="trends", parts=("pairs",), shown=True,
                                 leading="Differing most", function="compare", fixed={"by": "gmn_branch"}),
    "drivers": Analysis("Rank the early features of an ORDERED .h5ad that go with a fate.", ("layer",),
                        rule="trends", shown=True, leading="Strongest"),
    "compare": Analysis("Test whether progression, fates and features differ between groups in an ORDERED "
                        ".h5ad.", ("compare", "replicate", "layer"), required=("compare",),
                        parts=("replicates", "tests"), shown=True, leading="Differing most"),
    "modules": Analysis("Group the features of an ORDERED .h5ad by the shape of their trends.",
                        ("n_modules",), after=("trends", "compare"), shown=True),
    "gene_sets": Analysis("List the sets of features in an ORDERED .h5ad, for enrichment tools.",
                          rule="modules"),
    "forecast": Analysis("Carry samples of an ORDERED .h5ad forward in time.",
                         ("start", "until", "noise", "seed", "device"), required=("start", "until"),
                         of_features=False, endings=(".tsv", ".h5ad")),
}
# fmt: on
