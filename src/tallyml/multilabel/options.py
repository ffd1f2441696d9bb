"""The parameters of the multi-label learners and of MLdQM. Importing them compiles nothing, and loads no library."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tallyml.base.errors import TallyError
from tallyml.base.params import Params, param
from tallyml.neighbors.learners import METRICS

SIMILARITIES = ("cosine", "jaccard", "hamming", "gower")


@dataclass(frozen=True)
class MultiLabelParams(Params):
    pass


@dataclass(frozen=True)
class MLkNN(MultiLabelParams):
    """Each label's probability, given how many of the nearest rows have it (Zhang and Zhou, 2007)."""

    n_neighbors: int = param(10, int, "How many rows vote.", low=1)
    smoothing: float = param(1.0, float, "Added to each count, for the probabilities.", low=0)
    metric: str = param("euclidean", str, "How distance is measured.", choices=METRICS)
    scale: str | None = param("range", str, "What each column is divided by.", choices=("range", "standard", None))


@dataclass(frozen=True)
class BinaryRelevance(MultiLabelParams):
    """A classifier for each label, all from one encoding of the data."""

    estimator: Params | None = field(default=None, metadata={"help": "The learner. Default: the default tree."})

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, Params | None) or isinstance(self.estimator, MultiLabelParams):
            raise TallyError(f"estimator must be one of tallyml's single-label classifiers, not {self.estimator!r}.")

    def categorical(self, names: Sequence[str]) -> list[str]:
        return self.estimator.categorical(names) if self.estimator else []


def as_multilabel(params: Params) -> MultiLabelParams:
    return params if isinstance(params, MultiLabelParams) else BinaryRelevance(params)


@dataclass(frozen=True)
class Measuring(Params):
    method: str = param(
        "auto",
        str,
        "How MLdQM is computed. auto is exact where that is quick, and sampled beyond.",
        choices=("auto", "exact", "sampled", "dimsum"),
    )
    feature_similarity: str = param("cosine", str, "How two rows' features are compared.", choices=SIMILARITIES)
    label_similarity: str = param("cosine", str, "How two rows' labels are compared.", choices=SIMILARITIES)
    scale: str | None = param(None, str, "range maps each number onto 0 to 1 first.", choices=("range", None))
    precision: float = param(0.001, float, "For sampled: half the interval's width.", low=1e-5, high=1)
    confidence: float = param(0.95, float, "For sampled: how often the interval holds the value.", low=0.5, high=0.9999)
    threshold: float = param(
        0.1, float, "For dimsum: higher values keep fewer entries, and 0 keeps all.", low=0, high=1
    )
    random_state: int = param(0, int, "The seed of the samples.", low=0, high=2**60)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "dimsum" and {self.feature_similarity, self.label_similarity} != {"cosine"}:
            raise TallyError(
                "DIMSUM estimates cosines only. Choose the method exact or sampled for other similarities."
            )
