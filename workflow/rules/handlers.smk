# What happens before the first job and after the last.

import subprocess

from filelock import FileLock, Timeout

# Snakemake's own lock outlives a killed run and blocks the next; the kernel releases this one.
LOCK = FileLock(".snakemake/run.lock", blocking=False)
# Tells the index of a whole run from the one that a failed run leaves.
COMPLETE = "results/.complete"


def lock():
    try:
        LOCK.acquire()
    except Timeout:
        raise SystemExit("Error: the workflow is already running in this folder.")


def logged(dataset, prefix):
    """Each line of a dataset's logs that starts with `prefix`, by log."""
    return {
        log: line.removeprefix(prefix)
        for log in sorted(Path("logs", dataset).glob("*.log"), key=os.path.getmtime)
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
        if errors := logged(folder, "Error: "):
            log, cause = errors.popitem()
            logger.error(f"Error: {dataset.title}: {cause} (from {log})")
            failed += ["--failed", dataset.title, cause]
        elif Path("results", folder, "report.html").exists():
            finished.append(folder)
    if finished:
        Path(COMPLETE).unlink(missing_ok=True)
        groups = [group for group in TRANSFERS if Path(f"results/{group}.transfer.json").exists()]
        words = [*index_arguments(finished, groups), *failed]
        subprocess.run(["gmnbio", "step", "index", "-o", "results/index.html", *words])
        announce()
