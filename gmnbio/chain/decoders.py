"""From transition costs to the likeliest path, tour or tree.

Every function decodes a whole stack at once: `cost` is (batches, states, states), from row to column.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

# Asking whether a search has converged waits for the device, so it is asked only this often.
MOVES_BETWEEN_CHECKS = 4


def greedy_path(cost: Tensor, start: Tensor) -> Tensor:
    """Visit every state from `start`, always going to the cheapest one not yet used."""
    batch = torch.arange(len(cost), device=cost.device)
    barrier = torch.zeros_like(cost[:, 0])
    visits = [start]
    for _ in range(cost.shape[1] - 1):
        barrier[batch, visits[-1]] = torch.inf
        visits.append((cost[batch, visits[-1]] + barrier).argmin(1))
    return torch.stack(visits, 1)


def path(cost: Tensor, start: Tensor) -> Tensor:
    """A cheap path through every state from `start`, ending anywhere."""
    free_end = torch.full_like(start[:, None], cost.shape[1])
    route = torch.cat([greedy_path(cost, start), free_end], 1)
    return _two_opt(pad(cost, (0, 1, 0, 1)), route)[:, :-1]


def tour(cost: Tensor, start: Tensor) -> Tensor:
    """A cheap round trip through every state, listed from `start`."""
    route = torch.cat([greedy_path(cost, start), start[:, None]], 1)
    return _two_opt(cost, route)[:, :-1]


def tree(cost: Tensor, start: Tensor) -> Tensor:
    """The predecessor of each state in the cheapest spanning tree; `start` is its own. Costs are symmetric."""
    batch = torch.arange(len(cost), device=cost.device)
    barrier = torch.zeros_like(cost[:, 0])
    cheapest = torch.full_like(barrier, torch.inf)
    parent = start[:, None].expand_as(barrier)
    newest = start
    for _ in range(cost.shape[1] - 1):
        barrier[batch, newest] = torch.inf
        offer = cost[batch, newest] + barrier
        parent = torch.where(offer < cheapest, newest[:, None], parent)
        cheapest = torch.minimum(offer, cheapest) + barrier
        newest = cheapest.argmin(1)
    return parent


def predecessors(route: Tensor) -> Tensor:
    """A path as a tree: each state's predecessor, the first being its own."""
    return torch.empty_like(route).scatter_(1, route, torch.cat([route[:, :1], route[:, :-1]], 1))


def depths(parent: Tensor, length: Tensor) -> Tensor:
    """Sum `length`, each state's edge from its predecessor and zero at the root, down from the root."""
    for _ in range((parent.shape[1] - 1).bit_length()):
        length = length + length.gather(1, parent)
        parent = parent.gather(1, parent)
    return length


def _two_opt(cost: Tensor, route: Tensor) -> Tensor:
    """Reverse the stretch that saves most until none saves. Both ends stay; costs are symmetric."""
    batch = torch.arange(len(cost), device=cost.device)[:, None, None]
    position = torch.arange(route.shape[1], device=cost.device)
    n_edges = route.shape[1] - 1
    rounding = 1e-6 * cost.abs().mean((1, 2))
    while True:
        for _ in range(MOVES_BETWEEN_CHECKS):
            along = cost[batch, route[:, :, None], route[:, None, :]]
            edge = along.diagonal(1, 1, 2)
            saving = (edge[:, :, None] + edge[:, None, :]) - (along[:, :-1, :-1] + along[:, 1:, 1:])
            best, move = saving.triu(2).flatten(1).max(1)
            improves = best > rounding
            first, last = (move // n_edges + 1)[:, None], (move % n_edges)[:, None]
            inside = (position >= first) & (position <= last) & improves[:, None]
            route = route.gather(1, torch.where(inside, first + last - position, position))
        if not improves.any():
            return route
