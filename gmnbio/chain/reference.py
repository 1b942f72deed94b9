"""The reference: the samples that a model is fitted on, and that every sample is then placed among."""

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.geometry import TINY, closeness, highest, nearest, squared_distances, uniform

# Past this, more samples cost time and hardly move the order.
MAX_SAMPLES = 1500
# Rare states are sought among this many, the farthest from the reference being looked at closely.
MAX_SCANNED, MAX_SUSPECTS, MAX_RARE = 100_000, 1000, 200
# Companions that tell a rare state from a stray sample.
COMPANIONS = 4
MAX_ROOTS = 100
N_NEIGHBOURS = 8
# Rows placed at once, sized for a processor's cache or for a GPU's memory.
BLOCK_ROWS = {"cpu": 1024, "cuda": 262_144}


def row_hashes(X: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row in single precision."""
    factors = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    return np.einsum("ij,j->i", np.ascontiguousarray(X, np.float32).view(np.uint32), factors)


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One position for each distinct row of `X`, and which of these each row equals."""
    return np.unique(row_hashes(X), return_index=True, return_inverse=True)[1:]


def by_distinct_row(time: np.ndarray, same: np.ndarray) -> np.ndarray:
    """The mean known time of each distinct row, NaN where none is known."""
    count = np.bincount(same, ~np.isnan(time))
    return np.bincount(same, np.nan_to_num(time)) / np.where(count > 0, count, np.nan)


def shuffle(samples: Tensor, generator: torch.Generator) -> Tensor:
    """Positions in a random order, on which neither the order of the rows nor that of the columns bears."""
    blocks = samples.split(64 * BLOCK_ROWS["cpu"])
    # Not the squares alone, in which the corners of a grid or the points of a circle all tie.
    size = torch.cat([(block.double() + np.euler_gamma).square().sum(1) for block in blocks])
    return size.argsort(stable=True)[uniform(generator, samples, len(samples)).argsort()]


def choose(
    samples: Tensor,
    time: Tensor | None,
    generator: torch.Generator,
    preferred: Tensor | None = None,
    foreign: Tensor | None = None,
) -> Tensor:
    """Positions of a random share of the distinct `samples` and of rare states that it missed.

    Those in the mask `preferred` are taken first, and those in the mask `foreign` never.
    """
    shuffled = shuffle(samples, generator)
    if foreign is not None:
        shuffled = shuffled[~foreign[shuffled]]
    if preferred is not None and len(shuffled) > MAX_SAMPLES:
        shuffled = torch.cat([shuffled[preferred[shuffled]], shuffled[~preferred[shuffled]]])
    if time is not None and len(shuffled) > MAX_SAMPLES:
        # Samples with a known time get up to half of the places, however few there are of them.
        known = ~time[shuffled].isnan()
        favoured = known & (known.cumsum(0) <= MAX_SAMPLES // 2)
        shuffled = torch.cat([shuffled[favoured], shuffled[~favoured]])
    common, others = shuffled[:MAX_SAMPLES], shuffled[MAX_SAMPLES:MAX_SCANNED]
    if len(others) <= COMPANIONS:
        return shuffled[: MAX_SAMPLES + COMPANIONS]

    def remoteness(rows: Tensor, among: Tensor) -> Tensor:
        blocks = samples[rows].split(BLOCK_ROWS[samples.device.type])
        return torch.cat([b.square().sum(1) - 2 * closeness(b, samples[among]).amax(1) for b in blocks])

    suspects = others[remoteness(others, common[:MAX_RARE]).topk(min(MAX_SUSPECTS, len(others))).indices]
    company = squared_distances(samples[suspects], samples[suspects]).kthvalue(COMPANIONS + 1).values
    rare = suspects[2 * company < remoteness(suspects, common)]
    return torch.cat([common, rare[uniform(generator, rare, len(rare)).argsort()[:MAX_RARE]]])


def stand_ins(roots: Tensor, reference: Tensor) -> Tensor:
    """The reference samples nearest to `roots`."""
    found = torch.cat([nearest(block, reference) for block in roots.split(BLOCK_ROWS["cpu"])]).unique()
    return found[:MAX_ROOTS]


def locate(samples: Tensor, reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each sample's nearest reference samples, their weights, and its distance to the very nearest.

    Weights fall with squared distance, so a reference sample gets its own values back.
    """
    index = highest(closeness(samples, reference), min(N_NEIGHBOURS, len(reference)))
    squared = (reference[index] - samples[:, None]).square().sum(-1).double()
    weight = 1 / (squared + TINY**2)
    return index, weight / weight.sum(1, True), squared.amin(1).sqrt()
