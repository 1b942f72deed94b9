"""Comparing conditions: their replicates, what to allow for, and what the tests cannot show."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.courses import Courses
from gmnbio.errors import InputError, listed
from gmnbio.ordered import Ordered, excluded
from gmnbio.pp.covariates import effect_solver
from gmnbio.stats import conditions
from gmnbio.stats.bases import tree_basis
from gmnbio.stats.curves import densities
from gmnbio.stats.held_out import mean_time, neighbours
from gmnbio.stats.regression import centred
from gmnbio.stats.replicates import Units
from gmnbio.stats.samples import CONFOUNDED, members, told_apart
from gmnbio.tl._tables import stacked, surest_first

logger = logging.getLogger("gmnbio")

# Where place explains this share of belonging to a group, a shift between the groups may have made lineages.
SUSPECT = 0.3
# It has, if no more than this part of that share is left without the shift. A delay or another fate stays.
REMAINING = 0.2
# Up to this many genes were picked to be seen, and to differ, so what most of them share is no sign of depth.
PANEL = 200


def between_conditions(courses: Courses, by: str, replicate: str | None, layer: str | None) -> dict[str, Any]:
    """The entry of ``uns`` that `compare` stores."""
    courses, notes = _side_by_side(courses, by, layer)
    rows, groups, donors = courses.replicates(by, replicate)
    # Where each sample is a replicate of its own, as in bulk data, the samples are rightly the units.
    singles = not pd.DataFrame({"group": groups, "donor": donors}).duplicated().any()
    donors = groups if singles else donors
    unit, units, doubts = _units(groups, donors, by, replicate)
    notes += [] if singles else doubts

    drawn = courses.draw(rows, unit)
    drawn_unit = unit[np.searchsorted(rows, drawn)]
    effects, units, confounded = _allowing(courses.effects(drawn), drawn_unit, units)
    notes += [
        f"{name!r} cannot be told apart from {by!r} and its replicates, and is not allowed for."
        for name in confounded
        if name != by
    ]
    for note in notes:
        logger.warning(note)
    samples = courses.samples(drawn, effects=effects).at_like_depths(units.group[drawn_unit])
    dropouts = courses.result.kind == "cells" and not samples.base and len(courses.var) > PANEL
    p_values, means = conditions.courses(samples, drawn_unit, units, dropouts)
    names, time, fates = (
        groups.categories.to_numpy(object),
        courses.time[rows],
        courses.fates[rows].astype(float),
    )
    tests = _of_places(time, fates, courses.cyclic, unit, units)
    # Groups that lie further apart cannot show a shift within states.
    if f"X_{courses.result.key}" in courses.result.adata.obsm and _separation(courses, by) <= SUSPECT:
        places = _unshifted(courses, drawn, units.group[drawn_unit])
        tests = np.maximum(tests, _of_places(*places, courses.cyclic, drawn_unit, units))
    columns = {"group": names[means.argmax(0)], "difference": np.ptp(means, axis=0), "p_value": p_values}
    stored = {
        "by": by,
        "groups": names,
        "table": surest_first(stacked(courses, [columns]), "difference"),
        "progression_p": float(tests[0]),
        "fate_p": float(tests[1]),
        "replicates": _summary(courses, rows, groups, donors),
        "densities": densities(time, members(unit), courses.cyclic),
        "notes": notes,
    }
    return stored | ({} if replicate is None else {"replicate": replicate})


def _of_places(
    time: np.ndarray, fates: np.ndarray, cyclic: bool, unit: np.ndarray, units: Units
) -> np.ndarray:
    """The tests of progression and of fate."""
    fate = conditions.fate_p_value(time, fates, unit, units) if fates.shape[1] > 1 else np.nan
    return np.array([conditions.progression_p_value(time, cyclic, unit, units), fate])


def _unshifted(courses: Courses, rows: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times and fates of the samples' neighbours, once the shift between the groups is taken out.

    Genes that differ between the groups, or unlike depths, move each group a little along the order.
    """
    seated = np.random.default_rng(courses.seed).permutation(np.argsort(courses.time[rows], kind="stable"))
    points = np.asarray(courses.result.adata.obsm[f"X_{courses.result.key}"])[rows[seated]]
    design = centred(members(group[seated]).T.toarray())
    points = points - design @ (effect_solver(points, design) @ points)
    nearest = rows[seated][neighbours(points)][np.argsort(seated)]
    return mean_time(courses.time[nearest], courses.cyclic), courses.fates[nearest].mean(1, float)


