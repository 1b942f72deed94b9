"""Stepping forwards from a sample."""

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from gmnbio.chain import GMN, propagation
from gmnbio.chain.checks import one_of
from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.tl._results import stored_fit
from gmnbio.tl._roots import root_rows

# Images looked at to tell masks from pictures.
INSPECTED = 50


def propagate(
    adata: AnnData,
    start: str,
    *,
    n_steps: int = 50,
    method: str = "gmn",
    revisit: bool = False,
    generate: bool = False,
    seed: int = 0,
    device: str = "auto",
    key: str = "gmn",
) -> pd.Index | np.ndarray:
    """Follow the likeliest next samples from `start`, or generate the states that could follow it.

    An operator is trained on single steps of the fitted order: with the Bernoulli likelihood on the
    pixels of two-valued images such as masks, and with the Gaussian one on the features of anything else.

    Parameters
    ----------
    adata
        Ordered by `pseudotime`.
    start
        A sample's id.
    method
        ``"gmn"``, or ``"nearest"`` to step to the nearest neighbour instead.
    revisit
        Allow a return to a sample already visited, as the published procedure does.
    generate
        Draw new states from the operator instead of choosing among the samples.

    Returns
    -------
    The ids visited, `start` first; with `generate`, a row for each state: pixels of 0 and 1 for masks,
    else features on the scale of ``obsm["X_gmn"]``.
    """
    one_of("method", method, ("gmn",) if generate else ("gmn", "nearest"))
    result, model = Ordered(adata, key), GMN.from_state(stored_fit(adata, key)["model"], device)
    named = root_rows(adata, start, result.info["transform"])
    here = np.flatnonzero(np.isin(result.placed, named))  # type: ignore[arg-type]
    if len(here) != 1:
        raise InputError(f"The start {start!r} must name one sample that has a time, but names {len(here)}.")
    levels = np.unique(result.read(result.evenly(INSPECTED))) if result.values == "pixels" else np.zeros(0)
    masks = len(levels) == 2
    if masks:
        states = torch.as_tensor(
            result.read(result.placed) > levels[0], dtype=torch.float32, device=model.device
        )
    else:
        states = model.states(adata.obsm[f"X_{key}"][result.placed])
    first, order = (
        torch.as_tensor(part, device=model.device) for part in (here[0], result.time[result.placed])
    )

    if method == "gmn":
        operator = propagation.stepping_operator(
            states, order, result.cyclic, "bernoulli" if masks else "gaussian", seed
        )
    if generate:
        drawn = propagation.generate(operator, states[first], n_steps, seed).cpu().numpy()
        return drawn if masks else drawn @ np.linalg.pinv(model.frame_.axes) + model.frame_.centre

    def scores(row: torch.Tensor) -> torch.Tensor:
        return (
            operator.scores(states[row][None], states)[0]
            if method == "gmn"
            else -(states - states[row]).norm(dim=1)
        )

    visits = propagation.follow(scores, first, n_steps if revisit else min(n_steps, len(states) - 1), revisit)
    return adata.obs_names[result.placed[visits.cpu().numpy()]]
