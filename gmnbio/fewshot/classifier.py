"""Training a one-shot classifier on other classes, and using it on new ones."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from gmnbio.chain.device import one_thread
from gmnbio.chain.training import optimise, seeded
from gmnbio.fewshot.calibration import calibrated
from gmnbio.fewshot.chains import Chains
from gmnbio.fewshot.embedding import SHARPNESS, Embedding
from gmnbio.fewshot.encoders import CHUNK, WIDTH, embed
from gmnbio.fewshot.episodes import draw
from gmnbio.fewshot.heads import Head, Matching, Siamese

Logits = Callable[[Tensor, Tensor], Tensor]

HEADS: dict[str, Callable[[int], Head]] = {"gmn": Chains, "siamese": Siamese, "matching": Matching}
# A head's step trains on EPISODES tasks of WAY classes with SHOTS samples each.
EPISODES, WAY, SHOTS = 2, 20, 4
STEPS, RATE = 400, 3e-3


class Classifier(nn.Module):
    """An embedding and, on top of it, the head of each of `methods`."""

    def __init__(self, shape: Sequence[int], methods: Sequence[str], seed: int = 0) -> None:
        super().__init__()
        self.seed = seed
        with seeded(seed):
            self.embedding = Embedding(shape)
            self.heads = nn.ModuleDict({method: HEADS[method](WIDTH) for method in methods})
        self.eval()

    def fit(self, samples: Tensor, members: Tensor, steps: int | None = None) -> "Classifier":
        """Train on `samples`, whose classes `members` lists. `steps` bounds each stage."""
        self.embedding.fit(samples, members, steps, torch.Generator().manual_seed(self.seed))
        return self.fit_heads(samples, members, min(steps or STEPS, STEPS))

    def fit_heads(self, samples: Tensor, members: Tensor, steps: int) -> "Classifier":
        """The second stage, in which the embedding stays as it is."""
        generator = torch.Generator().manual_seed(self.seed)
        points, members = self.embedding.practice(samples, members, generator)
        for head in self.heads.values():
            assert isinstance(head, Head)
            _fit_head(head, points, members, steps, torch.Generator().manual_seed(self.seed))
        return self

    def predict(
        self, method: str, samples: Tensor, classes: Tensor, queries: Tensor, fine_tune: bool
    ) -> Tensor:
        """Class probabilities of `queries`. `samples` begins with the examples, of known `classes`."""
        with self.embedding.threads():
            points, queries = embed(self.embedding, samples), embed(self.embedding, queries)

        def decide(examples: Tensor, classes: Tensor, queries: Tensor) -> Tensor:
            head = self.head(method, points[examples], classes, fine_tune)
            return classify(head, points[examples], classes, queries)

        return calibrated(decide, points, classes, queries, self.seed)

    def head(self, method: str, examples: Tensor, classes: Tensor, fine_tune: bool) -> Logits:
        """The method's logits, for a task with these embedded examples."""
        head = cosine if method == "cosine" else self.heads[method]
        if fine_tune and isinstance(head, Chains):
            return head.fine_tuned(examples, classes, torch.Generator().manual_seed(self.seed))
        return head


def cosine(examples: Tensor, queries: Tensor) -> Tensor:
    """The baseline, in the form of a head."""
    return SHARPNESS * normalize(queries) @ normalize(examples).T


def by_cosine(samples: Tensor, classes: Tensor, queries: Tensor, seed: int) -> Tensor:
    """As `Classifier.predict`, on the samples as they are."""

    def decide(examples: Tensor, classes: Tensor, queries: Tensor) -> Tensor:
        return classify(cosine, samples[examples], classes, queries)

    return calibrated(decide, samples, classes, queries, seed)


@torch.no_grad()
def classify(head: Logits, examples: Tensor, classes: Tensor, queries: Tensor) -> Tensor:
    """Probabilities (queries, classes). Having more examples does not make a class likelier."""
    shares = normalize(one_hot(classes).to(examples.dtype), p=1, dim=0)
    return torch.cat(
        [normalize(head(examples, chunk).softmax(1) @ shares, p=1) for chunk in queries.split(CHUNK)]
    )


@one_thread()
def _fit_head(head: Head, points: Tensor, members: Tensor, steps: int, generator: torch.Generator) -> None:
    def loss() -> Tensor:
        rows = torch.stack([draw(members, WAY, SHOTS, generator)[1] for _ in range(EPISODES)])
        return head.loss(points[rows], generator)

    optimise(head, loss, steps=steps, rate=RATE)
