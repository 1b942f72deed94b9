"""Large simulated inputs with a known order, written in seconds and in little memory.

Sample `row` has the id `sample_ids(n)[row]` and the time `true_times(n, seed)[row]`. Row 0 is the root.
"""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import sparse_dataset, write_elem
from PIL import Image
from scipy import sparse

from benchmarks.simulate import Noise, simulate

DROPLETS = Noise(counts_per_gene=0.178, dispersion=0.5, jitter=0.13)  # an eighth of the genes seen in a cell
POOL, BLOCKS, CHUNK = 4000, 50, 10_000


def true_times(n: int, seed: int = 0) -> np.ndarray:
    return np.append(0, np.random.default_rng(seed).random(n - 1))


def sample_ids(n: int) -> list[str]:
    return [f"s{row:08d}" for row in range(n)]


def last_cells(n: int, seed: int = 0) -> list[str]:
    """The end of each lineage of the tree, whose two lineages take the rows by turns."""
    times, ids = true_times(n, seed), sample_ids(n)
    return [ids[way + 2 * times[way::2].argmax()] for way in range(2)]


def write_cells(
    path: Path,
    n: int,
    n_genes: int = 15_000,
    seed: int = 0,
    genes_seed: int | None = None,
    scenario: str = "line",
) -> None:
    """Sparse counts along a line or a tree. Files with one `genes_seed` hold cells of one process.

    Drawing every count would take an hour at a million cells, and copies of a pool would be each other's
    neighbours. So a cell takes each block of its genes from another pool cell of its age and lineage.
    """
    pool = simulate(
        scenario, DROPLETS, seed if genes_seed is None else genes_seed, n=min(n, POOL), n_genes=n_genes
    )
    ages = pool.obs["truth"].to_numpy()
    counts, branch = sparse.csr_matrix(pool.X[np.argsort(ages)]), pool.obs["branch"].iloc[np.argsort(ages)]
    ways = [np.flatnonzero(branch.isin(["0", name])) for name in sorted(set(branch) - {"0"}) or ["0"]]
    ages = np.sort(ages)
    block_starts = sparse.csr_matrix(counts.reshape(pool.n_obs * BLOCKS, n_genes // BLOCKS)).indptr
    blocks = sparse.csr_matrix(
        (counts.data, counts.indices, block_starts), shape=(pool.n_obs * BLOCKS, n_genes)
    )

    rng, times = np.random.default_rng(seed + 1), true_times(n, seed)
    offsets = sparse.get_index_dtype(maxval=n * n_genes)
    AnnData(obs=pd.DataFrame(index=sample_ids(n)), var=pool.var).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for start in range(0, n, CHUNK):
            age = times[start : start + CHUNK, None]
            # Donors come from a window of 4% of the time, which slides from one end to the other.
            wanted = 0.96 * age + 0.04 * rng.random((len(age), BLOCKS))
            on_each = [way[np.searchsorted(ages[way], wanted * ages[way[-1]])] for way in ways]
            donors = np.stack(on_each)[np.arange(len(age)) % len(ways), np.arange(len(age))]
            spliced = blocks[(donors * BLOCKS + np.arange(BLOCKS)).ravel()]
            cells = sparse.csr_matrix(
                (spliced.data, spliced.indices, spliced.indptr[::BLOCKS]), shape=(len(age), n_genes)
            )
            if start:
                sparse_dataset(file["X"]).append(cells)
            else:
                write_elem(file, "X", cells, dataset_kwargs={"indptr_dtype": offsets})


def write_catalog(path: Path, n: int, seed: int = 0) -> None:
    """Stars along a bent sequence in colour, magnitude and surface gravity."""
    times = true_times(n, seed)
    track = np.column_stack([3 * (1 - times) ** 2 + times**6, 12 - 11 * times, 5 - 2.5 * times**4])
    track += np.random.default_rng(seed + 1).normal(0, [0.05, 0.2, 0.1], track.shape)
    table = pd.DataFrame(track, index=sample_ids(n), columns=["colour", "magnitude", "gravity"])
    table.round(4).to_csv(path, index_label="id")


def write_images(path: Path, n: int, seed: int = 0, flicker: float = 0.0) -> None:
    """A folder of noisy 64 x 64 frames of a spot that grows as it moves along an arc."""
    path.mkdir()
    rng = np.random.default_rng(seed + 1)
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    for name, time in zip(sample_ids(n), true_times(n, seed), strict=True):
        distance = np.hypot(x - 0.6 * np.cos(4 * time), y - 0.6 * np.sin(4 * time))
        frame = 180 * np.exp(-((distance / (0.15 + 0.15 * time)) ** 2)) + 70 * rng.random(x.shape)
        if flicker:
            frame *= 1 - flicker * rng.random()
        Image.fromarray(frame.astype(np.uint8)).save(path / f"{name}.png", compress_level=1)


def write_spectra(path: Path, n: int, seed: int = 0) -> None:
    """Spectra of 1,000 wavelengths whose lines deepen and fade, each at a redshift `z` of up to 0.1."""
    rng, times = np.random.default_rng(seed + 1), true_times(n, seed)[:, None]
    wavelength, z = np.linspace(4000, 7000, 1000), rng.uniform(0, 0.1, (n, 1))
    flux = rng.normal(1, 0.02, (n, len(wavelength)))
    for centre, deepest in zip(np.linspace(4200, 6200, 8), rng.permutation(8) / 7, strict=True):
        flux -= 0.6 * np.exp(-(((wavelength / (1 + z) - centre) / 40) ** 2) - ((times - deepest) / 0.3) ** 2)
    var = pd.DataFrame({"wavelength": wavelength}, [f"{each:.0f}" for each in wavelength])
    AnnData(flux.astype(np.float32), pd.DataFrame({"z": z[:, 0]}, sample_ids(n)), var).write_h5ad(path)
