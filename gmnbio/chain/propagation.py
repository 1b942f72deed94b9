"""Running an operator forwards: from sample to likeliest sample, or through states of its own making."""

from collections.abc import Callable

import torch
from torch import Tensor

from gmnbio.chain.device import one_thread
from gmnbio.chain.learning import Learner
from gmnbio.chain.operator import Operator
from gmnbio.chain.training import seeded, stream

# A fit's operator sees windows of the order for a moment; single steps take longer to learn.
STEPS = 600
# A step covers at least this share of the order, or its direction would be lost in the noise.
STRIDE = 0.002


def stepping_operator(states: Tensor, order: Tensor, closed: bool, likelihood: str, seed: int) -> Operator:
    """An operator trained to go from each sample to the next in `order`."""
    generator = stream(seed, "propagation")
    with seeded(seed):
        operator = Operator(states.shape[1], likelihood).to(states.device)
    learner = Learner(operator, states)
    with one_thread():
        learner.train(learner.along(order, 1 + int(STRIDE * len(order)), closed, generator), generator, STEPS)
    return operator


@torch.no_grad()
def follow(scores: Callable[[Tensor], Tensor], start: Tensor, n_steps: int, revisit: bool) -> Tensor:
    """Samples visited by always taking the best of `scores`, which rates every sample as the next."""
    visits = [start]
    for _ in range(n_steps):
        barred = visits[-1] if revisit else torch.stack(visits)
        visits.append(scores(visits[-1]).index_fill(0, barred, -torch.inf).argmax())
    return torch.stack(visits)


@torch.no_grad()
def generate(operator: Operator, state: Tensor, n_steps: int, seed: int) -> Tensor:
    """`state` and the states drawn after it."""
    generator, states = stream(seed, "generation"), [state]
    for _ in range(n_steps):
        states.append(operator.sample(states[-1], generator))
    return torch.stack(states)
