# What happens before the first job and after the last.

import subprocess
import time

from filelock import FileLock, Timeout

# Snakemake's own lock outlives a killed run and blocks the next; the kernel releases this one.
LOCK = FileLock(".snakemake/run.lock", blocking=False)
# Tells the index of a whole run from the one that a failed run leaves.
COMPLETE = "results/.complete"
STARTED = time.time()


def lock():
    try:
        LOCK.acquire()
    except Timeout:
        raise SystemExit("Error: the workflow is already running in this folder.")


def logged(dataset, prefix):
    """What follows `prefix` in each log that this run wrote for a dataset."""
    return {
        log: line.removeprefix(prefix)
        for log in sorted(Path("logs", dataset).glob("*.log"))
        if log.stat().st_mtime >= STARTED
        for line in log.read_text(errors="replace").splitlines()
        if line.startswith(prefix)
    }


def announce():
    for folder, dataset in DATASETS.items():
        for warning in set(logged(folder, "Warning: ").values()):
            logger.warning(f"Warning: {dataset.title}: {warning}")
    if Path("results/index.html").exists():
        logger.info(f"Report: {Path('results/index.html').resolve()}")


def announce_failures():
    """Name what failed and why, and write the index of the datasets that did not."""
    finished, failed = [], []
    for folder, dataset in DATASETS.items():
        errors = logged(folder, "Error: ")
        if not errors and all(Path("results", folder, file).exists() for file in RESULTS):
            finished.append(folder)
            continue
        log, cause = errors.popitem() if errors else (f"logs/{folder}", "It did not finish.")
        logger.error(f"Error: {dataset.title}: {cause} See {log}")
        failed += ["--failed", dataset.title, cause]
    if finished:
        Path(COMPLETE).unlink(missing_ok=True)
        groups = [group for group in TRANSFERS if Path(f"results/{group}.transfer.json").exists()]
        words = [*index_arguments(finished, groups), *failed]
        subprocess.run(["gmnbio", "step", "index", "-o", "results/index.html", *words])
        announce()
