"""Films, spectra and individuals, as they are and as an instrument would deliver them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from anndata import AnnData
from scipy import ndimage

import gmnbio as gb
from benchmarks.datasets import Dataset, argument_parser, real
from benchmarks.tables import print_table
from gmnbio.pp.source import image_shape

Generator = np.random.Generator
Change = Callable[[np.ndarray, Generator], np.ndarray]
N_DAMAGED = 6


def jittered(images: np.ndarray, rng: Generator, pixels: float = 1.6) -> np.ndarray:
    shifts = rng.normal(0, pixels, (len(images), 2))
    return np.stack(
        [
            ndimage.shift(image, [*shift, 0], order=1, mode="nearest")
            for image, shift in zip(images, shifts, strict=True)
        ]
    )


def flickering(images: np.ndarray, rng: Generator) -> np.ndarray:
    return images * rng.normal(1, 0.1, (len(images), 1, 1, 1))


def turned(images: np.ndarray, rng: Generator) -> np.ndarray:
    return np.stack([ndimage.rotate(image, rng.uniform(0, 360), reshape=False, order=1) for image in images])


def with_damage(images: np.ndarray, rng: Generator) -> np.ndarray:
    """The images, then two blank frames, a white one, an overexposed one, one of noise and a torn one."""
    extra = images[rng.choice(len(images), N_DAMAGED)]
    extra[:2], extra[2], extra[3] = 0, 255, 8 * extra[3] + 100
    extra[4], extra[5, images.shape[1] // 2 :] = rng.uniform(0, 255, images.shape[1:]), 128
    return np.concatenate([images, extra])


CAMERAS: dict[str, Change] = {
    "clean": lambda images, _: images,
    "jitter": jittered,
    "flicker": flickering,
    "both": lambda images, rng: flickering(jittered(images, rng), rng),
    "turned": turned,
    "damaged": with_damage,
}


def filmed(dataset: Dataset, change: Change, seed: int) -> Dataset:
    adata = dataset.adata
    images = change(adata.X.reshape(-1, *image_shape(adata)).astype(np.float32), np.random.default_rng(seed))
    changed = AnnData(images.clip(0, 255).round().astype(np.uint8).reshape(len(images), -1), uns=adata.uns)
    changed.obs_names = [*adata.obs_names, *(f"damaged{row}" for row in range(len(images) - adata.n_obs))]
    return replace(dataset, adata=changed)


def observed(
    dataset: Dataset, seed: int, scatter: float = 0, redshift: float = 0, fading: float = 0, column: str = "z"
) -> Dataset:
    """Spectra with a log-normal scatter in brightness, redshifts up to some value, or a fading with time."""
    rng, adata = np.random.default_rng(seed), dataset.adata.copy()
    grid, shifts = adata.var["wavelength"].to_numpy(), rng.uniform(0, redshift, adata.n_obs)
    flux = np.stack([np.interp(grid / (1 + z), grid, row) for z, row in zip(shifts, adata.X, strict=True)])
    level = rng.normal(0, scatter, adata.n_obs) - fading * dataset.obs["truth"].rank(pct=True).to_numpy()
    adata.X, adata.obs[column] = (flux * np.exp(level)[:, None]).astype(np.float32), shifts
    return replace(dataset, adata=adata)


def score(variants: Callable[[int], Dataset], seeds: int, **keywords: object) -> str:
    """The mean error over roots and seeds, with a count of false cycles and of frames flagged wrongly."""
    errors, cycles, misflagged = [], 0, 0
    for seed in range(seeds):
        dataset = variants(seed)
        result = dataset.order(root=dataset.roots[seed % len(dataset.roots)], seed=seed, **keywords)
        errors.append(dataset.error(result.obs["gmn_pseudotime"][: len(dataset.obs)]))
        cycles += result.uns["gmn"]["topology"] == "cyclic" and not dataset.period
        misflagged += (
            (result.obs["gmn_flag"] == "damaged") != result.obs_names.str.startswith("damaged")
        ).sum()
    return (
        f"{np.mean(errors):.1f}"
        + f", {cycles} cyclic" * bool(cycles)
        + f", {misflagged} misflagged" * bool(misflagged)
    )


def sets(folder: Path, suites: tuple[str, ...], names: str) -> Iterator[Dataset]:
    """Those with a truth. One that names no root starts from its earliest samples."""
    for dataset in real(folder, suites, names):
        earliest = list(dataset.obs.index[np.argsort(dataset.truth)[:3]])
        yield dataset if all(dataset.roots) else replace(dataset, roots=earliest)


def films(folder: Path, names: str, seeds: int, correct: str) -> Iterator[dict[str, object]]:
    for dataset in sets(folder, ("images", "returning", "cycles", "unscored"), names or "^(?!.*horses)"):
        if image_shape(dataset.adata):
            yield {"set": dataset.name} | {
                name: score(partial(filmed, dataset, change), seeds, correct=correct)
                for name, change in CAMERAS.items()
            }


def spectra(folder: Path, names: str, seeds: int, correct: str) -> Iterator[dict[str, object]]:
    telescopes = {
        "clean": {},
        "30% scatter": {"scatter": 0.3},
        "tenfold scatter": {"scatter": np.log(10)},
        "fading": {"fading": np.log(20)},
        "redshifts, unknown": {"redshift": 0.1, "column": "unnamed"},
        "redshifts, in the file": {"redshift": 0.1},
    }
    for dataset in sets(folder, ("stars",), names):
        if "wavelength" in dataset.adata.var:
            yield {"set": dataset.name} | {
                name: score(partial(observed, dataset, **how), seeds, correct=correct)
                for name, how in telescopes.items()
            }


def individuals(folder: Path, names: str, seeds: int, encoder: bool) -> Iterator[dict[str, object]]:
    for dataset in sets(folder, ("individuals",), names):
        same = partial(filmed, dataset, CAMERAS["clean"])
        row: dict[str, object] = {"set": dataset.name, "default": score(same, seeds)}
        if encoder:
            gb.pp.pretrained(dataset.adata)
            row["with the encoder"] = score(lambda _, encoded=dataset: encoded, seeds, use_rep="X_pretrained")
        yield row


def growing_ring(count: int, side: int = 64) -> np.ndarray:
    """A film of a ring that grows while a notch in it deepens."""
    down, across = np.indices((side, side), np.float32) / side - 0.5
    age = np.linspace(0, 1, count, dtype=np.float32)[:, None, None]
    radius = 0.2 + 0.1 * age - 0.1 * age * np.exp(-4 * np.arctan2(down, across) ** 2)
    return (200 * np.exp(-(((np.hypot(down, across) - radius) / 0.03) ** 2)) * (1 + across) / 1.5)[..., None]


def timings(counts: list[int]) -> Iterator[dict[str, object]]:
    """CPU seconds of a whole fit, with the corrections and without. The first pass pays for the imports."""
    for count, name in [(50, "both"), *product(counts, ("clean", "both", "turned"))]:
        images = CAMERAS[name](growing_ring(count), np.random.default_rng(0))
        about = {"gmn_input": {"kind": "images", "image_shape": images.shape[1:]}}
        adata = AnnData(images.clip(0, 255).round().astype(np.uint8).reshape(count, -1), uns=about)
        row: dict[str, object] = {"images": count, "camera": name}
        for correct in ("none", "auto"):
            start = time.process_time()
            gb.tl.pseudotime(adata, root="0", correct=correct)
            row[f"{correct}: CPU s"] = time.process_time() - start
            row[f"{correct}: % misordered"] = gb.metrics.misordered(
                np.arange(count), adata.obs["gmn_pseudotime"]
            )
        if count in counts:
            yield row


def main() -> None:
    parser = argument_parser(__doc__)
    tables = ["films", "spectra", "individuals", "timings"]
    parser.add_argument("--parts", nargs="+", choices=tables, default=tables[:3])
    parser.add_argument("--seeds", type=int, default=3, help="each has its own root and perturbation")
    parser.add_argument("--correct", default="auto", help="none gives the figures without corrections")
    parser.add_argument("--encoder", action="store_true", help="also order individuals with the encoder")
    parser.add_argument("--counts", nargs="+", type=int, default=[200, 20_000], help="images to time")
    given = parser.parse_args()
    common = given.folder, given.names, given.seeds
    parts = {
        "films": films(*common, given.correct),
        "spectra": spectra(*common, given.correct),
        "individuals": individuals(*common, given.encoder),
        "timings": timings(given.counts),
    }
    for part in given.parts:
        print_table(part.capitalize(), parts[part])


if __name__ == "__main__":
    main()
