"""The neural transition operator T(s' | s)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

LIKELIHOODS = ("gaussian", "bernoulli")
# Keeps a log-likelihood finite when a transition is predicted exactly.
FLOOR = 1e-3
CLOSED = -4.0


class Transition(NamedTuple):
    """The distribution of the next state: its mean and, for real values, its spread."""

    mean: Tensor
    spread: Tensor


class Operator(nn.Module):
    """Encode a state, draw a latent z, and let a gate mix a candidate state with the present one."""

    def __init__(
        self, n_features: int, likelihood: str = "gaussian", n_hidden: int = 64, n_latent: int = 8
    ) -> None:
        super().__init__()
        self.likelihood = likelihood
        self.n_latent = n_latent
        self.encoder = nn.Sequential(nn.Linear(n_features, n_hidden), nn.SiLU())
        self.latent = nn.Linear(n_hidden, 2 * n_latent)
        self.head = nn.Sequential(
            nn.Linear(n_hidden + n_latent, n_hidden), nn.SiLU(), nn.Linear(n_hidden, 3 * n_features)
        )

    @torch.no_grad()
    def close_gate(self) -> "Operator":
        """Start from "the next state is this one", which a short training leaves only for cause."""
        self.head[-1].get_parameter("bias").chunk(3)[1].fill_(CLOSED)
        return self

    def forward(self, state: Tensor, generator: torch.Generator | None = None) -> Transition:
        """Step from `state`; z is drawn with `generator`, or without one is its mean."""
        encoding = self.encoder(state)
        z, z_spread = self.latent(encoding).chunk(2, -1)
        if generator is not None:
            z = z + softplus(z_spread) * torch.randn(z.shape, generator=generator).to(z.device)
        candidate, gate, spread = self.head(torch.cat([encoding, z], -1)).chunk(3, -1)
        if self.likelihood == "bernoulli":
            candidate = candidate.sigmoid()
        return Transition(torch.lerp(state, candidate, gate.sigmoid()), softplus(spread) + FLOOR)

    def log_likelihood(
        self, state: Tensor, following: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """log T(following | state), row by row."""
        constant, linear, square = self._coefficients(state, generator)
        return constant + (linear * following + square * following.square()).sum(-1)

    def scores(self, states: Tensor, candidates: Tensor) -> Tensor:
        """log T(candidate | state) for every pair, as (..., states, candidates)."""
        constant, linear, square = self._coefficients(states, None)
        return constant[..., None] + linear @ candidates.mT + square @ candidates.square().mT

    def sample(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a next state."""
        mean, spread = self(state, generator)
        if self.likelihood == "bernoulli":
            return (torch.rand(mean.shape, generator=generator).to(mean.device) < mean).to(mean.dtype)
        return mean + spread * torch.randn(mean.shape, generator=generator).to(mean.device)

    def _coefficients(self, state: Tensor, generator: torch.Generator | None) -> tuple[Tensor, ...]:
        """Both likelihoods are quadratic in the next state, which lets all pairs be scored by products."""
        mean, spread = self(state, generator)
        if self.likelihood == "bernoulli":
            chance = FLOOR + (1 - 2 * FLOOR) * mean
            return (1 - chance).log().sum(-1), chance.logit(), torch.zeros_like(chance)
        precision = spread**-2
        constant = -0.5 * (mean.square() * precision + (2 * torch.pi / precision).log()).sum(-1)
        return constant, mean * precision, -0.5 * precision
