"""The model on plain arrays."""

from typing import Any

import numpy as np
import torch

from gmnbio.chain import decoders
from gmnbio.chain.device import resolve_device
from gmnbio.chain.placement import place, ranks, squared_distances


class GMN:
    """An untrained consensus of paths and trees."""

    def __init__(
        self, method: str = "consensus", topology: str = "auto", seed: int = 0, device: str = "auto"
    ) -> None:
        self.method, self.topology, self.seed, self.device = method, topology, seed, device

    def fit(self, X: np.ndarray, root: Any = None) -> "GMN":
        resolve_device(self.device)
        generator = torch.Generator().manual_seed(self.seed)
        samples = torch.as_tensor(np.asarray(X), dtype=torch.float32)
        origin = samples[np.atleast_1d(root)].mean(0) if root is not None else samples[samples[:, 0].argmin()]
        samples = samples[torch.randperm(len(samples), generator=generator)[:2000]]
        closed = self.topology == "cyclic"
        if self.method != "consensus":
            start = (samples - origin).norm(dim=1).argmin()[None]
            draws = ranks(decoders.greedy_path(squared_distances(samples, samples)[None], start).argsort(1))
        else:
            groups = []
            for size in (5, 8, 12, 20):
                states = samples[torch.rand(8, len(samples), generator=generator).argsort(1)[:, :size]]
                for _ in range(3):
                    member = torch.nn.functional.one_hot(
                        squared_distances(samples, states).argmin(-1), states.shape[1]
                    ).float()
                    states = (member.mT @ samples + 1e-3 * states) / (member.sum(1)[..., None] + 1e-3)
                start = (states - origin).norm(dim=-1).argmin(1)
                groups.append(
                    ranks(
                        place(samples, states, decoders.tree(squared_distances(states, states), start), False)
                    )
                )
            draws = torch.cat(groups)
        self.state = {
            "samples": samples.numpy(),
            "time": ranks(draws.mean(0)).numpy(),
            "width": draws.std(0, correction=0).numpy(),
        }
        self.topology_ = "cyclic" if closed else "linear"
        self.pseudotime_, self.lower_, self.upper_ = self.predict(X)
        return self

    def predict(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        nearest = (
            squared_distances(
                torch.as_tensor(np.asarray(X), dtype=torch.float32), torch.as_tensor(self.state["samples"])
            )
            .argmin(1)
            .numpy()
        )
        time, width = self.state["time"][nearest].astype(float), self.state["width"][nearest]
        return time, (time - width).clip(0, 1), (time + width).clip(0, 1)
