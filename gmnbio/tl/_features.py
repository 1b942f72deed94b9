"""The features that an order is fitted to: those that the user prepared, while they hold, or fresh ones."""

import logging
from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from gmnbio import settings
from gmnbio.migration import upgraded_preparation
from gmnbio.pp.features import Prepared, prepare_features
from gmnbio.pp.project import is_current

logger = logging.getLogger("gmnbio")

# `features` is a setting of reading, and can also be given for an AnnData that is already in memory.
PREPARING = (*settings.of("prepare"), "features")


def plan(adata: AnnData, key: str, chosen: settings.Chosen) -> tuple[dict[str, Any], Prepared | None, bool]:
    """The settings of preparing that are in force, any features that follow them, and if they are the user's.

    What `gmnbio.pp.prepare` was told stays in force until another matrix is named. What an earlier call of
    `pseudotime` was told does not.
    """
    asked, own = settings.given(chosen, PREPARING), f"X_{key}"
    stored = upgraded_preparation(adata.uns.get(key, {}))
    if own not in adata.obsm or "transform" not in stored:
        return asked, None, False
    if named := asked.get("use_rep") == own:
        del asked["use_rep"]
    elif not stored.get("prepared") or asked.keys() & {"layer", "use_rep"}:
        return asked, None, False
    earlier = settings.given(settings.recall(stored["params"]), PREPARING)
    if earlier | asked != earlier or settings.given(chosen, ["cuts"]):
        return earlier | asked, None, True
    if not named and not is_current(adata, adata.obsm[own], stored["transform"]):
        logger.info("The values have changed since they were prepared, so they are prepared again.")
        return earlier, None, True
    return earlier, Prepared(adata.obsm[own], stored["transform"], adata.obsm.get(f"{own}_views")), True


def prepare(adata: AnnData, preparing: settings.Chosen, studied: Sequence[str] = ()) -> Prepared:
    return prepare_features(adata, studied=studied, **settings.keywords(preparing, PREPARING))
