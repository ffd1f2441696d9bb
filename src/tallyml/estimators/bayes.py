"""What the Naive Bayes estimator offers beyond the others."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.bayes.merging import distributions_of, merged
from tallyml.bayes.model import BayesModel
from tallyml.data.vocabulary import plain
from tallyml.estimators.base import Classifier
from tallyml.estimators.inputs import labelled
from tallyml.models.sources import as_table


class BayesMethods(Classifier):
    @property
    def _bayes(self) -> BayesModel:
        model = self._checked.model
        assert isinstance(model, BayesModel)
        return model

    @property
    def distributions_(self) -> dict[str, str]:
        """The distribution of each column that was learned from."""
        return distributions_of(self._bayes)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the model. They may bring new classes and categories, so `classes` is optional."""
        if self.class_weight == "balanced":
            raise TallyError("class_weight='balanced' needs all the rows at once. Give a weight for each class.")
        params, table = self._learner_params(), as_table(X)
        batch, earlier, rows = type(self)(**self.get_params()), [], 0
        if "_fitted" in self.__dict__:
            earlier, rows = [self._bayes], self._fitted.rows
            whole, target, _ = labelled(table, y, None)
            names, expected = set(whole.names) - {target}, [column.name for column in self._bayes.schema.columns]
            if not whole.named and len(names) != len(expected):
                raise TallyError(
                    f"X has {len(names)} features, but tallyml is expecting {len(expected)} features as input."
                )
            if lacking := [name for name in expected if name not in names]:
                raise TallyError(f"The data has no column {lacking[0]!r}. Give every batch the same columns.")
            table = replace(table, ignored=[*table.ignored, *names.difference(expected)])
            own = getattr(params, "distributions", None)
            default = {} if own is None else own if isinstance(own, dict) else dict.fromkeys(self.ignored_columns_, own)
            batch.distributions = default | self.distributions_
        fitted = batch.fit(table, y, sample_weight)._fitted
        known = [] if classes is None else [plain(label) for label in np.asarray(classes, object)]
        model = merged([*earlier, batch._bayes], known)
        self._adopt(replace(fitted, params=params, model=model, rows=rows + fitted.rows))
        return self
