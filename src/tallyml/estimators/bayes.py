"""What the Naive Bayes estimator offers beyond the others."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError, notify
from tallyml.bayes.merging import distributions_of, merged, renamed, reweighted
from tallyml.bayes.model import BayesModel
from tallyml.data.batch import Kind
from tallyml.data.dataset import NoRows
from tallyml.data.schema import Schema
from tallyml.data.table import Table
from tallyml.data.vocabulary import Vocabulary, plain
from tallyml.data.weights import check_class_weight
from tallyml.estimators.base import Classifier
from tallyml.estimators.inputs import labelled
from tallyml.models.fitted import Fitted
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
        try:
            fitted = self._of_batch(X, y, sample_weight)
        except NoRows:
            notify("No row of this batch has a class and a weight above zero, so the model is as it was.")
            return self
        params = self._learner_params()
        earlier = [(self._fitted, 1 / self._factors(self._bayes))] if "_fitted" in self.__dict__ else []
        known = [] if classes is None else [plain(label) for label in np.asarray(classes, object)]
        # Models are added up as their rows were given, and weights are scaled for all of them together.
        parts = [*earlier, (fitted, np.ones(len(fitted.model.schema.classes)))]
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

    def _of_batch(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        """The model of these rows alone, with no class weighed, and with the columns of the earlier rows."""
        table = replace(as_table(X), inferred=False)  # One batch is too few rows to tell an identifier by.
        absent = {label: 0 for label, weight in (self.class_weight or {}).items() if not weight}
        batch = type(self)(**self.get_params() | {"class_weight": absent or None})
        if "_fitted" not in self.__dict__:
            return batch._fit(table, y, sample_weight, False)._fitted
        schema, (whole, target, weight) = self._bayes.schema, labelled(table, y, sample_weight)
        others = whole.find([target, *([weight] if weight and weight not in schema.names else [])])
        names = [name for name in whole.names if name not in others]
        theirs = _matched(schema, whole, names)
        left_out = [theirs[c.name] for c in schema.columns if c.kind == Kind.IGNORED and not c.empty]
        table = replace(table, ignored=[*table.ignored, *left_out, *set(names).difference(theirs.values())])
        own = getattr(self._learner_params(), "distributions", None)
        default = {} if own is None else own if isinstance(own, dict) else dict.fromkeys(self.ignored_columns_, own)
        batch.distributions = {theirs.get(name, name): kind for name, kind in (default | self.distributions_).items()}
        options = {name: self._fitted.options.get(name) for name in ("columns", "categorical")}
        named = theirs | {schema.target: others[0]}
        batch.set_params(**{key: own and [named.get(name, name) for name in own] for key, own in options.items()})
        fitted = batch._fit(table, y, sample_weight, False)._fitted
        model = renamed(cast(BayesModel, fitted.model), {name: own for own, name in theirs.items()})
        return replace(fitted, model=model, options=fitted.options | options)

    def _factors(self, model: BayesModel) -> NDArray[np.float64]:
        """The class weights. A class of weight 0 has no rows, so any factor serves for it."""
        given = self.class_weight or {}
        named, weights = Vocabulary([plain(label) for label in given]), [*given.values()]
        codes = map(named.code, model.schema.classes)
        return np.array([1 if code < 0 else weights[code] or 1 for code in codes], np.float64)


def _matched(schema: Schema, table: Table, names: list[str]) -> dict[str, str]:
    """The table's name for each of the schema's columns: by name where both sides have names, else by position."""
    if schema.named and table.named:
        return dict(zip(schema.names, table.find(schema.names), strict=True))
    if len(names) != len(schema.names):
        raise TallyError(
            f"X has {len(names)} features, but tallyml is expecting {len(schema.names)} features as input."
        )
    return dict(zip(schema.names, names, strict=True))
