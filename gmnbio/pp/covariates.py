"""Taking out the effect of annotations that are no part of time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmnbio.errors import InputError
from gmnbio.pp.source import column, numbers

# With fewer samples than this for each term, the terms would explain them away.
SAMPLES_A_TERM = 3
N_STATES, SAMPLES_A_STATE, N_TURNS = 20, 15, 30
# The weight of differences between states, which decide only where a covariate never varies within one.
ACROSS_STATES = 0.01


def group_names(labels: pd.Series) -> pd.Series:
    """Each sample's group as text. Those without one form a group too, whatever type pandas gives them."""
    return labels.astype(str).where(labels.notna(), "nan")


def group_codes(labels: pd.Series, known: np.ndarray) -> np.ndarray:
    """Each sample's position among the `known` names, or -1. One empty cell makes a column's 1 into 1.0."""
    codes, names = pd.factorize(group_names(labels))
    spellings = [(name, name.removesuffix(".0"), f"{name}.0") for name in names]
    position = {name: index for index, name in enumerate(known)}
    found = [next((position[name] for name in spelt if name in position), -1) for spelt in spellings]
    return np.array(found, int)[codes]


def fit_terms(obs: pd.DataFrame, covariates: Sequence[str]) -> dict[str, Any]:
    """The terms of a design: one for a numeric column, and one for each group of any other."""
    terms = []
    for name in sorted(set(covariates)):
        values = column(obs, name)
        if values.dtype.kind in "fiu":
            known = numbers(obs, name)
            known = known[~np.isnan(known)]
            if len(known):
                terms.append((name, True, "", known.mean(), known.std() or 1.0))
        else:
            shares = group_names(values).value_counts(normalize=True).sort_index()
            terms += [(name, False, group, share, 1.0) for group, share in shares.items()]
        if SAMPLES_A_TERM * len(terms) > len(obs):
            raise InputError(
                f"The covariate {name!r} has too many different values for {len(obs):,} samples; "
                "leave it out of `covariates`, or store it as numbers."
            )
    table = pd.DataFrame(terms, columns=["columns", "numeric", "groups", "mean", "scale"])
    return {name: values.to_numpy() for name, values in table.items()} if terms else {}


def design_of(obs: pd.DataFrame, terms: Mapping[str, Any]) -> np.ndarray:
    """A row for each sample. A missing number and an unknown group count as the average."""
    design = np.zeros((len(obs), len(terms.get("columns", ()))))
    for name in dict.fromkeys(terms.get("columns", ())):
        if name not in obs:
            raise InputError(f"The model takes out the covariate {name!r}; give the new samples that column.")
        own = np.flatnonzero(terms["columns"] == name)
        if terms["numeric"][own[0]]:
            values = numbers(obs, name)[:, None]
        else:
            group = group_codes(obs[name], terms["groups"][own])[:, None]
            values = np.where(group < 0, np.nan, group == np.arange(len(own)))
        design[:, own] = np.nan_to_num((values - terms["mean"][own]) / terms["scale"][own])
    return design


def effect_solver(scores: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(terms, samples): weights that give each term's effect on any column, from the samples' `scores`.

    Plain regression on a covariate that leans early or late takes time out with it. So samples are compared
    within states, which are found by turns with the effects.
    """
    # Either start can stick: one with states that are groups, the other with time taken for an effect.
    starts = scores, scores - design @ (np.linalg.pinv(design, 1e-6) @ scores)
    return min((_within_states(scores, design, start) for start in starts), key=lambda found: found[1])[0]


def _within_states(scores: np.ndarray, design: np.ndarray, corrected: np.ndarray) -> tuple[np.ndarray, float]:
    """The solver, and the scatter that it leaves within the states."""
    count = int(np.clip(len(scores) // SAMPLES_A_STATE, 1, N_STATES))
    states = corrected[:count]
    for _ in range(N_TURNS):
        nearest = (np.square(states).sum(1) - 2 * corrected @ states.T).argmin(1)
        averaging = np.eye(count)[:, nearest] / np.maximum(np.bincount(nearest, minlength=count), 1)[:, None]
        within = design - (1 - ACROSS_STATES) * (averaging @ design)[nearest]
        solver = np.linalg.pinv(within.T @ design, 1e-9, hermitian=True) @ within.T
        corrected = scores - design @ (solver @ scores)
        states = averaging @ corrected
    return solver, float(np.square(corrected - states[nearest]).sum())


def members(batch: pd.Series, batches: Mapping[str, Any]) -> np.ndarray:
    """Whether each sample is in each stored batch."""
    codes = group_codes(batch, batches["names"])
    return (codes[:, None] == np.arange(len(batches["names"]))).astype(np.float32)
