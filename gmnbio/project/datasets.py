"""The workflow's datasets and their runs, from its config and its sheet."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from gmnbio import settings as declared
from gmnbio.errors import InputError
from gmnbio.pipeline.parts import is_atlas, parts_of
from gmnbio.project.schemas import CONFIG, DATASET, check
from gmnbio.project.sheet import read_sheet
from gmnbio.settings import SETTINGS, kinds

Settings = dict[str, Any]

SOURCES = ("path", *declared.of_kind(kinds.PATH, kinds.PATHS))
# What a folder cannot hold, Snakemake takes for a placeholder, or its Slurm plugin passes on unquoted.
UNSAFE = re.compile(r"""[/\\,'"`$%{}<>]|^\.""")


@dataclass
class Run:
    """One fit: a seed at one point of the sweep."""

    title: str
    features: str
    """The name of the prepared features, which runs share unless the sweep changes them."""
    settings: Settings


@dataclass
class Dataset:
    title: str
    runs: dict[str, Run]
    """By file name."""
    parts: dict[str, tuple[str, Path]]
    """For an atlas held as many files, each one's name and path, by a name that is safe as a file's."""

    @property
    def main(self) -> Run:
        """The run whose order is written out."""
        return next(iter(self.runs.values()))

    @property
    def settings(self) -> Settings:
        return self.main.settings


def read_config(config: Mapping[str, Any]) -> Settings:
    """`config`, with the schema's default for each key that is absent or empty."""
    filled = dict(config)
    for key, rule in CONFIG["properties"].items():
        if filled.get(key) is None:
            filled[key] = rule["default"]
    check(filled, CONFIG, "config")
    return filled


def read_datasets(config: Mapping[str, Any]) -> dict[str, Dataset]:
    """The sheet's datasets by folder name. A row overrules `defaults`, and `per_dataset` a row."""
    rows = read_sheet(config["datasets"])
    check(config["defaults"], DATASET, "config: defaults")
    per_dataset = {str(name): dict(settings) for name, settings in config["per_dataset"].items()}
    _check_listed(per_dataset, rows, "config: per_dataset")
    datasets = {}
    for folder, title in _file_names(rows, "datasets").items():
        own = per_dataset.get(title, {})
        sweep = own.pop("sweep", config["sweep"])
        check(own, DATASET, f"config: per_dataset: {title}")
        settings = _parsed({**config["defaults"], **rows[title], **own}, title)
        for key in settings.keys() & SOURCES:
            expanded = [str(path.expanduser()) for path in paths(settings, key)]
            settings[key] = expanded if isinstance(settings[key], list) else expanded[0]
        # Snakemake empties a rule's outputs before it runs the rule.
        results = Path("results", folder).resolve()
        parts = _parts(Path(settings["path"]))
        inputs = [*paths(settings, *SOURCES), *(file for _, file in parts.values())]
        if any(path.resolve().is_relative_to(results) for path in inputs):
            raise InputError(
                f"The input of {title!r} lies among its own results; move it or rename the dataset."
            )
        datasets[folder] = Dataset(title, _runs(title, settings, sweep, config["seeds"]), parts)
    return datasets


def read_transfers(config: Mapping[str, Any], datasets: Mapping[str, Dataset]) -> dict[str, list[str]]:
    """The folder names of the datasets in each `transfer` group."""
    folders = {dataset.title: folder for folder, dataset in datasets.items()}
    groups = {}
    for group, members in config["transfer"].items():
        titles = [str(title) for title in members]
        _check_listed(titles, folders, f"config: transfer: {group}")
        groups[group] = [folders[title] for title in titles]
        for folder in groups[group]:
            if not {"root", "truth"} <= datasets[folder].settings.keys():
                raise InputError(f"config: transfer: {datasets[folder].title!r} needs a root and a truth.")
    return groups


def paths(settings: Settings, *keys: str) -> list[Path]:
    """The files and folders that the settings `keys` name."""
    return [Path(path) for key in keys for path in kinds.listed(settings.get(key))]


def could_be_feature(column: str, settings: Settings) -> bool:
    """Whether a fit might take a column for a feature or a redshift, unless it is set aside."""
    from gmnbio.lookup import REDSHIFT

    if REDSHIFT.fullmatch(column):
        return True
    if "features" in settings:
        return False
    if not settings["path"].endswith(".h5ad"):
        return True
    import anndata
    import h5py

    with suppress(Exception), h5py.File(settings["path"]) as file:  # Its own job will say what is wrong.
        return column not in file["obs"] or column in anndata.io.read_elem(file["var"]).index
    return True


def _parts(source: Path) -> dict[str, tuple[str, Path]]:
    try:
        files = parts_of(source) if is_atlas(source) else {}
    except InputError:  # Its own job will say that nothing matches, and the other datasets go on.
        return {}
    return {safe: (name, files[name]) for safe, name in _file_names(files, "files").items()}


def _safe(title: str) -> str:
    # The Slurm plugin hands a job its name as a Python literal, and a no-break space arrives as \xa0.
    return UNSAFE.sub("_", "".join(letter if letter.isprintable() else "_" for letter in title))


def _file_names(titles: Iterable[str], what: str) -> dict[str, str]:
    """Each title under a name that is safe as a file's."""
    named: dict[str, str] = {}
    for title in titles:
        name = _safe(title)
        if name in named:
            raise InputError(f"The {what} {named[name]!r} and {title!r} would share their files; rename one.")
        named[name] = title
    return named


def _check_listed(titles: Iterable[str], datasets: Mapping[str, Any], where: str) -> None:
    if unknown := [title for title in titles if title not in datasets]:
        raise InputError(f"{where}: the sheet lists no dataset {unknown[0]!r}.")


def _parsed(settings: Mapping[str, Any], title: str) -> Settings:
    try:
        return {key: declared.parse(key, v) if key in SETTINGS else v for key, v in settings.items()}
    except InputError as error:
        raise InputError(f"{title}: {error}") from None


def _runs(title: str, settings: Settings, sweep: Mapping[str, list], seeds: list[int]) -> dict[str, Run]:
    points: list[Settings] = [{}]
    for values in product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        check(point, DATASET, "config: sweep")
        current = {key: settings.get(key, SETTINGS[key].default) for key in point}
        if changes := {key: v for key, v in point.items() if _parsed(point, title)[key] != current[key]}:
            points.append(changes)
    methods = {(settings | point).get("method", SETTINGS["method"].default) for point in points}
    runs = {}
    for point, seed in product(points, seeds):
        changes = {**point, "seed": seed}
        features = _label({key: point[key] for key in declared.of("prepare") if key in point}) or "main"
        own = _for_its_method(settings | _parsed(changes, title), methods)
        try:
            declared.check(own)
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
        runs[_label(changes)] = Run(", ".join(f"{k} {v}" for k, v in changes.items()), _safe(features), own)
    return {name: runs[label] for name, label in _file_names(runs, "runs").items()}


def _for_its_method(settings: Settings, swept: set[str]) -> Settings:
    """A sweep over methods gives each the settings that it can use, as long as one of them can."""
    method = settings.get("method", SETTINGS["method"].default)
    for_others = {key for key in settings if method not in (able := declared.takers(key)) and swept & {*able}}
    return {key: value for key, value in settings.items() if key not in for_others}


def _label(point: Settings) -> str:
    return "_".join(f"{key}-{value}" for key, value in point.items())
