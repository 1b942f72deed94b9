"""`gmnbio order` and `gmnbio apply`: one input, no configuration."""

import json
import math
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gmnbio as gb
from gmnbio.cli import actions, options
from gmnbio.errors import InputError

if TYPE_CHECKING:
    from anndata import AnnData


@click.command()
@options.source
@options.outputs
@click.option("--report", type=options.PATH, help="Also write a page that shows and scores the order.")
@options.training
@options.truth
@options.period
@options.preparing
@options.reading
@options.verbose
def order(
    source: Path,
    outputs: tuple[Path, ...],
    report: Path | None,
    truth: str | None,
    period: float | None,
    batch: str | None,
    **settings: Any,
) -> None:
    """Order the samples in INPUT: cells, a catalog, spectra or images."""
    reading = {name: settings.pop(name) for name in signature(gb.read).parameters if name in settings}
    if settings["series"] and settings["method"] != "pointer":
        raise InputError("Only the pointer method learns from --series; add --method pointer.")
    inputs = [source, reading["metadata"], *settings["series"]]
    actions.check_results(outputs, inputs)
    actions.check_outputs([report], inputs, (".html", ".htm"))
    actions.check_outputs([*outputs, report, settings["checkpoint"]], inputs)

    adata = actions.load(
        source, truth, batch, settings["time"], *actions.root_columns(settings["root"], source), **reading
    )
    if settings["use_rep"] != "X_gmn":
        # An earlier run's features would be taken as they are, whatever --features says now.
        adata.obsm.pop("X_gmn", None)
    actions.image_step(adata, settings)
    actions.train(adata, batch_key=batch, **actions.with_series(settings, reading, settings))
    actions.remember_reading(adata, reading)
    score = _score(adata, truth, period) if truth else None
    with ExitStack() as pending:
        if report:
            from gmnbio.evaluation import evaluate

            metrics = evaluate(adata, truth=truth, period=period, seed=settings["seed"])
            page = pending.enter_context(gb.io.atomic(report))
            actions.render(adata, page, metrics=metrics, source=source, title=source.name)
        actions.save(adata, outputs)
    actions.summarise(adata, [*outputs, report], score)


@click.command()
@click.argument("fitted", type=options.PATH)
@options.source
@options.outputs
@click.option(
    "--refit-order", is_flag=True, help="Order INPUT on a scale of its own, with the stored operator."
)
@options.root
@options.reading
@options.verbose
def apply(
    fitted: Path,
    source: Path,
    outputs: tuple[Path, ...],
    refit_order: bool,
    root: actions.Root,
    **reading: Any,
) -> None:
    """Place new samples on a fitted order.

    FITTED is a model.h5 or an ordered .h5ad. INPUT gets the features, recipe and derived columns of the fit.
    """
    actions.check_results(outputs, [fitted, source, reading["metadata"]])
    model = gb.io.read_model(fitted)
    stored = json.loads(model.get("reading", "{}"))
    repeated = reading | {name: value for name, value in stored.items() if not reading[name]}
    columns = actions.root_columns(root, source)
    try:
        adata = actions.load(source, *columns, **repeated)
    except InputError:
        if repeated == reading:
            raise
        # The new samples lack a column that the fit named. Matching by name reports which.
        adata = actions.load(source, *columns, **reading)
    actions.image_step(adata, model["transform"])
    gb.tl.apply(adata, fitted=model, refit_order=refit_order, root=root)
    actions.save(adata, outputs)
    actions.summarise(adata, outputs)


def _score(adata: "AnnData", truth: str, period: float | None) -> str:
    """The headline score alone; the report adds intervals and baselines, which take longer."""
    from gmnbio.ordered import Ordered

    result = Ordered(adata)
    known, time = result.truth(truth)[result.kept], result.time[result.kept]
    if all(map(math.isnan, known)):
        return f"No value of {truth} is left to score against."
    if period:
        return (
            f"Against {truth}: the phase is off by {gb.metrics.phase_error(known, time, period):.1f} degrees."
        )
    if result.cyclic:
        return f"Give --period to score a cycle against {truth}."
    return f"Against {truth}: {gb.metrics.misordered(known, time):.1f}% of pairs misordered (50% is chance)."