def _side_by_side(courses: Courses, by: str, layer: str | None) -> tuple[Courses, list[str]]:
    """An order in which the groups meet. One that changes many genes may have become a lineage of its own."""
    result = courses.result
    if (apart := _separation(courses, by)) <= SUSPECT:
        return courses, []
    if f"X_{result.key}" in result.adata.obsm and (shifted := _without_shift(result, by)):
        left = _separation(aligned := Courses(result, layer, shifted), by)
        if left <= REMAINING * apart or left <= CONFOUNDED < apart:
            return aligned, [
                f"The groups of {by!r} lie apart in the stored order, so they were compared in one without "
                f"the shift between them. To get that order and its figures, fit with batch_key={by!r} "
                "(--batch)."
            ]
    if apart <= CONFOUNDED:
        return courses, []
    return courses, [
        f"The groups of {by!r} hardly meet along the order, so few features can be compared at one place."
    ]


def _separation(courses: Courses, by: str) -> float:
    """How far place tells the groups apart; wholly, if most of one was taken for contaminants."""
    groups, rows = courses.groups(by), courses.draw()
    sizes = groups[courses.result.kept].value_counts()
    if (2 * groups[courses.rows].value_counts() < sizes).any():
        return 1.0
    rows = rows[groups.codes[rows] >= 0]
    basis = tree_basis(courses.time[rows], courses.fates[rows], courses.cyclic)
    return conditions.separation(basis, groups.codes[rows])


def _without_shift(result: Ordered, by: str) -> Ordered | None:
    """The order of the same features with the groups as batches, from the same start."""
    from gmnbio.tl._pseudotime import pseudotime
    from gmnbio.tl._refit import _quietly

    adata = result.adata
    obs = pd.DataFrame({"group": adata.obs[by].array, "gmn_excluded": excluded(adata)}).rename(str)
    light = AnnData(obs=obs, obsm={"features": adata.obsm[f"X_{result.key}"]})
    first = result.kept[np.argsort(result.time[result.kept])[: 1 + len(result.kept) // 100]]
    try:
        with _quietly():
            pseudotime(
                light,
                root=list(obs.index[first]),
                topology=result.params["topology"],
                use_rep="features",
                batch_key="group",
                train_steps=0,
                seed=int(result.params["seed"]),
            )
    except InputError:
        return None
    return Ordered(light)


def _allowing(
    effects: dict[str, np.ndarray], unit: np.ndarray, units: Units
) -> tuple[list[np.ndarray], Units, list[str]]:
    """The effects that vary within units; the units with those that do not; and those that are neither."""
    member, within, confounded = members(unit, len(units.group)), [], []
    for name, terms in effects.items():
        varying, constant = told_apart(terms, member.T.tocsr())
        within.append(varying)
        means = member @ constant / np.asarray(member.sum(1)).clip(1)
        allowing = replace(units, nuisance=np.c_[units.nuisance, means])
        if allowing.freedom()[0] == units.freedom()[0] and allowing.freedom()[1]:
            units = allowing
        elif 0 < constant.shape[1] < len(units.group) - 1:
            confounded.append(name)
    return within, units, confounded


def _units(
    groups: pd.Categorical, donors: pd.Categorical, by: str, replicate: str | None
) -> tuple[np.ndarray, Units, list[str]]:
    """Each sample's unit, the units, and what they cannot show."""
    pairs, unit = np.unique(np.c_[groups.codes, donors.codes], axis=0, return_inverse=True)
    group, donor = pairs.T
    units = Units(group, np.zeros((len(group), 0)))
    if (shared := np.flatnonzero(np.bincount(donor) > 1)).size:
        paired = Units(group, np.equal.outer(donor, shared).astype(float))
        units = paired if paired.freedom()[1] and paired.freedom()[0] == units.freedom()[0] else units
    notes = []
    if not units.freedom()[1]:
        cause = "No `replicate` was named" if replicate is None else f"Each group has one {replicate!r}"
        notes.append(
            f"{cause}, so each sample counts as independent. The p-values show that these groups of samples "
            f"differ; without replicates they cannot show that {by!r} is the cause, and not a donor or batch."
        )
    elif (alone := np.bincount(group) == 1).any():
        notes.append(
            f"There is one replicate of {listed(groups.categories[alone])}; replicates are taken to vary "
            "there as they do in the other groups."
        )
    return unit.ravel(), units, notes


def _summary(
    courses: Courses, rows: np.ndarray, groups: pd.Categorical, donors: pd.Categorical
) -> pd.DataFrame:
    """Each replicate's size, mean pseudotime and mean chance of each fate."""
    columns = {"pseudotime": courses.time[rows]}
    if len(courses.lineages) > 1:
        columns |= {
            f"fate_{name}": fate for name, fate in zip(courses.lineages, courses.fates[rows].T, strict=True)
        }
    units = pd.DataFrame({"group": groups, "replicate": donors, **columns}).groupby(
        ["group", "replicate"], observed=True
    )
    summary = pd.concat([units.size().rename("size"), units.mean()], axis=1).reset_index()
    return summary.astype({"group": str, "replicate": str})
