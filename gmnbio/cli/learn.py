"""`gmnbio label`: classes for every sample, from one example of each."""

from pathlib import Path
from typing import Any

import click

import gmnbio as gb
from gmnbio.cli import messages, options
from gmnbio.pipeline import outputs, stages

MOST_CLASSES_SHOWN = 12


@click.command()
@options.source
@options.several_outputs(options.RESULTS)
@options.of("labels", "background", required=["labels"])
@options.setting("label_method", "--method")
@click.option("--fine-tune/--no-fine-tune", default=True, help="Adapt the GMN to the examples.")
@click.option("--fitted", type=options.PATH, help="The .h5ad of an earlier run with --background, to reuse.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Training steps of the embedding.")
@options.of("seed", "device", "layer", "use_rep", "values")
@options.of_stages("read")
@options.perhaps
@options.verbose
def label(
    source: Path,
    files: tuple[Path, ...],
    fitted: Path | None,
    fine_tune: bool,
    steps: int | None,
    perhaps: tuple[str, ...],
    **chosen: Any,
) -> None:
    """Label the samples in INPUT from one example of each class."""
    outputs.check(files, [fitted, *stages.sources(source, chosen)], gb.io.ENDINGS)
    adata = stages.label(source, chosen, perhaps=perhaps, fitted=fitted, fine_tune=fine_tune, steps=steps)
    outputs.save(adata, files)

    counts = adata.obs["gmn_label"].value_counts()
    click.echo(f"Labelled {counts.sum():,} of {adata.n_obs:,} samples with {len(counts):,} classes.")
    for name, count in counts[:MOST_CLASSES_SHOWN].items():
        click.echo(f"- {name}: {count:,}")
    click.echo("\n".join([*adata.uns["gmn_label"]["notes"], messages.wrote(files)]))
