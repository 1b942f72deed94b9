"""`gmnbio step transfer`: how well an operator trained on one subject orders another."""

from pathlib import Path
from typing import Any

import click

import gmnbio as gb
from gmnbio.cli import actions, options


@click.command()
@click.option("--model", "models", type=(str, options.PATH), multiple=True, required=True, metavar="NAME RUN")
@click.option(
    "--subject",
    "subjects",
    type=(str, options.PATH, str),
    multiple=True,
    required=True,
    metavar="NAME ORDERED TRUTH",
)
@click.option("--scores", type=options.PATH, required=True, help="Where to write each run's score, as JSON.")
@options.output
def transfer(
    models: tuple[tuple[str, Path], ...],
    subjects: tuple[tuple[str, Path, str], ...],
    scores: Path,
    output: Path,
) -> None:
    """Tabulate Kendall's tau-b of each model on each subject, beside nearest neighbour."""
    import pandas as pd

    from gmnbio.times import as_time

    actions.check_outputs(
        [output, scores], [*(path for _, path in models), *(path for _, path, _ in subjects)]
    )
    fitted = [(name, gb.io.read_model(path)) for name, path in models]
    records = []
    for subject, path, truth in subjects:
        adata = gb.read(path, annotations=[truth], backed=True)
        true_time, root = as_time(adata.obs[truth]), adata.uns["gmn"]["params"].get("root")

        # The baseline goes first, while X_gmn still holds the subject's own features.
        for trained_on, model in [(None, None), *fitted]:
            if model is None:
                gb.tl.pseudotime(adata, root=root, method="nearest", use_rep="X_gmn")
            else:
                gb.tl.apply(adata, fitted=model, refit_order=True, root=root)
            kendall = gb.metrics.kendall(true_time, adata.obs["gmn_pseudotime"].to_numpy())
            records.append(
                {
                    "trained_on": trained_on,
                    "applied_to": subject,
                    "method": "gmn" if model else "nearest",
                    "seed": int(adata.uns["gmn"]["params"]["seed"]),
                    "kendall": None if pd.isna(kendall) else kendall,
                }
            )
    with actions.staged(output) as partial:
        gb.io.write_table(_summary(records), partial)
        actions.save_json(records, scores)


def _summary(records: list[dict[str, Any]]) -> Any:
    """A row for each pair of subjects: the mean and spread over seeds, and the baseline."""
    import pandas as pd

    runs = pd.DataFrame(records).astype({"kendall": float})
    nearest = runs[runs["method"] == "nearest"].set_index("applied_to")["kendall"]
    pairs = runs[runs["method"] == "gmn"].groupby(["trained_on", "applied_to"])["kendall"]
    table = pairs.agg(kendall_mean="mean", kendall_sd="std", seeds="count").reset_index()
    return table.assign(kendall_nearest=table["applied_to"].map(nearest)).round(4)
