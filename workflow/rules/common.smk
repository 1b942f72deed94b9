# The checked settings, and the inputs and arguments that the rules take from them.

import os
import shlex
import sysconfig
from functools import cache
from pathlib import Path

import yaml

from gmnbio.cli import learn, ordering, project, steps
from gmnbio.cli.actions import root_columns
from gmnbio.errors import InputError

RESULTS = ["ordered.h5ad", "order.tsv", "metrics.json", "model.h5", "report.html"]

# The gmnbio installed beside Snakemake, whether or not its environment was activated.
os.environ.update(PATH=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))


def schema(name):
    return yaml.safe_load(Path(workflow.source_path(f"../schemas/{name}.schema.yaml")).read_bytes())


try:
    config.update(project.read_config(config, schema("config")))
    DATASETS = project.read_datasets(config, schema("dataset"))
    TRANSFERS = project.read_transfers(config, DATASETS)
except InputError as error:
    raise SystemExit(f"Error: {error}")

LABELLED = [folder for folder, dataset in DATASETS.items() if "labels" in dataset.settings]


wildcard_constraints:
    dataset="[^/]+",
    features="[^/]+",
    run="[^/]+",
    group="[^/]+",


def sources(dataset):
    settings = DATASETS[dataset].settings
    return [Path(settings[key]) for key in ("path", "metadata") if key in settings]


@cache
def stats(source):
    """The size and age of a file, or of each file in a folder."""
    return [path.stat() for path in (source, *source.rglob("*")) if path.is_file()]


def input_files(w):
    # Declaring a missing file would stop every dataset; this way its own job fails and says why.
    # Snakemake would read {this} and <this> as placeholders.
    return [path for path in sources(w.dataset) if path.is_file() and not {"{", "<"} & set(str(path))]


def files_of(settings, key):
    """The files among the paths that a setting lists."""
    paths = settings.get(key, [])
    return [path for path in (paths if isinstance(paths, list) else [paths]) if Path(path).is_file()]


def input_stamp(w):
    """What changes when an input does that is not declared, such as one image in a folder."""
    undeclared = [path for path in sources(w.dataset) if path not in input_files(w)]
    return [(len(stats(path)), max((s.st_mtime for s in stats(path)), default=0)) for path in undeclared]


def run_of(w):
    return DATASETS[w.dataset].runs[w.run]


def run_files(dataset):
    return [f"results/{dataset}/runs/{run}.h5ad" for run in DATASETS[dataset].runs]


def arguments(command, settings):
    """The settings that `command` has options for. A rule depends on these and no others."""
    words = []
    for option in command.params:
        value = settings.get(option.name, [])
        if isinstance(value, dict):
            value = [f"{key}={entry}" for key, entry in value.items()]
        elif not isinstance(value, list):
            value = [value]
        words += [f"{option.opts[-1]}={entry}" for entry in value]
    return words


def reading_arguments(command, dataset, settings, truth):
    """Arguments that end in the input, with the columns that any run uses kept out of its features."""
    columns = {truth}
    for run in DATASETS[dataset].runs.values():
        columns |= {run.settings.get("time"), run.settings.get("batch"), run.settings.get("labels")}
        columns |= set(root_columns(run.settings.get("root"), Path(settings["path"])))
    quoted = ['"{}"'.format(name.replace('"', '""')) for name in sorted(filter(None, columns))]
    aside = [f"--annotations={name}" for name in quoted]
    return [*arguments(command, settings), *aside, "--", settings["path"]]


def prepare_arguments(w):
    runs = DATASETS[w.dataset].runs.values()
    settings = next(run.settings for run in runs if run.features == w.features)
    # Where the truth cannot be taken for a feature, a change of it needs no new fit.
    apart = "features" in settings or settings["path"].endswith(".h5ad")
    words = reading_arguments(steps.prepare, w.dataset, settings, None if apart else settings.get("truth"))
    # Training sees no matrix, so the markers that roots name are kept beside the features.
    roots = {word for run in runs for word in arguments(steps.train, run.settings)}
    markers = {
        word.partition(":")[2].strip() for word in roots if word.startswith(("--root=max:", "--root=min:"))
    }
    return [*(f"--marker={name}" for name in sorted(markers)), *words]


def order_arguments(w):
    settings = DATASETS[w.dataset].settings
    return reading_arguments(steps.order, w.dataset, settings, settings.get("truth"))


def evaluate_arguments(w):
    dataset = DATASETS[w.dataset]
    words = arguments(steps.evaluate, dataset.settings)
    for run, file in list(zip(dataset.runs.values(), run_files(w.dataset)))[1:]:
        words += ["--other", run.title, file]
    return words


def report_arguments(w):
    dataset = DATASETS[w.dataset]
    path = dataset.settings["path"]
    command = [
        "gmnbio",
        "order",
        "-o",
        "ordered.h5ad",
        *arguments(ordering.order, dataset.settings),
        "--",
        path,
    ]
    return [f"--title={dataset.title}", f"--source={path}", f"--command={shlex.join(command)}"]


def label_arguments(w):
    settings = DATASETS[w.dataset].settings
    settings = {**settings, "method": settings.get("label_method", "gmn")}
    return reading_arguments(learn.label, w.dataset, settings, settings.get("truth"))


def transfer_inputs(w):
    return [
        file
        for dataset in TRANSFERS[w.group]
        for file in (f"results/{dataset}/ordered.h5ad", *seed_files(dataset))
    ]


def seed_files(dataset):
    return run_files(dataset)[: len(config["seeds"])]


def transfer_arguments(w):
    words = []
    for folder in TRANSFERS[w.group]:
        dataset = DATASETS[folder]
        words += ["--subject", dataset.title, f"results/{folder}/ordered.h5ad", dataset.settings["truth"]]
        for file in seed_files(folder):
            words += ["--model", dataset.title, file]
    return words


def index_arguments(datasets, groups):
    words = []
    for dataset in datasets:
        words += ["--dataset", DATASETS[dataset].title, f"results/{dataset}"]
    for group in groups:
        words += ["--transfer", group, f"results/{group}.transfer.json"]
    return words
