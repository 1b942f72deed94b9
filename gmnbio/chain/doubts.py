"""Why a shape that is more than chance may still be no sequence."""

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor
from torch.nn.functional import normalize

from gmnbio.chain.geometry import TINY, distances, lies_along
from gmnbio.chain.states import state_means
from gmnbio.chain.verdict import MAX_CLUSTERS, MAX_SAMPLES, Verdict, cut

# In standard deviations between centres: what a continuum leaves when it is cut into groups, and an empty
# gap, of three on either side.
CUT_SEPARATION, GAP_SEPARATION = 4, 6
# Of simulated and real sets, stages of one process stayed below this, and unrelated types came above it.
MAX_ALOOFNESS = 0.45
# In rank: half of what votes drawn at random would differ by.
MAX_DISAGREEMENT = 0.5 / 12**0.5


def weigh(verdict: Verdict, samples: Tensor, disagreement: float, copies: int) -> Verdict:
    """The `verdict` on the samples' shape, unless the votes or the groups in their order belie it."""
    if copies:
        return verdict.doubting("The groups may be batches and not stages.")
    if aloofness(samples[:MAX_SAMPLES]) > MAX_ALOOFNESS:
        return verdict.doubting(
            "The samples form separate groups, none of which lies on the way between others. "
            "They may be unrelated types and not stages."
        )
    if is_one_leap(samples[:MAX_SAMPLES]):
        return verdict.doubting(
            "Most of the variation is one gap between two groups, and neither leads towards the other. "
            "They may be unrelated types, or a before and an after."
        )
    if disagreement > MAX_DISAGREEMENT:
        return verdict.doubting("Different preparations and decoders disagree widely on the order.")
    return verdict


def aloofness(samples: Tensor) -> float:
    """How far the main groups lie from each other, and off the ways between each other.

    Stages in a row, and the stretches of a tree, have some group at an open angle between two others.
    Unrelated types stand at the corners of acute triangles, with nothing between them.
    """
    if len(samples) < 3 * MAX_CLUSTERS:
        return 0.0
    merges, cosines, separations = linkage(samples.cpu().numpy(), "ward"), [], []
    for count in (3, 4, 5):
        label = cut(merges, count, samples)
        centres, sizes = state_means(samples, label, count)
        towards = normalize(centres - centres[:, None], dim=2)
        # A group's own direction is zero, and must not pass for a right angle.
        angles = torch.where(towards @ towards.mT == 0, 1, towards @ towards.mT)
        cosines.append(angles.flatten(1).amin(1).sort().values[: count - 2].mean())
        along = ((samples - centres[label])[:, None] * towards[label]).sum(2)
        scatter = state_means(along.square(), label, count)[0] * sizes
        spread = ((scatter + scatter.T) / (sizes + sizes.T - 2).clamp(min=1)).sqrt()
        separations.append(
            minimum_spanning_tree((distances(centres) / (spread + TINY)).cpu().numpy()).data.mean()
        )
    # Once a gap is plain, a wider one says no more.
    gap = np.clip(np.mean(separations) - CUT_SEPARATION, 0, CUT_SEPARATION)
    return float(torch.stack(cosines).mean()) * float(gap)


def is_one_leap(samples: Tensor) -> bool:
    """Whether an empty gap holds most of the variance, and what varies on its sides does not lead across."""
    label = cut(linkage(samples.cpu().numpy(), "ward"), 2, samples)
    centres = state_means(samples, label, 2)[0]
    leap, within = centres.diff(dim=0), samples - centres[label]
    return bool(
        within.var(0).sum() < samples.var(0).sum() / 2
        and leap.norm() > GAP_SEPARATION * (within @ normalize(leap).T).std()
        and not lies_along(leap, within)
    )
