"""What the tables of features share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from gmnbio.courses import Courses
from gmnbio.errors import InputError
from gmnbio.stats.lineages import Fork, sisters


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The products are small: further threads gain little, and stall whenever a core is busy."""
    with threadpool_limits(1, "blas"):
        yield


def stacked(courses: Courses, parts: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each feature and part, with a ``q_value`` after each ``p_value``."""
    table = pd.concat([pd.DataFrame(courses.names | dict(part)) for part in parts], ignore_index=True)
    for name in table.columns[table.columns.str.endswith("p_value")]:
        adjusted = stats.false_discovery_control(table[name])
        table.insert(table.columns.get_loc(name) + 1, name.replace("p_value", "q_value"), adjusted)
    return table


def surest_first(table: pd.DataFrame, effect: str) -> pd.DataFrame:
    return table.iloc[np.lexsort((-table[effect].abs(), table["p_value"]))].reset_index(drop=True)


def forks(courses: Courses, replicate: str | None = None) -> Iterable[tuple[str, str, Fork]]:
    """Two lineages for each fork of the tree, and their samples."""
    if len(courses.lineages) < 2:
        raise InputError("The order has one lineage, so there are none to compare; see gb.tl.trends.")
    samples, folds = courses.tested(replicate)
    for first, second in map(sorted, sisters(samples.weights())):
        yield courses.lineages[first], courses.lineages[second], Fork(samples, folds, (first, second))


def oriented(first: str, second: str, effect: np.ndarray) -> dict[str, np.ndarray]:
    """The lineage in which each feature is higher, and the other."""
    names = np.array([first, second], object)
    return {"branch": names[(effect < 0).astype(int)], "against": names[(effect >= 0).astype(int)]}
