"""What the multi-label estimators do differently."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from tallyml.base.errors import TallyError
from tallyml.data.arrays import as_array
from tallyml.data.frames import is_spark_frame, is_sparse
from tallyml.data.table import Table, names_in
from tallyml.estimators.base import Classifier
from tallyml.estimators.inputs import require_features
from tallyml.models.fitted import Fitted
from tallyml.models.labels import label_source, names_columns
from tallyml.models.multilabel import subset_accuracy, train
from tallyml.models.sources import as_table
from tallyml.multilabel.markers import TAG_SEPARATOR
from tallyml.multilabel.options import MultiLabelParams


class MultiLabelMethods(Classifier):
    class_weight = None

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Learn from a frame, an array, a sparse matrix, files, a table from `read_table`, or a Spark frame.

        `y` holds the labels, as a 0/1 matrix or as each row's tags. Or it names their columns, one column of tags,
        or a MULAN XML file. If it holds one plain class a row, each class is a label and `predict` gives the likeliest.
        """
        params, table = self._learner_params(), as_table(X)
        assert isinstance(params, MultiLabelParams)
        require_features(table)
        if (classes := _one_class_a_row(table, y)) is None:
            source = label_source(table, y)
        else:
            distinct, codes = np.unique(classes, return_inverse=True)
            source = label_source(table, eye_array(len(distinct), format="csr")[codes])
            source.names = distinct.tolist()  # type: ignore[union-attr]
        columns = None if self.columns is None else names_in(table, self.columns, "columns")
        categorical = [] if self.categorical is None else names_in(table, self.categorical, "categorical")
        fitted = train(params, table, source, columns, categorical, self.n_jobs, self.memory_limit)
        fitted.options["exclusive"] = classes is not None
        self._adopt(fitted, None if classes is None else classes.dtype)
        return self

    def _adopt(self, fitted: Fitted, label_type: Any = None) -> None:
        self._exclusive = bool(fitted.options.get("exclusive"))
        super()._adopt(fitted, label_type)
        # Labels keep the order of the columns that they came in.
        self.classes_, self._class_order = self._labels, None

    def predict(self, X: Any) -> Any:
        """A 0/1 matrix with a column for each of `classes_`.

        A Spark frame gives a lazy Spark frame, with the further columns `prediction` and `is_LABEL`.
        """
        if is_spark_frame(X):
            return super().predict(X)
        if self._checked.options.get("exclusive"):
            return self._labels.take(self.predict_proba(X).argmax(axis=1))
        return np.concatenate([scores.classes for scores in self._scores(X, False)], dtype=np.int64)

    def predict_proba(self, X: Any) -> Any:
        """Each label's probability, in the order of `classes_`. For a Spark frame, the columns `p_LABEL`."""
        shares = super().predict_proba(X)
        if is_spark_frame(X) or not self._exclusive:
            return shares
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all right. `y` is as in `fit`."""
        model, table = self._checked.model, as_table(X)
        if self._exclusive:
            return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
        if sample_weight is not None:
            raise TallyError("Multi-label data takes no row weights. Drop sample_weight.")
        source = label_source(table, y, [str(label) for label in model.schema.classes])
        return subset_accuracy(model, table, source, self.n_jobs, self.memory_limit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


def _one_class_a_row(table: Table, y: Any) -> NDArray[Any] | None:
    if names_columns(table, y) or is_sparse(y) or isinstance(y, dict) or getattr(y, "shape", (0, 1))[1:] > (1,):
        return None
    if isinstance(y, list | tuple) and any(
        isinstance(row, set | frozenset) or np.shape(row) not in ((), (1,)) for row in y
    ):
        return None
    classes = as_array(y)
    if classes.ndim == 2 and (classes.shape[1] > 1 or np.isin(classes, (0, 1)).all()):
        return None
    classes = classes.ravel()
    if classes.dtype.kind in "OUT" and not all(isinstance(own, str | int) for own in classes.tolist()):
        return None
    if classes.dtype.kind in "OUT" and any(TAG_SEPARATOR.search(str(own)) or own == "" for own in classes.tolist()):
        return None
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise TallyError("y holds NaN or infinity. Drop those rows.")
    check_classification_targets(classes)
    return classes
