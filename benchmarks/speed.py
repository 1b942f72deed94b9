"""Time and peak memory of gmnbio on large simulated inputs, as ratios to scanpy or to a smaller input.

By default it measures the three jobs on raw cells; `--cases` names others. Every run is a fresh process.
Use a quiet machine, with 32 GB of disk for the million cells.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import anndata
import h5py
import numpy as np

import gmnbio as gb
from benchmarks import large, peers
from benchmarks.measuring import GMNBIO, Cost, cached, measure
from benchmarks.tables import print_table

ROOT = large.sample_ids(1)[0]
INPUTS = {
    "cells": (large.write_cells, ".h5ad"),
    "forking cells": (partial(large.write_cells, scenario="tree"), ".h5ad"),
    "catalog rows": (large.write_catalog, ".csv"),
    "images": (large.write_images, ""),
}
# Each peer's script, and the column that it writes.
PEERS = {
    "scanpy": ("benchmarks.peers", "dpt_pseudotime"),
    "Palantir": ("benchmarks.palantir_script", "palantir_pseudotime"),
}

Figure = tuple[str, float, str]  # what was measured, its value, the target


def time_calls(program: str, source: Path) -> list[tuple[float, np.ndarray]]:
    """Seconds and times of two calls on principal components. Only the first pays for any compilation."""
    components, calls = np.load(source), []
    pseudotime = gb.tl.pseudotime  # imported before the clock starts, as scanpy is
    for _ in range(2):
        adata = anndata.AnnData(obsm={"X_pca": components})
        start = time.perf_counter()
        if program == "scanpy":
            times = peers.dpt(components, 0)
        else:
            pseudotime(adata, root="0", use_rep="X_pca")
            times = adata.obs["gmn_pseudotime"].to_numpy()
        calls.append((time.perf_counter() - start, times))
    return calls


@dataclass
class Bench:
    scratch: Path
    scale: float
    runs: list[dict] = field(default_factory=list)

    def size(self, n: int) -> int:
        return max(100, round(n * self.scale))

    def source(self, kind: str, n: int) -> Path:
        write, suffix = INPUTS[kind]
        return cached(self.scratch / f"{kind.split()[0]}_{n}{suffix}", lambda path: write(path, n))

    def record(self, what: str, program: str, times: np.ndarray, costs: dict[str, float]) -> float:
        error = gb.metrics.misordered(large.true_times(len(times)), np.nan_to_num(times))
        self.runs.append(
            {"input": f"{len(times):,} {what}", "program": program, "misordered (%)": error} | costs
        )
        return error

    def order(self, program: str, kind: str, n: int, **environment: str) -> Cost:
        """One whole process, from the input file to the written result."""
        source, target = self.source(kind, self.size(n)), self.scratch / "ordered.h5ad"
        if program in PEERS:
            script, key = PEERS[program]
            command = [sys.executable, "-m", script, source, ROOT, target]
            command += large.last_cells(self.size(n)) if program == "Palantir" else []
        else:
            root = ROOT + ".png" * source.is_dir()
            command, key = [GMNBIO, "order", source, "-o", target, "--root", root], "gmn_pseudotime"
            if program.endswith("--report"):
                command += ["--report", self.scratch / "report.html"]
        cost = measure(*command, **environment)
        with h5py.File(target) as file:
            times = anndata.io.read_elem(file["obs"])[key].sort_index().to_numpy()
        target.unlink()
        label = " ".join([*(f"{name}={value}" for name, value in environment.items()), program])
        self.record(kind, label, times, dict(zip(["seconds", "CPU seconds", "peak GB"], cost, strict=True)))
        return cost

    def quicker(self, program: str, kind: str, n: int) -> Cost:
        """The better of two runs, as the first also pays for what the run before it left in the caches."""
        return min(self.order(program, kind, n) for _ in range(2))


def prepared(bench: Bench) -> Iterator[Figure]:
    n = bench.size(100_000)
    cells = bench.source("cells", n)
    source = cached(
        bench.scratch / f"components_{n}.npy",
        lambda path: np.save(path, peers.prepare(anndata.read_h5ad(cells), "counts")),
    )
    seconds, errors = {}, {}
    for program in ("scanpy", "gmnbio"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            calls = process.submit(time_calls, program, source).result()
        for call, (elapsed, times) in zip(("first", "second"), calls, strict=True):
            seconds[program, call] = elapsed
            errors[program] = bench.record(
                "prepared cells", f"{program}, {call} call", times, {"seconds": elapsed}
            )
    for call, target in (("first", "at least 15"), ("second", "")):
        speed = seconds["scanpy", call] / seconds["gmnbio", call]
        yield f"times faster than neighbours plus DPT, {call} call", speed, target
    yield "errors over DPT's", errors["gmnbio"] / errors["scanpy"], "at most 1"


def counts(bench: Bench) -> Iterator[Figure]:
    theirs, ours = (bench.quicker(program, "cells", 100_000) for program in ("scanpy", "gmnbio"))
    yield "times faster than scanpy, file to file", theirs.seconds / ours.seconds, "at least 4"
    yield "memory over scanpy's", ours.gigabytes / theirs.gigabytes, "at most 0.33"


def report(bench: Bench) -> Iterator[Figure]:
    plain, with_page = (bench.quicker(name, "cells", 100_000) for name in ("gmnbio", "gmnbio --report"))
    yield "time with a report over that without", with_page.seconds / plain.seconds, "at most 2"
    yield "MB of the report", (bench.scratch / "report.html").stat().st_size / 1e6, "under 10"


def fates(bench: Bench) -> Iterator[Figure]:
    ours, theirs = (bench.order(name, "forking cells", 100_000) for name in ("gmnbio --report", "Palantir"))
    yield "times faster than Palantir, with fates and trends", theirs.seconds / ours.seconds, "at least 15"


def growth(bench: Bench, kind: str, n: int) -> Iterator[Figure]:
    tenth, whole = (bench.order("gmnbio", kind, size) for size in (n // 10, n))
    yield "time over that of a tenth of the samples", whole.seconds / tenth.seconds, "at most 12"
    yield "peak GB", whole.gigabytes, "under 4"


def small(bench: Bench) -> Iterator[Figure]:
    theirs, ours = (bench.quicker(name, "cells", 500) for name in ("scanpy", "gmnbio"))
    yield "times faster than scanpy, the better of two runs each", theirs.seconds / ours.seconds, "at least 1"
    yield "seconds for `gmnbio --help`", measure(GMNBIO, "--help").seconds, "instant"


def threads(bench: Bench) -> Iterator[Figure]:
    cost = bench.order("gmnbio", "cells", 10_000, OMP_NUM_THREADS="1")
    yield "cores used when limited to one thread", cost.cpu_seconds / cost.seconds, "at most 1"


CASES: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "counts": counts,
    "report": report,
    "fates": fates,
    "prepared": prepared,
    "million": lambda bench: growth(bench, "cells", 1_000_000),
    "catalog": lambda bench: growth(bench, "catalog rows", 1_000_000),
    "images": lambda bench: growth(bench, "images", 20_000),
    "small": small,
    "threads": threads,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["counts", "report", "fates"])
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies every size: 0.1 gives 10,000 cells"
    )
    parser.add_argument("--scratch", type=Path, default=Path("results/speed"), help="keeps the inputs")
    options = parser.parse_args(arguments)

    bench, figures = Bench(options.scratch, options.scale), []
    try:
        for name in options.cases:
            figures += [
                {"case": name, "figure": figure, "measured": value, "target": target}
                for figure, value, target in CASES[name](bench)
            ]
    finally:  # one failed case does not cost the minutes that the others took
        print_table("Runs", bench.runs, decimals=2)
        print_table("Figures", figures, decimals=2)


if __name__ == "__main__":
    main()
