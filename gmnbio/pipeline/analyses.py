"""The tables that follow from a finished order."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gmnbio as gb
from gmnbio import settings
from gmnbio.errors import InputError
from gmnbio.settings import ANALYSES, Chosen

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

logger = logging.getLogger("gmnbio")


def run(name: str, adata: "AnnData", chosen: Chosen) -> Any:
    """The result of an analysis: a table, or an AnnData of new rows."""
    analysis = ANALYSES[name]
    logger.info("Finding %s", name)
    function = getattr(gb.tl, analysis.function or name)
    return function(adata, **analysis.fixed, **settings.keywords(chosen, analysis.settings))


def run_where_it_applies(name: str, adata: "AnnData", chosen: Chosen) -> Any:
    """`run`, but an analysis that nobody asked for gives an empty table where it has no meaning."""
    import pandas as pd

    from gmnbio.ordered import Ordered

    if settings.asks_for(chosen, name):
        return run(name, adata, chosen)
    try:
        if not (ANALYSES[name].of_features and Ordered(adata).kind == "images"):
            return run(name, adata, chosen)
    except InputError as error:
        logger.info("No %s: %s", name, error)
    return pd.DataFrame(columns=["feature"])


def run_with_order(adata: "AnnData", chosen: Chosen, *, report: bool) -> None:
    """Run the analyses that a choice asks for and, for a report, those that it shows."""
    from gmnbio.courses import shared

    # They describe the matrix that was ordered, whichever that was.
    chosen = settings.given(chosen, settings.of("analyse"))
    with shared():
        for name, analysis in ANALYSES.items():
            if settings.asks_for(chosen, name) or (report and analysis.shown and not analysis.required):
                run_where_it_applies(name, adata, chosen)


def p_values(name: str, adata: "AnnData") -> dict[str, float]:
    """The tests that an analysis made of the order as a whole."""
    return {key: value for key, value in adata.uns.get(f"gmn_{name}", {}).items() if key.endswith("_p")}


def save(result: Any, adata: "AnnData", outputs: Iterable[Path]) -> None:
    """Write the result of `run` to every output, or to none. With a table, an .h5ad gets all of `adata`."""
    import pandas as pd

    with ExitStack() as pending:
        for output in outputs:
            partial = pending.enter_context(gb.io.atomic(output))
            if output.suffix.lower() == ".h5ad":
                gb.io.write(adata if isinstance(result, pd.DataFrame) else result, partial)
            else:
                gb.io.write_table(_as_table(result), partial)


def _as_table(result: Any) -> "DataFrame":
    import pandas as pd

    if not isinstance(result, pd.DataFrame):
        # Pixels would make a table that no spreadsheet opens.
        values = [] if "image_shape" in result.uns.get("gmn_input", {}) else [result.to_df()]
        result = pd.concat([result.obs, *values], axis=1).rename_axis("id")
    return result.reset_index() if result.index.name else result


def run_rule(
    rule: str, ordered: Path, chosen: Chosen, folder: Path, after: Sequence[Path], keep: Path
) -> None:
    """Write in `folder` every table of a rule's analyses, and in `keep` what later rules take up."""
    import pandas as pd
    from anndata import AnnData

    from gmnbio.courses import shared

    adata, names = take_up(ordered, after), settings.run_by(rule)
    with shared():
        results = {name: run_where_it_applies(name, adata, chosen) for name in names}
    for name, result in results.items():
        files = [folder / file for file in settings.files_of(name)]
        parts = ANALYSES[name].parts
        save(result, adata, files[: len(files) - len(parts)])
        tests = pd.DataFrame(p_values(name, adata).items(), columns=["test", "p_value"])
        stored = {"tests": tests, **adata.uns.get(f"gmn_{name}", {})}
        for part, file in zip(parts, files[len(files) - len(parts) :], strict=True):
            save(stored.get(part, pd.DataFrame(columns=["feature"])), adata, [file])
    kept = {key: adata.uns[key] for name in names if (key := f"gmn_{name}") in adata.uns}
    gb.io.write(AnnData(uns=kept), keep)


def take_up(ordered: Path, kept: Sequence[Path]) -> "AnnData":
    """An ordered file, with what `run_rule` kept."""
    import anndata

    adata = gb.read(ordered, backed=True)
    for path in kept:
        adata.uns.update(anndata.read_h5ad(path).uns)
    return adata
