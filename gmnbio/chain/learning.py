"""Teaching the operator the transitions that the present order implies."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.batches import draw_states
from gmnbio.chain.geometry import nearest, uniform, whitening
from gmnbio.chain.operator import Operator
from gmnbio.chain.training import optimise

STEPS, MINIBATCH, RATE = 80, 128, 0.01
# The share of a sphere in the residual covariance: it keeps some faith in directions of large variance.
SHRINKAGE = 0.15
STATE_SIZES, STATE_DRAWS, STATE_STEPS = (5, 8, 12), 4, 4
MAX_PAIRS = 8192

Pairs = tuple[Tensor, Tensor]


@dataclass
class Learner:
    """An operator, the states that it steps between, and what training it has given so far."""

    operator: Operator
    states: Tensor
    axes: Tensor
    """From the operator's states to the coordinates in which samples are ordered."""
    loss: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    def train(self, pairs: Pairs, generator: torch.Generator, steps: int = STEPS) -> None:
        def loss() -> Tensor:
            chosen = torch.randint(len(pairs[0]), (MINIBATCH,), generator=generator).to(self.states.device)
            before, after = (self.states[side[chosen]] for side in pairs)
            return -self.operator.log_likelihood(before, after, generator).mean() / self.states.shape[1]

        self.loss = np.append(self.loss, optimise(self.operator, loss, steps=steps, rate=RATE))

    def metric(self, pairs: Pairs, shrinkage: float = SHRINKAGE) -> Tensor:
        """The map that whitens the operator's residuals: what a step cannot predict counts for little."""
        predicted = self.operator(self.states).mean @ self.axes
        residuals = (self.states @ self.axes)[pairs[1]] - predicted[pairs[0]]
        return whitening(residuals.T @ residuals / len(residuals), shrinkage)


def pairs_within_states(samples: Tensor, order: Tensor, generator: torch.Generator) -> Pairs:
    """Samples that share a state in some batch, each pair running forwards in `order`."""
    states = (
        draw_states(samples, min(size, max(len(samples) // 3, 1)), STATE_DRAWS, generator, STATE_STEPS)
        for size in STATE_SIZES
    )
    label = torch.cat([nearest(samples, batch) for batch in states])
    grouped = (label + uniform(generator, samples, *label.shape) / 2).argsort(1)
    together = label.gather(1, grouped).diff() == 0
    one, other = grouped[:, :-1][together], grouped[:, 1:][together]
    forwards = order[one] <= order[other]
    return torch.where(forwards, one, other), torch.where(forwards, other, one)


def pairs_along(order: Tensor, reach: int, closed: bool, generator: torch.Generator) -> Pairs:
    """Samples at most `reach` places apart in `order`."""
    sequence = order.argsort(stable=True)
    before = torch.randint(len(order), (MAX_PAIRS,), generator=generator).to(order.device)
    after = before + torch.randint(1, reach + 1, (MAX_PAIRS,), generator=generator).to(order.device)
    kept = (after < len(order)) | closed
    return sequence[before[kept]], sequence[after[kept] % len(order)]
