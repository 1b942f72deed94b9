"""How well a model fitted on one subject orders another."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gmnbio as gb
from gmnbio.pipeline import outputs


def tabulate(
    models: Iterable[tuple[str, Path]], subjects: Iterable[tuple[str, Path, str]], table: Path, scores: Path
) -> None:
    """Write Kendall's tau-b of each model on each subject, beside nearest neighbour's."""
    fitted = [(name, gb.io.read_model(path)) for name, path in models]
    for _, fit in fitted:
        # Only the orders are scored, so the network that forecasts need not be trained on each subject.
        fit["model"].pop("dynamics", None)
    records = [
        {"applied_to": name, **record}
        for name, path, truth in subjects
        for record in _runs(path, truth, fitted)
    ]
    with gb.io.atomic(table) as partial:
        gb.io.write_table(_summary(records), partial)
        outputs.save_json(records, scores)


def _runs(subject: Path, truth: str, fitted: list[tuple[str, dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    """Order one subject from its own root, by nearest neighbour and by each model."""
    from gmnbio.ordered import Ordered

    adata = gb.read(subject, backed=True)
    own = Ordered(adata)
    true_time, root = own.truth(truth), own.params.get("root")

    def record(method: str, trained_on: str | None, seed: int) -> dict[str, Any]:
        kendall = gb.metrics.kendall(true_time, adata.obs["gmn_pseudotime"])
        score = None if math.isnan(kendall) else kendall
        return {"trained_on": trained_on, "method": method, "seed": int(seed), "kendall": score}

    # First, while X_gmn still holds the subject's own features.
    gb.tl.pseudotime(adata, root=root, method="nearest", use_rep="X_gmn", train_steps=0)
    yield record("nearest", None, 0)
    for name, model in fitted:
        gb.tl.apply(adata, fitted=model, refit_order=True, root=root)
        yield record("gmn", name, model["params"]["seed"])


def _summary(records: list[dict[str, Any]]) -> Any:
    """A row for each pair of subjects: the mean and spread over seeds, and the baseline."""
    import pandas as pd

    runs = pd.DataFrame(records).astype({"kendall": float})
    nearest = runs[runs["method"] == "nearest"].set_index("applied_to")["kendall"]
    pairs = runs[runs["method"] == "gmn"].groupby(["trained_on", "applied_to"])["kendall"]
    table = pairs.agg(kendall_mean="mean", kendall_sd="std", seeds="count").reset_index()
    return table.assign(kendall_nearest=table["applied_to"].map(nearest)).round(4)
