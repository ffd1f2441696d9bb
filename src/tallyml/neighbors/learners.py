"""The parameters of kNN. Importing them compiles nothing, and loads no library."""

from dataclasses import dataclass

from tallyml.base.params import Params, param

METRICS = ("euclidean", "manhattan", "cosine")
EUCLIDEAN, MANHATTAN, COSINE = range(3)


@dataclass(frozen=True)
class KNN(Params):
    """Exact k nearest neighbours over numbers, categories and gaps."""

    n_neighbors: int = param(5, int, "How many rows vote.", low=1)
    weights: str = param("uniform", str, "Equal votes, or 1 / distance.", choices=("uniform", "distance"))
    metric: str = param("euclidean", str, "How distance is measured.", choices=METRICS)
    scale: str | None = param("range", str, "What each column is divided by.", choices=("range", "standard", None))
