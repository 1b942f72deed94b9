"""Writing results: checked before any work, and then whole or not at all."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import gmnbio as gb
from gmnbio.errors import InputError

if TYPE_CHECKING:
    from anndata import AnnData

# Few enough to stay in the processor's cache, and for Ctrl-C to be obeyed at once.
COPIED_BYTES = 2**20

logger = logging.getLogger("gmnbio")


def check(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], formats: Sequence[str] | None = None
) -> None:
    """Refuse outputs that cannot be written or would replace an input."""
    targets = [path for path in outputs if path]
    sources = [path for path in inputs if path and path.exists()]
    for target in targets:
        if any(_replaces(target, source) for source in sources):
            raise InputError(f"{target} is an input and would be overwritten; choose another output.")
        if formats and target.suffix.lower() not in formats:
            raise InputError(f"Cannot write {target}: its name must end in {', '.join(formats)}.")
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder.")
    for one, other in combinations(targets, 2):
        if one.resolve() == other.resolve():
            raise InputError(f"{one} is given for two outputs; name them differently.")


def _replaces(target: Path, source: Path) -> bool:
    """Whether `target` is the file `source`, by any name, or a file in the folder `source`."""
    return target.exists() and (target.samefile(source) or target.resolve().is_relative_to(source.resolve()))


def check_results(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """`check` for what `save` writes."""
    check(outputs, inputs, (*gb.io.ENDINGS, ".h5"))


class Pending(ExitStack):
    """Outputs that all appear when the block ends, or none of them if it fails."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[Path, tuple[Path, Future[None]]] = {}

    def partial(self, output: Path) -> Path:
        """Where to write `output` for now."""
        logger.info("Writing %s", output)
        return self.enter_context(gb.io.atomic(output))

    def begin(self, adata: "AnnData", outputs: Iterable[Path]) -> None:
        """Start on the bulk of an .h5ad, a copy of the input, while its results are still to come."""
        output = next((output for output in outputs if output.suffix.lower() == ".h5ad"), None)
        if output and adata.isbacked:
            partial, stop = self.partial(output), Event()
            copying = self.enter_context(ThreadPoolExecutor(1)).submit(_copy, adata.filename, partial, stop)
            self.callback(stop.set)
            self._copies[output] = partial, copying

    def save(self, adata: "AnnData", outputs: Iterable[Path]) -> None:
        # A failure is laid to the output that was opened last, so one that was begun is finished first.
        for output in sorted(outputs, key=lambda output: output not in self._copies):
            if output in self._copies:
                partial, copying = self._copies[output]
                copying.result()
                gb.io.write(adata, partial, copied=True)
            elif output.suffix.lower() == ".h5":
                gb.io.write_model(adata.uns["gmn"], self.partial(output))
            else:
                gb.io.write(adata, self.partial(output))


def _copy(source: Path, target: Path, stop: Event) -> None:
    with source.open("rb") as original, target.open("wb") as copy:
        while not stop.is_set() and (chunk := original.read(COPIED_BYTES)):
            copy.write(chunk)
        if not stop.is_set():
            copy.flush()
            os.fsync(copy.fileno())


def save(adata: "AnnData", outputs: Iterable[Path]) -> None:
    """Write every output, or none if one fails."""
    with Pending() as pending:
        pending.save(adata, outputs)


def save_json(content: Any, output: Path) -> None:
    with gb.io.atomic(output) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")
