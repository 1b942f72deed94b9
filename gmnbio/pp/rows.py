"""Reading a matrix of any size, in memory or on disk, a block of rows at a time."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from anndata.abc import CSCDataset
from scipy import sparse
from threadpoolctl import threadpool_limits
from tqdm import trange

from gmnbio.missing import is_placeholder
from gmnbio.pp._bands import Bands

Block: TypeAlias = np.ndarray | sparse.csr_matrix

# Stored values read at once: large enough to hide the cost of a read, small beside any machine's memory.
BLOCK_VALUES = 4_000_000
# From here on, a value that libraries write for a gap is one, whatever the others are.
LOW_FILL, HIGH_FILL = -999, 999_999


def dense(block: Any) -> np.ndarray:
    return block.toarray() if sparse.issparse(block) else block


def stored_values(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.data


def count_nonzero(block: Block) -> np.ndarray:
    """In each row."""
    if isinstance(block, np.ndarray):
        return np.count_nonzero(block, 1)
    zeros = np.searchsorted(block.indptr, np.flatnonzero(block.data == 0), "right") - 1
    return np.diff(block.indptr) - np.bincount(zeros, minlength=block.shape[0])


def as_block(rows: Any) -> Block:
    """`rows` in single precision if that loses nothing, with masked, infinite and fill values as NaN."""
    if sparse.issparse(rows):
        block = sparse.csr_matrix(rows, dtype=np.float32)
        if not block.has_canonical_format:  # A file may give one entry in several parts.
            block = block.copy()
            block.sum_duplicates()
    else:
        rows = np.ma.filled(rows.astype(float), np.nan) if np.ma.isMaskedArray(rows) else np.asarray(rows)
        block = rows.astype(np.float64 if _needs_double(rows) else np.float32, copy=False)
    values = stored_values(block)
    if (
        np.fmin.reduce(values, None, initial=0) <= LOW_FILL
        or np.fmax.reduce(values, None, initial=0) >= HIGH_FILL
    ):
        gaps = (values <= LOW_FILL) | (values >= HIGH_FILL)
        gaps[gaps] = is_placeholder(values[gaps], counts=True)
        if gaps.any():
            block = block.copy()
            stored_values(block)[gaps] = np.nan
    return block


def _needs_double(rows: np.ndarray) -> bool:
    """Whether some column is huge, tiny, or varies only in its last digits, as Julian dates do."""
    if rows.dtype.itemsize < 8 or not rows.size:
        return False
    low, high = np.fmin.reduce(rows, 0).astype(float), np.fmax.reduce(rows, 0).astype(float)
    size = np.maximum(np.abs(low), np.abs(high))
    narrow = (high - low < 1e-3 * size) & ((high > low) | (len(rows) == 1))
    return bool(((size > 0) & ((size < 1e-15) | (size > 1e15) | narrow)).any())


def by_rows(matrix: Any) -> Any:
    """An array, a sparse matrix or their on-disk counterparts, in a form whose rows are quick to read."""
    if isinstance(matrix, CSCDataset):
        return Bands(matrix)
    return matrix.tocsr() if sparse.issparse(matrix) else matrix


def blocks(matrix: Any, task: str) -> Iterator[tuple[slice, Block]]:
    """Successive rows of a matrix that `by_rows` gave."""
    n_rows, n_columns = matrix.shape
    head = matrix[:100]
    row_values = head.nnz / head.shape[0] if sparse.issparse(head) else n_columns
    # The first rows may be emptier than the rest; the floor bounds the damage.
    step = max(int(BLOCK_VALUES / max(row_values, n_columns / 20, 50)), 1)
    for start in trange(0, n_rows, step, desc=task, disable=None, delay=2, leave=False):
        rows = slice(start, min(start + step, n_rows))
        yield rows, as_block(matrix[rows])


def each_block(work: Callable[[slice, Block], object], matrix: Any, task: str, at_once: int = 1) -> None:
    """Do `work` on successive rows, on so many blocks `at_once`, while the next is being read."""
    with ThreadPoolExecutor(at_once) as workers:
        running: deque[Future[object]] = deque()
        for rows, block in blocks(matrix, task):
            if len(running) == at_once:
                running.popleft().result()
            running.append(workers.submit(work, rows, block))
        for last in running:
            last.result()


def weighted_sums(block: Any, weights: np.ndarray) -> np.ndarray:
    """Each row's weighted sum of its known values, in double precision."""

    def sums(rows: Any) -> np.ndarray:
        return rows @ weights if sparse.issparse(rows) else np.einsum("ij,j->i", rows, weights)

    found = sums(block)
    if (incomplete := np.isnan(found)).any():
        rows = block[incomplete]
        np.nan_to_num(stored_values(rows), copy=False)
        found[incomplete] = sums(rows)
    return found


def rows_at(matrix: Any, rows: slice | np.ndarray) -> Block:
    """Rows in any order, though a matrix on disk gives them only in increasing order."""
    if isinstance(rows, slice):
        return as_block(matrix[rows])
    increasing, back = np.unique(rows, return_inverse=True)
    return as_block(matrix[increasing])[back]


@contextmanager
def repeatable() -> Iterator[None]:
    """Linear algebra on one thread, since each number of threads rounds its sums differently."""
    from gmnbio.chain.device import one_thread

    with one_thread(), threadpool_limits(1, "blas"):
        yield


def row_digests(features: np.ndarray) -> np.ndarray:
    """A 32-bit hash of each row of `features`."""
    from gmnbio.chain.reference import row_hashes

    return (row_hashes(features) >> 32).astype(np.uint32)


def quiet_numpy() -> warnings.catch_warnings:
    """NumPy warns of each column that is wholly missing or constant, and those are expected."""
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)
