"""What all the estimators share: scikit-learn's protocol over the jobs of `tallyml.models`."""

import os
from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from tallyml.base.errors import TallyError
from tallyml.base.params import Params
from tallyml.data.batch import Kind
from tallyml.data.dataset import Roles
from tallyml.data.few_rows import as_matrix
from tallyml.data.frames import is_spark_frame
from tallyml.data.model import Scores
from tallyml.data.table import names_in
from tallyml.estimators.inputs import labelled
from tallyml.export import export
from tallyml.models import file
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.models.prediction import PLAIN, Request, Scored, Scorer, accuracy, predict, predict_spark
from tallyml.models.sources import as_table
from tallyml.models.training import train


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass names its learner's parameters as `_params`, and gets them as arguments from `estimator`."""

    _params: ClassVar[type[Params]]
    n_jobs: int | None
    memory_limit: str | int | None
    columns: Any
    categorical: Any
    class_weight: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a frame, an array, a sparse matrix, files or a table from `read_table`.

        `y` holds the classes, or names their column. So does `sample_weight` for the rows' weights.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, needs_features: bool = True) -> Self:
        params = self._learner_params()
        table, target, weight = labelled(as_table(X), y, sample_weight)
        columns = None if self.columns is None else names_in(table, self.columns, "columns")
        categorical = [] if self.categorical is None else names_in(table, self.categorical, "categorical")
        fitted = train(
            params,
            table,
            Roles(target, columns, categorical, weight, self.class_weight, needs_features=needs_features),
            self.n_jobs,
            self.memory_limit,
        )
        if target_was_apart := not (y is None or isinstance(y, str | Integral)):
            fitted.model.schema.target_position = None
        self._adopt(fitted, getattr(y, "dtype", None) if target_was_apart else None)
        return self

    def _learner_params(self) -> Params:
        values = {parameter.name: getattr(self, parameter.name) for parameter in fields(self._params)}
        if isinstance(inner := values.get("estimator"), Classifier):
            if given := [
                name for name in ("columns", "categorical", "class_weight") if getattr(inner, name) is not None
            ]:
                if given[0] not in self.get_params():
                    raise TallyError(f"{type(self).__name__} takes no {given[0]}. Drop it from its estimator.")
                raise TallyError(f"Set {given[0]} on the {type(self).__name__}, and not on its estimator.")
            values["estimator"] = inner._learner_params()
        return self._params(**values)

    def _adopt(self, fitted: Fitted, label_type: Any = None) -> None:
        schema = fitted.model.schema
        self._fitted = fitted
        self._labels = np.array(schema.classes, object if isinstance(schema.classes[0], str) else None)
        if isinstance(label_type, np.dtype) and label_type.kind in "iufU":
            self._labels = self._labels.astype(label_type)
        order = np.argsort(self._labels, kind="stable")
        self.classes_, self._class_order = self._labels[order], None if (np.diff(order) > 0).all() else order
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(list(schema.names), object)

    @property
    def _checked(self) -> Fitted:
        if "_fitted" not in self.__dict__:
            check_is_fitted(self)
        return self._fitted

    @property
    def fingerprint_(self) -> str:
        """A hash of what was learned, and not of how it ran."""
        return self._checked.fingerprint

    @property
    def ignored_columns_(self) -> list[str]:
        """The columns of the input that were not learned from."""
        return [column.name for column in self._checked.model.schema.columns if column.kind == Kind.IGNORED]

    def _scored(self, X: Any, probabilities: bool, request: Request = PLAIN) -> list[Scored]:
        model = self._checked.model
        # Explanations and gap markers depend on a value's type, which a matrix may widen.
        table = (request is PLAIN and not model.schema.conventions.missing and as_matrix(X)) or as_table(X)
        return list(predict(model, table, probabilities, (), self.n_jobs, self.memory_limit, request))

    def _scores(self, X: Any, probabilities: bool) -> list[Scores]:
        return [scored.scores for scored in self._scored(X, probabilities)]

    def predict(self, X: Any) -> Any:
        """Each row's class, in the type that it had in training.

        A Spark frame gives a lazy Spark frame, with the further column `prediction`.
        """
        if is_spark_frame(X):
            return predict_spark(self._checked.model, X, False)
        batches = [scores.classes for scores in self._scores(X, False)]
        if len(batches) == 1:
            return self._labels.take(batches[0])
        labels = np.empty(sum(map(len, batches)), self._labels.dtype)
        for classes, stop in zip(batches, np.cumsum(list(map(len, batches))), strict=True):
            self._labels.take(classes, out=labels[stop - len(classes) : stop], mode="clip")
        return labels

    def predict_proba(self, X: Any) -> Any:
        """Each row's probabilities, in the order of `classes_`.

        A Spark frame gives a lazy Spark frame, with the further columns `prediction` and `p_CLASS`.
        """
        if is_spark_frame(X):
            return predict_spark(self._checked.model, X, True)
        table: NDArray[Any] = np.concatenate([scores.probabilities for scores in self._scores(X, True)])
        return table if self._class_order is None else table[:, self._class_order]

    def explain(
        self,
        X: Any,
        *,
        positive: Any = None,
        threshold: float | None = None,
        top: int | None = None,
        reasons: int | None = None,
        keep: Sequence[str] = (),
    ) -> Any:
        """Each row's prediction, with the rule that fired, the columns that weighed most or the neighbours.

        `reasons` is the most columns, shared rules or neighbours to list. The rest is as in `call_list`.
        """
        from tallyml.export.reasons import explainer_for

        model = self._checked.model
        call = Call.of(model.schema, positive, threshold)
        explainer = explainer_for(model, call.positive, reasons, 0, self.n_jobs, self.memory_limit)
        return self._results(X, Request(call, explainer), top, keep)

    def call_list(
        self, X: Any, positive: Any, *, threshold: float | None = None, top: int | None = None, keep: Sequence[str] = ()
    ) -> Any:
        """Each row's prediction and its probability of the class `positive`, which is predicted from `threshold` on.

        With `top`, only so many of the likeliest rows, best first, each with its position in the input as `row`.
        A pandas, Polars, Arrow or Spark frame gives one of its kind, and other data in memory a structured array.
        Files give a Polars frame, which starts with their columns that `keep` names.
        """
        return self._results(X, Request(Call.of(self._checked.model.schema, positive, threshold)), top, keep)

    def _results(self, X: Any, request: Request, top: int | None, keep: Sequence[str]) -> Any:
        from tallyml.estimators.results import results

        kept = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        return results(self._checked.model, X, request, top, kept, self.n_jobs, self.memory_limit)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As in `fit`, `y` may name a column, and rows without a class do not count."""
        features = as_table(X)
        table, target, weight = labelled(features, y, sample_weight)
        scorer = Scorer(self._checked.model, features, False)
        return accuracy(scorer, table, target, weight, self.n_jobs, self.memory_limit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `tallyml.load` and the command line read."""
        file.save(self._checked, path)

    def export(self, format: str = "text", **options: Any) -> Any:
        """The model as text, rules, json, dot, svg, html, sql or onnx. The last is bytes, and the others a string.

        Every model has text, json and html. Formats that predict take `positive` and `threshold`.
        """
        return export(self._checked, format, **options)

    def _html_repr(self) -> str:
        """scikit-learn's `_repr_html_` and `_repr_mimebundle_` both show this."""
        draw = resolve_name("tallyml.pages.model:for_notebook") if "_fitted" in self.__dict__ else None
        return draw(self._fitted) if draw else estimator_html_repr(self)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
