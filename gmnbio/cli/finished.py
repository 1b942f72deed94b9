"""Commands on a finished order."""

from pathlib import Path
from typing import Any

import click

import gmnbio as gb
from gmnbio import settings
from gmnbio.cli import messages, options
from gmnbio.pipeline import analyses, outputs

MOST_SHOWN = 10


def analysis(name: str) -> click.Command:
    """The command for one of `settings.ANALYSES`."""
    declared = settings.ANALYSES[name]

    def command(ordered: Path, files: tuple[Path, ...], **chosen: Any) -> None:
        settings.check(chosen)
        outputs.check(files, [ordered], (".tsv", ".csv", ".h5ad"))
        adata = gb.read(ordered, backed=True)
        result = analyses.run(name, adata, chosen)
        analyses.save(result, adata, files)
        if declared.leading and len(result):
            names = result.get("symbol", result["feature"]).drop_duplicates()[:MOST_SHOWN]
            click.echo(f"{declared.leading}: {', '.join(names)}.")
        click.echo("\n".join([*messages.tests(name, adata), messages.wrote(files)]))

    decorators: list[options.Decorator] = [
        click.command(name.replace("_", "-"), help=declared.help),
        options.ordered,
        options.several_outputs(".tsv or .csv for the table; .h5ad for everything"),
        *(_under_its_keyword(one, one in declared.required) for one in declared.settings),
        options.verbose,
    ]
    for decorate in reversed(decorators):
        command = decorate(command)
    return command  # type: ignore[return-value]


def _under_its_keyword(name: str, required: bool) -> options.Decorator:
    keyword = settings.SETTINGS[name].python
    return options.setting(name, *([settings.flag(keyword)] if keyword else []), required=required)


@click.command()
@options.ordered
@options.outputs
@options.verbose
def reverse(ordered: Path, files: tuple[Path, ...]) -> None:
    """Run the order in an ORDERED .h5ad backwards."""
    _revise("reverse", ordered, files)


@click.command()
@options.ordered
@options.outputs
@options.of("root", "device", required=["root"])
@options.verbose
def reroot(ordered: Path, files: tuple[Path, ...], **chosen: Any) -> None:
    """Order an ORDERED .h5ad from another root, without preparing it again."""
    _revise("reroot", ordered, files, **chosen)


def _revise(change: str, ordered: Path, files: tuple[Path, ...], **chosen: Any) -> None:
    outputs.check_results(files, [ordered])
    adata = gb.read(ordered, backed=True)
    getattr(gb.tl, change)(adata, **chosen)
    outputs.save(adata, files)
    messages.summarise(adata, files)
