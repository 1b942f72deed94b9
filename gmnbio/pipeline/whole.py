"""One input to all its results, in one process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

import gmnbio as gb
from gmnbio import settings
from gmnbio.errors import InputError, lack_of_memory
from gmnbio.pipeline import analyses, outputs, pages, stages
from gmnbio.pipeline.parts import is_atlas
from gmnbio.settings import Chosen

if TYPE_CHECKING:
    from anndata import AnnData

TABLES = (".tsv", ".csv")


def order(
    source: Path, chosen: Chosen, files: Sequence[Path], report: Path | None = None
) -> tuple["AnnData", list[str]]:
    """Order an input and write all the outputs, or none. Returns it with its score against any truth."""
    _check(source, chosen, files, report)
    adata, score = stages.read(source, chosen), []
    # Copying and hashing the input leave Python free, so they go on beside the fit.
    hashing = _in_background(pages.provenance, source, source) if report and not is_atlas(source) else None
    with ThreadPoolExecutor(1) as beside, outputs.Pending() as pending:
        pending.begin(adata, files)
        with _not_writing(source):
            stages.order(adata, chosen)
            if chosen.get("truth"):
                score = gb.evaluation.headline(adata, chosen["truth"], chosen.get("period"))
            if report:
                # Further seeds and baselines go on beside the analyses, on the core where a second thread of
                # BLAS would mostly spin.
                pending.enter_context(threadpool_limits(1, "blas"))
                scoring = settings.keywords(chosen, [*settings.of("score"), "seed"])
                metrics = beside.submit(gb.evaluation.evaluate, adata, **scoring)
            analyses.run_with_order(adata, chosen, report=bool(report))
        tables = [file for file in files if is_atlas(source) and file.suffix.lower() in TABLES]
        summary = _place_all(adata, source, chosen, tables, pending) if is_atlas(source) else None
        pending.save(adata, [file for file in files if file not in tables])
        if report:
            about = hashing.get() if hashing else pages.provenance(source, summary or source)
            about["command"] = pages.command(adata, source, chosen, files, report)
            pages.write_report(
                adata, report, metrics=metrics.result(), provenance=about, title=source.name, files=files
            )
    return adata, score


def _in_background(work: Callable[..., Any], *arguments: Any) -> AsyncResult:
    """Unlike an executor's, this thread does not hold up the exit after an error."""
    pool = ThreadPool(1)
    result = pool.apply_async(work, arguments)
    pool.close()
    return result


@contextmanager
def _not_writing(source: Path) -> Iterator[None]:
    """Keep a failure of the system from being laid to an output that has been begun."""
    try:
        yield
    except OSError as error:
        cause = " ".join(str(error).split())
        raise InputError(lack_of_memory(error) or f"Cannot order {source}: {cause}.") from error


def _check(source: Path, chosen: Chosen, files: Sequence[Path], report: Path | None) -> None:
    settings.check(chosen)
    inputs = stages.sources(source, chosen)
    outputs.check_results(files, inputs)
    if is_atlas(source):
        outputs.check(files, inputs, (".h5ad", ".h5", *TABLES))
    outputs.check([report], inputs, (".html", ".htm"))
    outputs.check([*files, report, Path(chosen["checkpoint"]) if chosen.get("checkpoint") else None], inputs)


def _place_all(
    adata: "AnnData", source: Path, chosen: Chosen, tables: Sequence[Path], pending: outputs.Pending
) -> Path:
    """Write every row of an atlas to `tables`, and return the list of its own files."""
    from gmnbio.pipeline import gathering

    folder = Path(pending.enter_context(TemporaryDirectory()))
    placed, summary = gathering.place_all(adata.uns["gmn"], source, chosen, folder), folder / "files.tsv"
    gathering.summarise(placed, summary)
    for table in tables:
        gathering.gather(placed, pending.partial(table))
    gathering.note_totals(adata, summary)
    return summary
