"""The ways of ordering, behind one interface. `gmnbio.settings.METHODS` says which settings each takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmnbio import settings
from gmnbio.chain import GMN, Views
from gmnbio.errors import InputError
from gmnbio.tl._checkpoint import checkpointed

# A root that lies further in than this, from the nearer end, is at neither.
END = 0.3


@dataclass
class Task:
    """The samples to order, and what is known of them."""

    features: np.ndarray
    transform: Mapping[str, Any]
    chosen: settings.Chosen
    root: np.ndarray | None = None
    time: np.ndarray | None = None
    views: Views | None = None
    terminal: Sequence[np.ndarray] = ()
    unrelated: np.ndarray | None = None

    @property
    def further(self) -> dict[str, Any]:
        """The keywords that fitting and ordering again share."""
        lineages = {"terminal": self.terminal, "n_fates": self.chosen.get("n_fates")}
        return lineages | {"unrelated": self.unrelated, "views": self.views}

    def model(self, method: str) -> GMN:
        return GMN(method, **settings.keywords(self.chosen, ["topology", "train_steps", "seed", "device"]))


class Engine:
    """The engine's own methods."""

    def fit(self, task: Task) -> GMN:
        model = task.model(task.chosen["method"])
        which = settings.options(task.chosen, [*settings.of("fit"), "seed"])
        with checkpointed(
            task.chosen.get("checkpoint"), which, task.features, task.root, task.time
        ) as progress:
            return model.fit(task.features, task.root, time=task.time, checkpoint=progress, **task.further)

    def reorder(self, fitted: GMN, task: Task) -> GMN:
        """Order from another root, or other samples, in the stored metrics."""
        return fitted.reorder(task.features, task.root, **task.further)


class Pointer(Engine):
    """An order learned from series in known order. A root can only say at which of its ends to start."""

    def fit(self, task: Task) -> GMN:
        from gmnbio.tl._pointer import pointer_order

        given = settings.keywords(task.chosen, ["series", "series_time", "seed", "device"])
        return self._adopt(task, pointer_order(task.features, task.transform, **given))

    def reorder(self, fitted: GMN, task: Task) -> GMN:
        return self._adopt(task, fitted.predict(task.features).pseudotime)

    def _adopt(self, task: Task, time: np.ndarray) -> GMN:
        if task.root is not None:
            start = np.median(time[task.root])
            if task.chosen.get("topology") == "cyclic":
                time = (time - start) % 1
            elif END < start < 1 - END:
                raise InputError(
                    f"The root lies at {start:.2f} of the order that the series teach, and at neither end; "
                    "leave it out, or choose the consensus method."
                )
            elif start > 0.5:
                time = 1 - time
        return task.model("nearest").adopt(task.features, time)


METHODS = dict.fromkeys(settings.METHODS, Engine()) | {"pointer": Pointer()}
