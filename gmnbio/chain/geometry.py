"""Distances, neighbours and whitening."""

from collections.abc import Callable

import torch
from torch import Tensor

TINY = 1e-12
GROUP = 16


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    norms = rows.square().sum(-1)[..., :, None] + columns.square().sum(-1)[..., None, :]
    return norms.sub_(rows @ columns.mT, alpha=2).clamp_(min=0)


def distances(points: Tensor) -> Tensor:
    """All distances within a batch of states, exactly symmetric and sound for near-identical states."""
    squared = squared_distances(points.double(), points.double())
    return (squared + squared.mT).div_(2).sqrt_().float()


def closeness(rows: Tensor, columns: Tensor) -> Tensor:
    """A score that ranks each row's columns as distance does, nearest highest, in a single product."""
    return closeness_to(columns)(rows)


def closeness_to(columns: Tensor) -> Callable[[Tensor], Tensor]:
    """`closeness`, for many blocks of rows."""
    extended = torch.cat([columns, columns.square().sum(-1, True) / -2], -1).mT
    return lambda rows: torch.cat([rows, rows.new_ones(*rows.shape[:-1], 1)], -1) @ extended


def nearest(rows: Tensor, columns: Tensor) -> Tensor:
    return closeness(rows, columns).max(-1).indices


def highest(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's highest scores, highest first.

    They all lie in the groups of columns with the highest maxima, which are much quicker to find.
    """
    width = scores.shape[1] // GROUP
    if width < 4 * count:
        return scores.topk(count).indices
    groups = scores[:, : width * GROUP].unflatten(1, (GROUP, width)).amax(1).topk(count, sorted=False).indices
    every = torch.arange(scores.shape[1], device=scores.device)
    members = (groups[:, None] + every[: width * GROUP : width, None]).flatten(1)
    members = torch.cat([members, every[width * GROUP :].expand(len(scores), -1)], 1)
    return members.gather(1, scores.gather(1, members).topk(count).indices)


def neighbours(points: Tensor, count: int) -> Tensor:
    """Each point's nearest other points, nearest first."""
    return highest(closeness(points, points).fill_diagonal_(-torch.inf), min(count, len(points) - 1))


def whitening(covariance: Tensor, shrinkage: float) -> Tensor:
    """The map under which `covariance`, shrunk towards a sphere, becomes the identity."""
    variance, axes = torch.linalg.eigh(covariance.double())
    variance = (1 - shrinkage) * variance.clamp(min=0) + shrinkage * variance.mean(-1, True)
    return (axes * (variance + TINY).rsqrt()[..., None, :] @ axes.mT).float()


def lies_along(steps: Tensor, centred: Tensor) -> bool:
    """Whether all `steps` go within about 30 degrees of the way in which `centred` samples spread most."""
    scatter = centred.T @ centred
    along = (steps @ scatter * steps).sum(1) / steps.square().sum(1)
    return bool(along.min() > 0.75 * torch.linalg.eigvalsh(scatter)[-1])


def uniform(generator: torch.Generator, like: Tensor, *shape: int) -> Tensor:
    """Random numbers are drawn on the host, so that a seed means the same on every device."""
    return torch.rand(shape, generator=generator).to(like.device)


def gumbel(generator: torch.Generator, like: Tensor, *shape: int) -> Tensor:
    return -(-uniform(generator, like, *shape).clamp(min=TINY).log()).log()
