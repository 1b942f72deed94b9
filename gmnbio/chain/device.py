"""Where the engine runs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from gmnbio.errors import InputError

Part = TypeVar("Part")
Result = TypeVar("Result")

CPU = torch.device("cpu")
# Each holds its own part in memory, and more would mostly wait for Python's lock.
MOST_THREADS = 4
# The threads that the user allows, while `one_thread` hides that from torch.
_ALLOWED = ContextVar("threads", default=1)


def resolve_device(name: str) -> torch.device:
    """Turn "auto", "cpu" or "cuda" into a device that torch can really use."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}; choose auto, cpu or cuda.")
    usable = name != "cpu" and _gpu_works()
    if name == "cuda" and not usable:
        raise InputError(
            f"Device 'cuda' was asked for, but torch {torch.__version__} finds no GPU that it can use; "
            "install a CUDA build of torch or choose device 'cpu'."
        )
    return torch.device("cuda" if usable else "cpu")


def _gpu_works() -> bool:
    """torch also counts a GPU for which its build has no kernels, so one is run."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda"))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError):
        return False


@contextmanager
def one_thread() -> Iterator[None]:
    """For thousands of small steps, where threads gain little and, on a busy machine, lose much."""
    before = torch.get_num_threads()
    token = _ALLOWED.set(max(before, _ALLOWED.get()))
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        _ALLOWED.reset(token)


def allowed_threads() -> int:
    """How many pieces of work may go on at once."""
    return min(max(torch.get_num_threads(), _ALLOWED.get()), MOST_THREADS)


def side_by_side(
    work: Callable[[Part], Result], parts: Sequence[Part], device: torch.device = CPU
) -> list[Result]:
    """`work` on each part. Each has one thread, so their number has no say in the results."""
    work, count = torch.no_grad()(work), min(allowed_threads(), len(parts))
    with one_thread():
        if count <= 1 or device != CPU:
            return [work(part) for part in parts]
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as workers:
            return list(workers.map(work, parts))


def tabulated(rows_of: Callable[[Tensor], Tensor], samples: Tensor, step: int) -> np.ndarray:
    """The `rows_of` all `samples`, found `step` at a time."""
    head, *blocks = samples.split(step)
    first = rows_of(head).cpu().numpy()
    # Filled in place, since small results kept between large blocks would stop the heap from shrinking.
    table = np.empty((len(samples), first.shape[1]), first.dtype)
    table[:step] = first

    def fill(block: int) -> None:
        table[block * step : (block + 1) * step] = rows_of(blocks[block - 1]).cpu().numpy()

    side_by_side(fill, range(1, 1 + len(blocks)), samples.device)
    return table
