"""Is there a sequence at all? A test against blobs and against clusters that lead nowhere."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import chdtri, stdtr
from torch import Tensor

from gmnbio.chain.covariance import metric_of
from gmnbio.chain.geometry import TINY, nearest, uniform, whitening
from gmnbio.chain.states import lloyd, state_means

MAX_SAMPLES, MAX_AXES, MAX_CLUSTERS = 800, 8, 12
N_SURROGATES = 24
# States beyond a null's own clusters; they can only help much where the null is wrong.
EXTRA_STATES = 4
# Clusters count as equally far apart while the farthest pair is within this factor of the nearest.
EQUIDISTANT = 1.25
STRAY_CHANCE = 1e-4
ORDERED_LEVEL, WEAK_LEVEL = 0.005, 0.05


class Verdict(NamedTuple):
    verdict: str
    p_value: float
    structure: float
    """How much better states describe the samples than they would a blob, in log variance."""
    doubt: str = ""
    """Why a shape that is more than chance is still only "weak": a sentence, or nothing."""

    def doubting(self, reason: str) -> "Verdict":
        return self._replace(verdict="weak", doubt=reason) if self.verdict == "ordered" else self


UNTESTED = Verdict("untested", np.nan, np.nan)


def judge(samples: Tensor, generator: torch.Generator, closed: bool = False) -> Verdict:
    """Test `samples`, given in random order, against each null that they could be taken for.

    `closed` says that the process is known to be a cycle.
    """
    samples = samples[:MAX_SAMPLES] - samples[:MAX_SAMPLES].mean(0)
    _, spread, axes = torch.linalg.svd(samples, full_matrices=False)
    samples = samples @ axes[spread > 1e-3 * spread[0]][: min(MAX_AXES, max(len(samples) // 10, 1))].T
    # Strays that no Gaussian would give swamp the statistic, in the samples and the surrogates alike.
    for _ in range(2):
        radius = (samples @ metric_of(samples, 0)).square().sum(1)
        samples = samples[radius <= chdtri(samples.shape[1], STRAY_CHANCE)]
        samples = samples - samples.mean(0)
    merges = linkage(samples.cpu().numpy(), "ward")
    p_values = {}
    for count in range(1, min(MAX_CLUSTERS, max(len(samples) // 5, 1)) + 1):
        label = cut(merges, count, samples)
        centres = lloyd(samples, state_means(samples, label, int(label.max()) + 1)[0], 3)
        apart = torch.pdist(centres)
        if count == 1:
            p_values[count], structure = _test(samples, centres, generator)
        elif len(apart) and apart.max() <= EQUIDISTANT * apart.min():
            p_values[count] = _test(samples, centres, generator)[0]
    p_value = max(p_values.values())
    # Two groups may be a before and an after, and three the phases of a cycle; one blob, or more, cannot.
    hopeless = max(p for count, p in p_values.items() if not 2 <= count <= 2 + closed) > WEAK_LEVEL
    return Verdict(
        "ordered" if p_value <= ORDERED_LEVEL else "none" if hopeless else "weak", p_value, structure
    )


def cut(merges: np.ndarray, count: int, like: Tensor) -> Tensor:
    """The label of each sample when a hierarchy is cut into `count` groups."""
    return torch.as_tensor(fcluster(merges, count, "maxclust") - 1).to(like.device, torch.long)


def _test(samples: Tensor, centres: Tensor, generator: torch.Generator) -> tuple[float, float]:
    """Compare the samples with surrogates that have the same centres, and featureless clouds round them."""
    home = centres[nearest(samples, centres)]
    surrogates = home + _clouds(samples - home, generator)
    both = torch.cat([samples.expand(N_SURROGATES // 3, -1, -1), surrogates])
    unexplained = _unexplained(both, centres, generator)
    observed, null = unexplained[:-N_SURROGATES].mean(), unexplained[-N_SURROGATES:]
    structure = float(null.mean() - observed)
    return float(stdtr(N_SURROGATES - 1, -structure / float(null.std() + TINY))), structure


def _clouds(residuals: Tensor, generator: torch.Generator) -> Tensor:
    """Elliptical clouds with the residuals' covariance and tails no lighter than theirs or a Gaussian's."""
    sphere = metric_of(residuals, 1e-6)
    clouds = torch.randn(N_SURROGATES, *residuals.shape, generator=generator).to(residuals.device)
    radius = clouds.norm(dim=-1)
    observed = (residuals @ sphere).norm(dim=1).sort().values[radius.argsort().argsort()]
    clouds = clouds * (observed / radius).clamp(min=1)[..., None]
    return clouds @ whitening(clouds.mT @ clouds / len(residuals), 0) @ sphere.inverse()


def _unexplained(sets: Tensor, centres: Tensor, generator: torch.Generator) -> Tensor:
    """The log volume of each set's scatter round its states."""
    picks = uniform(generator, sets, *sets.shape[:2]).argsort(1)[:, : min(EXTRA_STATES, sets.shape[1] // 2)]
    extra = sets.gather(1, picks[..., None].expand(-1, -1, sets.shape[2]))
    states = lloyd(sets, torch.cat([centres.expand(len(sets), -1, -1), extra], 1), 10)
    residuals = sets - states.gather(1, nearest(sets, states)[..., None].expand_as(sets))
    return -2 * whitening(residuals.mT @ residuals, 0.05).logdet()
