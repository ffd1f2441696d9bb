"""What the kNN estimator offers beyond the others."""

from typing import Any, Self

from tallyml.estimators.base import Classifier
from tallyml.models.joins import nearest
from tallyml.models.sources import as_table
from tallyml.neighbors.model import KNNModel


class NeighborMethods(Classifier):
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Learn from a frame, an array, a sparse matrix, files or a table. `y` holds the classes, or names them."""
        return super().fit(X, y)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to each row's nearest training rows, and their positions among those that were learned from.

        Of rows at one distance, the earlier come first. With no `X`, each training row's nearest other rows.
        """
        model = self._checked.model
        assert isinstance(model, KNNModel)
        k = model.learner.n_neighbors if n_neighbors is None else n_neighbors
        found = nearest(model, None if X is None else as_table(X), k, self.n_jobs, self.memory_limit)
        return found if return_distance else found[1]
