"""What the Naive Bayes estimator offers beyond the others."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.bayes.merging import distributions_of, merged, reweighted
from tallyml.bayes.model import BayesModel
from tallyml.data.batch import Kind
from tallyml.data.vocabulary import Vocabulary, plain
from tallyml.data.weights import check_class_weight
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
        check_class_weight(self.class_weight)
        # One batch is too few rows to tell an identifier by.
        params, table = self._learner_params(), replace(as_table(X), inferred=False)
        absent = {label: 0 for label, weight in (self.class_weight or {}).items() if not weight}
        batch, earlier = type(self)(**self.get_params() | {"class_weight": absent or None}), []
        if "_fitted" in self.__dict__:
            earlier = [(self._fitted, 1 / self._factors(self._bayes))]
            whole, target, _ = labelled(table, y, None)
            names, expected = set(whole.names) - {target}, [column.name for column in self._bayes.schema.columns]
            if not whole.named and len(names) != len(expected):
                raise TallyError(
                    f"X has {len(names)} features, but tallyml is expecting {len(expected)} features as input."
                )
            if lacking := [name for name in expected if name not in names]:
                raise TallyError(f"The data has no column {lacking[0]!r}. Give every batch the same columns.")
            left_out = [c.name for c in self._bayes.schema.columns if c.kind == Kind.IGNORED and not c.empty]
            table = replace(table, ignored=[*table.ignored, *left_out, *names.difference(expected)])
            own = getattr(params, "distributions", None)
            default = {} if own is None else own if isinstance(own, dict) else dict.fromkeys(self.ignored_columns_, own)
            batch.distributions = default | self.distributions_
        fitted = batch.fit(table, y, sample_weight)._fitted
        known = [] if classes is None else [plain(label) for label in np.asarray(classes, object)]
        # Models are added up as their rows were given, and weights are scaled for all of them together.
        parts = [*earlier, (fitted, np.ones(len(batch.classes_)))]
        models = [cast(BayesModel, part.model) for part, _ in parts]
        given = [
            reweighted(own, undo, part.options.get("mean_weight", 1))
            for own, (part, undo) in zip(models, parts, strict=True)
        ]
        model = merged(given, known)
        mean = float(model.class_weights.sum() / sum(own.class_weights.sum() for own in models))
        model = reweighted(model, self._factors(model), 1 / mean)
        weights = self.class_weight and [[plain(label), float(weight)] for label, weight in self.class_weight.items()]
        options = fitted.options | {"class_weight": weights, "mean_weight": mean}
        self._adopt(
            replace(fitted, params=params, model=model, rows=sum(part.rows for part, _ in parts), options=options)
        )
        return self

    def _factors(self, model: BayesModel) -> NDArray[np.float64]:
        """The class weights. A class of weight 0 has no rows, so any factor serves for it."""
        given = self.class_weight or {}
        named, weights = Vocabulary([plain(label) for label in given]), [*given.values()]
        codes = map(named.code, model.schema.classes)
        return np.array([1 if code < 0 else weights[code] or 1 for code in codes], np.float64)
