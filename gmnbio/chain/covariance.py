"""The covariance of a step's noise.

A step that the process cannot explain is noise. Whitening the noise gives the metric, in which directions
that have nothing to do with time count for little.
"""

import torch
from torch import Tensor

from gmnbio.chain.geometry import nearest, uniform, whitening
from gmnbio.chain.states import draw_states

# The share of a sphere in the covariance: it keeps some faith in directions of large variance.
SHRINKAGE = 0.12
# Beside a start population's own scatter, every direction has this share of the widest variance for noise.
# A tight population would otherwise blow up directions that matter little, and bend the whole course.
START_FLOOR = 0.01
# Times that the noise is found again, in the metric that it gave.
REFINEMENTS = 3
STATE_SIZES, STATE_DRAWS, STATE_STEPS = (5, 8, 12), 4, 4


def metric_of(noise: Tensor, shrinkage: float) -> Tensor:
    return whitening(noise.T @ noise / len(noise), shrinkage)


def learn_metric(samples: Tensor, generator: torch.Generator) -> Tensor:
    """By turns find the noise and whiten it."""
    metric = torch.eye(samples.shape[1], device=samples.device)
    for _ in range(REFINEMENTS):
        metric = metric_of(_within_states(samples, samples @ metric, generator), SHRINKAGE)
    return metric


def start_metric(samples: Tensor, root: Tensor) -> Tensor:
    """The samples of a start population are equally old, so all that they differ in is noise."""
    noise, whole = (torch.atleast_2d(points.T.cov(correction=0)) for points in (samples[root], samples))
    floor = START_FLOOR * torch.linalg.eigvalsh(whole)[-1]
    return whitening(noise + floor * torch.eye(len(noise), device=noise.device), 0)


def _within_states(samples: Tensor, mapped: Tensor, generator: torch.Generator) -> Tensor:
    """Steps between samples that share a state in some draw."""
    sizes = (min(size, max(len(samples) // 3, 1)) for size in STATE_SIZES)
    label = torch.cat(
        [nearest(mapped, draw_states(mapped, size, STATE_DRAWS, generator, STATE_STEPS)) for size in sizes]
    )
    by_state = (label + uniform(generator, samples, *label.shape) / 2).argsort(1)
    return samples[by_state].diff(dim=1)[label.gather(1, by_state).diff() == 0]
