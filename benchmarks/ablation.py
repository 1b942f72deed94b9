"""What each part of the design earns, and how well choosing among designs carries to a dataset left out."""

from dataclasses import replace
from itertools import chain
from statistics import fmean

import numpy as np
import pandas as pd

import gmnbio as gb
from benchmarks import datasets
from benchmarks.datasets import Dataset
from benchmarks.perturb import perturbed
from benchmarks.tables import print_table
from gmnbio.chain import Design
from gmnbio.pp.features import prepare_features
from gmnbio.pp.views import views_of

FULL = Design()
DESIGNS = {
    "everything": FULL,
    "no other views": replace(FULL, views=False),
    "no learned metric": replace(FULL, metric=False),
    "no weights by evidence": replace(FULL, weighted=False),
    **{
        f"no {name} geometry": replace(FULL, geometries=tuple(g for g in FULL.geometries if g != name))
        for name in FULL.geometries
    },
    **{
        f"no {name} votes": replace(FULL, decoders=tuple(kept for kept in FULL.decoders if kept != name))
        for name in FULL.decoders
    },
    "no full resolution": replace(FULL, fine=False),
}


def errors(dataset: Dataset) -> dict[str, float]:
    """From the first root. The tree of lineages is left out, so that the consensus alone is scored."""
    features, transform, views = prepare_features(dataset.adata)
    rows = np.isfinite(features[:, 0])
    usable, views = dataset.subset(rows), views_of(views, transform, rows)
    root = usable.adata.obs_names.get_loc(usable.roots[0])
    topology = "cyclic" if dataset.suite == "cycles" else "linear"
    models = {
        name: gb.GMN(topology=topology, design=design, train_steps=0) for name, design in DESIGNS.items()
    }
    return {
        name: usable.error(model.fit(features[rows], root, views=views).pseudotime_)
        for name, model in models.items()
    }


def left_out(scores: pd.DataFrame) -> float:
    """The mean error when each dataset gets the design that did best on the others.

    Rows are cases, labelled with their dataset, so that cases made from one dataset are left out together.
    """
    chosen = [row[scores.drop(name).mean().idxmin()] for name, row in scores.iterrows()]
    return fmean(chosen)


def main(arguments: list[str] | None = None) -> None:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--suites", nargs="+", default=datasets.SCORED_SUITES, help="also: perturbed")
    options = parser.parse_args(arguments)
    cells = datasets.real(options.folder, ["cells"] * ("perturbed" in options.suites), options.names)
    sets = chain(datasets.real(options.folder, options.suites, options.names), *map(perturbed, cells))
    rows = ({"suite": each.suite, "name": each.name, **errors(each)} for each in sets)
    table = pd.DataFrame(rows).set_index(["suite", "name"])
    summary = table.groupby("suite", sort=False).mean().T
    for suite in summary:
        if (scores := table.xs(suite)).index.nunique() > 1:
            summary.loc["the best of these on the other sets", suite] = left_out(scores)
    print_table("Error by design", summary.rename_axis("design").reset_index().to_dict("records"), decimals=2)


if __name__ == "__main__":
    main()
