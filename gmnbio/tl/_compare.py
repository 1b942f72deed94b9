"""Which features take a different course between lineages, or between conditions."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.courses import Courses, courses_of
from gmnbio.stats.scores import simes
from gmnbio.tl._conditions import between_conditions
from gmnbio.tl._tables import forks, one_blas_thread, oriented, stacked, surest_first


@one_blas_thread()
def compare(
    adata: AnnData, by: str, *, replicate: str | None = None, layer: str | None = None, key: str = "gmn"
) -> pd.DataFrame:
    """Test which features take a different course between conditions, or between lineages.

    Conditions are compared at the same pseudotime on the same lineage, so a mere delay or another choice of
    fate makes no feature differ; those have tests of their own. Lineages are compared across each fork.

    Parameters
    ----------
    adata
        An ordered AnnData, in memory or backed. All conditions must have been ordered together.
    by
        The column of ``obs`` that names the conditions, or ``"gmn_branch"`` for lineages. Samples without a
        value are left out.
    replicate
        The column that names each sample's donor, animal or culture. These are then the units of the tests
        between conditions, and one that is in several conditions is compared with itself. Without it, the
        tests cannot tell a condition from a donor. Between lineages, it is allowed for as a batch is.
    layer
        The layer to describe, or ``"raw"``; by default the matrix that was ordered.
    key
        The ``key_added`` of the fit.

    Returns
    -------
    One row for each ``feature``, the surest first, with a ``p_value`` and its Benjamini-Hochberg ``q_value``.

    Between conditions, ``group`` is the highest and ``difference`` its mean lead over the lowest.
    ``uns["gmn_compare"]`` gets the ``table``, ``progression_p``, ``fate_p``, a table of the ``replicates``
    and ``notes`` on what the tests cannot show.

    Between lineages, the columns describe the fork with the least p-value: ``branch`` lies above
    ``against`` by at most ``difference``, from ``parting_time`` on, and by ``end_difference`` at their ends.
    ``end_p_value`` and ``end_q_value`` test the ends alone. ``uns["gmn_compare_lineages"]`` gets the
    ``table``, and ``pairs`` with a row for each feature and fork.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> parting = gb.tl.compare(cells, "gmn_branch").query("q_value < 0.05")
    """
    courses = courses_of(adata, key, layer)
    if by in (f"{key}_branch", "gmn_branch"):
        name, stored = f"{key}_compare_lineages", _between_lineages(courses, replicate)
    else:
        name, stored = f"{key}_compare", between_conditions(courses, by, replicate, layer)
    adata.uns[name] = stored | ({} if layer is None else {"layer": layer})
    return stored["table"].copy()


def _between_lineages(courses: Courses, replicate: str | None) -> dict[str, Any]:
    parts = []
    for first, second, fork in forks(courses, replicate):
        found = fork.parting()
        sign = np.where(found.difference < 0, -1, 1)
        turned = found._replace(
            difference=sign * found.difference, end_difference=sign * found.end_difference
        )
        parts.append(oriented(first, second, found.difference) | turned._asdict())
    pairs = stacked(courses, parts)
    each = {name: np.array([part[name] for part in parts]) for name in parts[0]}
    surest = np.lexsort((-each["difference"], each["p_value"]), axis=0)[:1]
    overall = {
        name: simes(values) if name.endswith("p_value") else np.take_along_axis(values, surest, 0)[0]
        for name, values in each.items()
    }
    return {
        "table": surest_first(stacked(courses, [overall]), "difference"),
        "pairs": surest_first(pairs, "difference"),
    }
