# The settings as arguments of the gmnbio command that each rule calls. A rule gets those of its own stages
# and no others, so Snakemake runs it again when one of them changes.

from gmnbio.pipeline.pages import FILES, LATER
from gmnbio.pipeline.stages import selecting_columns


def selectors_of(dataset):
    """The texts by which any of a dataset's runs names its root or its end states."""
    fits = [settings.given(run.settings, settings.of("fit")) for run in DATASETS[dataset].runs.values()]
    return sorted({text for fit in fits for text in settings.selectors(fit)})


def reading_arguments(dataset, chosen, names, fitting=False):
    """Arguments that end in the input, with the columns that any run names kept out of its features."""
    runs = [run.settings for run in DATASETS[dataset].runs.values()]
    aside = {column for run in runs for column in settings.columns(run)}
    if fitting:
        # A new truth, or groups to compare, need no new fit where their column was no feature before.
        runs = [settings.given(run, settings.of("read", "prepare", "fit")) for run in runs]
        used = {column for run in runs for column in settings.columns(run)}
        aside = used | {column for column in aside - used if project.could_be_feature(column, chosen)}
    perhaps = sorted({column for run in runs for column in selecting_columns(run, Path(chosen["path"]))})
    return [
        *settings.options(chosen | {"annotations": sorted(aside)}, names),
        # The sample of an atlas must hold whatever a run names.
        *(f"--root={text}" for text in selectors_of(dataset) if dataset in ATLASES),
        *(f"--root-column={column}" for column in perhaps),
        "--",
        chosen["path"],
    ]


def prepare_arguments(w):
    runs = DATASETS[w.dataset].runs.values()
    chosen = next(run.settings for run in runs if run.features == w.features)
    # Training sees no matrix, so the markers that roots name are kept beside the features.
    texts = selectors_of(w.dataset)
    markers = sorted({text.partition(":")[2].strip() for text in texts if text.startswith(("max:", "min:"))})
    reading = reading_arguments(w.dataset, chosen, settings.of("prepare", "read"), fitting=True)
    return [*(f"--marker={name}" for name in markers), *reading]


def train_arguments(w):
    return settings.options(run_of(w).settings, [*settings.of("fit"), "seed"])


def order_arguments(w):
    return reading_arguments(w.dataset, settings_of(w), settings.of("prepare", "read"))


def evaluate_arguments(w):
    dataset = DATASETS[w.dataset]
    words = settings.options(dataset.settings, [*settings.of("score"), "seed"])
    for run, file in list(zip(dataset.runs.values(), run_files(w.dataset)))[1:]:
        words += ["--other", run.title, file]
    return words


def analysis_arguments(name):
    # The matrix to analyse is the one that was ordered, so the settings of preparing are not for it.
    names = [one for one in settings.ANALYSES[name].settings if one not in settings.of("prepare")]
    return lambda w: [*settings.options(settings_of(w), names), *after(analysis_inputs(name)(w))]


def report_arguments(w):
    shown = [rule for rule in analyses_of(w.dataset) if settings.ANALYSES[rule].shown]
    files = [f"results/{w.dataset}/{file}" for file in FILES]
    files += [file for rule in shown for file in analysis_files(w.dataset, rule)]
    return [
        f"--title={DATASETS[w.dataset].title}",
        f"--source={settings_of(w)['path']}",
        *(f"--summary={file}" for file in summary_file(w)),
        *(f"--link={file}" for file in files),
        *settings.options(settings_of(w), settings.of(*LATER)),
        *after(shown_analyses(w)),
    ]


def after(files):
    return [f"--after={file}" for file in files]


def label_arguments(w):
    names = [*settings.of("label", "read"), "layer", "use_rep", "values", "seed"]
    return reading_arguments(w.dataset, settings_of(w), names)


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
