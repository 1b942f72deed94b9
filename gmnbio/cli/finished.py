"""Commands on a finished order."""

from pathlib import Path

import click

import gmnbio as gb
from gmnbio.cli import actions, options

ordered = click.argument("ordered", type=options.PATH)


@click.command()
@ordered
@options.output
@options.layer
@options.verbose
def trends(ordered: Path, output: Path, layer: str | None) -> None:
    """Rank the features of an ORDERED .h5ad by their change along it."""
    actions.check_outputs([output], [ordered], (".tsv", ".csv"))
    table = gb.tl.trends(gb.read(ordered, backed=True), layer=layer)
    gb.io.write_table(table, output)
    click.echo(f"Changing most: {', '.join(table['feature'].drop_duplicates()[:10])}.\nWrote {output}")
