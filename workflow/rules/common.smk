# The checked settings, and the files that follow from them.

import os
import re
import sysconfig
from pathlib import Path

from gmnbio import settings
from gmnbio.errors import InputError
from gmnbio.pipeline.pages import FILES, REPORT
from gmnbio.project import datasets as project
from gmnbio.project.template import CONDA_FILE, TEMPLATE

RESULTS = [*FILES, "metrics.json", REPORT]
# The project's own file, which says where its gmnbio came from. A folder run by --directory has none.
CONDA = str((Path(CONDA_FILE) if Path(CONDA_FILE).exists() else TEMPLATE / CONDA_FILE).absolute())

# The gmnbio installed beside Snakemake, whether or not its environment was activated.
os.environ.update(PATH=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))

try:
    config.update(project.read_config(config))
    DATASETS = project.read_datasets(config)
    TRANSFERS = project.read_transfers(config, DATASETS)
except InputError as error:
    raise SystemExit(f"Error: {error}")

ANALYSING = [name for name in settings.ANALYSES if settings.run_by(name)]
ATLASES = [folder for folder, dataset in DATASETS.items() if dataset.parts]
LABELLED = [folder for folder, dataset in DATASETS.items() if "labels" in dataset.settings]


wildcard_constraints:
    dataset="[^/]+",
    features="[^/]+",
    run="[^/]+",
    group="[^/]+",
    part="[^/]+",


def one_of(datasets):
    """A constraint on the wildcard `dataset`."""
    return "|".join(map(re.escape, datasets)) or "(?!)"


def settings_of(w):
    return DATASETS[w.dataset].settings


def run_of(w):
    return DATASETS[w.dataset].runs[w.run]


def prepared_file(dataset, run):
    return f"results/{dataset}/prepared/{run.features}.h5ad"


def run_files(dataset):
    return [f"results/{dataset}/runs/{run}.h5ad" for run in DATASETS[dataset].runs]


def seed_files(dataset):
    return run_files(dataset)[: len(config["seeds"])]


def placed_files(w):
    return [f"results/{w.dataset}/parts/{part}.h5ad" for part in DATASETS[w.dataset].parts]


def summary_file(w):
    return [f"results/{w.dataset}/files.tsv"] if w.dataset in ATLASES else []


def transfer_inputs(w):
    return [
        file
        for dataset in TRANSFERS[w.group]
        for file in (f"results/{dataset}/ordered.h5ad", *seed_files(dataset))
    ]


def analyses_of(dataset):
    """The rules that the config asks of every dataset, and those that this one's settings ask for."""
    chosen = DATASETS[dataset].settings
    return [rule for rule in ANALYSING if rule in config["analyses"] or settings.asks_for(chosen, rule)]


def analysis_files(dataset, rule):
    return [f"results/{dataset}/{file}" for name in settings.run_by(rule) for file in settings.files_of(name)]


def kept_file(dataset, rule):
    return f"results/{dataset}/analyses/{rule}.h5ad"


def analysis_inputs(rule):
    earlier = settings.ANALYSES[rule].after
    return lambda w: [kept_file(w.dataset, one) for one in analyses_of(w.dataset) if one in earlier]


def shown_analyses(w):
    return [kept_file(w.dataset, rule) for rule in analyses_of(w.dataset) if settings.ANALYSES[rule].shown]
