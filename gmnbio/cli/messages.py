"""What the commands print."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gmnbio.pipeline import analyses

if TYPE_CHECKING:
    from anndata import AnnData


def wrote(paths: Iterable[Path | None]) -> str:
    return f"Wrote {', '.join(str(path) for path in paths if path)}"


def tests(analysis: str, adata: "AnnData") -> list[str]:
    """What an analysis found of the order as a whole. It has itself warned of what it cannot show."""
    return [f"{name}: {value:.3g}" for name, value in analyses.p_values(analysis, adata).items()]


def summarise(adata: "AnnData", written: Iterable[Path | None], score: Iterable[str] = ()) -> None:
    """Print the verdict, then what was decided on the way to it."""
    from gmnbio.report import verdict_sentence

    fit = adata.uns["gmn"]
    flags = adata.obs["gmn_flag"].value_counts().drop("ok", errors="ignore")
    flagged = "".join(f", {count:,} {flag}" for flag, count in flags.items() if count)
    notes = [*adata.uns.get("gmn_input", {}).get("notes", ()), *fit["transform"]["notes"], *fit["notes"]]
    lines = [
        f"Verdict: {fit['verdict']}. {verdict_sentence(fit['verdict'])} {fit.get('caveat', '')}".rstrip(),
        f"{adata.n_obs:,} samples{flagged}; {fit['topology']} topology.",
        *score,
        *(f"- {note}" for note in dict.fromkeys(notes) if note != fit.get("caveat")),
        wrote(written),
    ]
    click.echo("\n".join(lines))
