"""Learning the order's score from samples whose times are known."""

import torch
from torch import Tensor

from gmnbio.chain.geometry import squared_distances
from gmnbio.chain.orders import ranks


def learn(views: list[Tensor], order: Tensor, time: Tensor) -> Tensor:
    known = ~time.isnan()
    squared = [squared_distances(view, view[known]) for view in [*views, order[:, None]]]
    kernel = sum((d / -d.mean()).exp() for d in squared)
    target = ranks(time[known]) - 0.5
    return ranks(kernel @ torch.linalg.solve(kernel[known] + 0.1 * torch.eye(len(target)).to(target), target))
