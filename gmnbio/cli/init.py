"""`gmnbio init`: the workflow, laid down from the installed package."""

import shlex
import shutil
from pathlib import Path

import click

from gmnbio.cli import options
from gmnbio.errors import InputError

PARTS = ("Snakefile", "config", "data", "profiles", "slurm", "workflow")


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
def init(folder: Path) -> None:
    """Lay down the workflow, its Slurm profile and the examples in DIR."""
    package = Path(__file__).parents[1]
    # A wheel carries the files inside the package; in a checkout they lie beside it.
    template = package / "template" if (package / "template").is_dir() else package.parent
    files = [
        path.relative_to(template)
        for part in PARTS
        for path in (template / part, *(template / part).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    ]
    if taken := [file for file in files if (folder / file).exists()]:
        raise InputError(f"{folder / taken[0]} exists and would be overwritten; choose another folder.")
    try:
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(template / file, folder / file)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    click.echo(f"List your data in {folder / 'config/datasets.tsv'}, or run the examples as they are:")
    click.echo(f"  cd {shlex.quote(str(folder))} && snakemake --cores 2    # on a cluster: --profile slurm")
