"""Teaching the operator the transitions that the present order and metric imply."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.batches import draw_states
from gmnbio.chain.geometry import closeness, nearest, uniform, whitening
from gmnbio.chain.operator import Operator
from gmnbio.chain.training import optimise

STEPS, MINIBATCH, RATE = 15, 128, 0.01
# The share of a sphere in the residual covariance: it keeps some faith in directions of large variance.
SHRINKAGE = 0.12
STATE_SIZES, STATE_DRAWS, STATE_STEPS = (5, 8, 12), 4, 4
# A neighbourhood is this share of the samples, of which this many are enough to find its mean.
NEIGHBOURHOOD, MAX_CANDIDATES = 0.15, 600
MAX_PAIRS = 8192

Transitions = tuple[Tensor, Tensor]
"""States, and the states that follow them."""


@dataclass
class Learner:
    """An operator, the samples as it sees them, and its training curve so far."""

    operator: Operator
    states: Tensor
    axes: Tensor | None = None
    """From the operator's states to the coordinates in which samples are ordered, if they differ."""
    loss: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    def train(self, transitions: Transitions, generator: torch.Generator, steps: int = STEPS) -> None:
        before, after = transitions

        def loss() -> Tensor:
            chosen = torch.randint(len(before), (min(MINIBATCH, len(before)),), generator=generator).to(
                before.device
            )
            return (
                -self.operator.log_likelihood(before[chosen], after[chosen], generator).mean()
                / before.shape[1]
            )

        self.loss = np.append(self.loss, optimise(self.operator, loss, steps=steps, rate=RATE))

    def metric(self, transitions: Transitions, shrinkage: float = SHRINKAGE) -> Tensor:
        """The map that whitens the operator's residuals: what a step cannot predict counts for little."""
        residuals = transitions[1] - self.operator(transitions[0]).mean
        residuals = residuals if self.axes is None else residuals @ self.axes
        return whitening(residuals.T @ residuals / len(residuals), shrinkage)

    def within_states(self, samples: Tensor, order: Tensor, generator: torch.Generator) -> Transitions:
        """Between samples that share a state in some batch, forwards in `order`."""
        sizes = (min(size, max(len(samples) // 3, 1)) for size in STATE_SIZES)
        label = torch.cat(
            [
                nearest(samples, draw_states(samples, size, STATE_DRAWS, generator, STATE_STEPS))
                for size in sizes
            ]
        )
        grouped = (label + uniform(generator, samples, *label.shape) / 2).argsort(1)
        pairs = torch.stack([grouped[:, :-1], grouped[:, 1:]])[:, label.gather(1, grouped).diff() == 0]
        pairs = pairs[:, uniform(generator, samples, pairs.shape[1]).argsort()[:MAX_PAIRS]]
        before, after = self.states[pairs.gather(0, order[pairs].argsort(0))]
        return before, after

    def from_neighbourhoods(self, samples: Tensor, generator: torch.Generator) -> Transitions:
        """From the mean of each sample's wide neighbourhood to the sample."""
        candidates = uniform(generator, samples, len(samples)).argsort()[:MAX_CANDIDATES]
        score = closeness(samples, samples[candidates])
        count = max(int(NEIGHBOURHOOD * len(candidates)), 3)
        member = torch.zeros_like(score).scatter_(1, score.topk(count, sorted=False).indices, 1 / count)
        return member @ self.states[candidates], self.states

    def along(self, order: Tensor, reach: int, closed: bool, generator: torch.Generator) -> Transitions:
        """Between samples at most `reach` places apart in `order`."""
        count = min(MAX_PAIRS, reach * len(order))
        pairs = uniform(generator, order, reach * len(order)).argsort()[:count]
        before = pairs % len(order)
        after = before + 1 + pairs // len(order)
        kept = (after < len(order)) | closed
        sequence = order.argsort(stable=True)
        return self.states[sequence[before[kept]]], self.states[sequence[after[kept] % len(order)]]
