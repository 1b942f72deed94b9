"""The time and memory that a command takes, and inputs that are kept between runs."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

GMNBIO = Path(sys.executable).with_name("gmnbio")
# The unit of ru_maxrss.
PEAK_UNIT_GB = (1 if sys.platform == "darwin" else 1024) / 1e9
MESSAGE_LINES = 30
# A child's peak memory starts from its parent's, so commands are started by this small process.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(*command: object, **environment: str) -> Cost:
    """Run a command. The CPU time is that of all its processes, and the memory that of the largest."""
    arguments = [sys.executable, "-c", METER, *map(str, command)]
    metered = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
    status, *used = metered.stdout.split() or ["1"]
    if status != "0":
        # A status of -9 and no message is the system's kill, for want of memory.
        said = "\n".join(metered.stderr.splitlines()[-MESSAGE_LINES:])
        raise RuntimeError(f"{shlex.join(arguments[3:])} failed with status {status}:\n{said}")
    seconds, cpu_seconds, peak = map(float, used)
    return Cost(seconds, cpu_seconds, peak * PEAK_UNIT_GB)


def cached(path: Path, write: Callable[[Path], object]) -> Path:
    """The file or folder `path`, which `write` makes unless an earlier run has finished doing so."""
    partial = path.parent / "partial"
    if not path.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial / path.name)
        (partial / path.name).rename(path)
    return path
