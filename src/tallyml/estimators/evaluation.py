"""`tallyml.evaluate`: estimators and scikit-learn's arguments, as a request to the job of evaluating."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError, listed
from tallyml.data.frames import MemoryTable, is_sparse
from tallyml.data.table import Table, names_in
from tallyml.data.vocabulary import plain
from tallyml.estimators.base import Classifier
from tallyml.estimators.inputs import labelled
from tallyml.evaluation import job
from tallyml.evaluation.multilabel import SeveralLabels
from tallyml.evaluation.options import DEFAULT_MODELS, DEFAULT_MULTILABEL_MODELS, Candidate, Splitting
from tallyml.evaluation.results import Evaluation
from tallyml.evaluation.tasks import OneClass, Task
from tallyml.models.labels import label_source, names_columns
from tallyml.models.registry import LEARNERS, learner_of
from tallyml.models.sources import as_table
from tallyml.multilabel.options import MultiLabelParams, as_multilabel


def evaluate(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    folds: int | None = None,
    holdout: float | None = None,
    repeats: int = 1,
    test: Any = None,
    split_by: Any = None,
    split_as: str | None = None,
    seed: int = 0,
    positive: Any = None,
    sample_weight: Any = None,
    knn_rows: int | None = None,
    refit: bool = False,
    scores: str | os.PathLike[str] | None = None,
    keep: Sequence[str] = (),
    n_jobs: int | None = None,
    memory_limit: str | int | None = None,
) -> Evaluation:
    """Compare models on rows that they did not learn from, beside the majority class. By default in ten folds.

    Args:
        models: A dict of estimators by name, a list, or one. "c45" and the like stand for an estimator with its
            defaults, and None for the default tree, C4.5, Naive Bayes and kNN. The estimators are left as they are.
        X: The data, as `fit` takes it.
        y: The classes or the labels, or what names their columns.
        folds: Cross-validate in so many folds.
        holdout: Or test on this share of the rows.
        repeats: How often to draw the holdout or the folds anew.
        test: Or test on this data. If `y` holds the classes, a pair `(X, y)`.
        split_by: A column of times or groups, or its values. It is not learned from.
        split_as: "time" or "group". Default: groups for text, codes and ids, and else time.
        seed: Another seed draws other splits.
        positive: The class for AUC, average precision and lift. Default: the rarer of two, or else the mean.
        sample_weight: Row weights or their column, for learning and for the measures.
        knn_rows: About how many test rows kNN scores. Default: all, unless that takes many minutes.
        refit: Whether to fit each model on all rows too, for its `estimator` and for the report.
        scores: A .csv, .parquet or .xlsx file for every tested row's scores.
        keep: Columns of files to copy to it.
        n_jobs: The number of threads. Default: the estimators' own.
        memory_limit: A size such as "1GB". Default: the estimators' own.
    """
    options = Splitting(folds, holdout, repeats, split_as, seed, knn_rows)
    given, table = _by_name(models), as_table(X)
    several = _is_multilabel(table, y) or any(isinstance(_params(own), MultiLabelParams) for own in given.values())
    defaults = () if models is not None else DEFAULT_MULTILABEL_MODELS if several else DEFAULT_MODELS
    candidates = [_candidate(name, own, table, several) for name, own in given.items()]
    candidates += [_candidate(name, name, table, several, optional=True) for name in defaults]
    if several and (sample_weight is not None or any(own.class_weight is not None for own in candidates)):
        raise TallyError("Multi-label data takes no row or class weights. Drop them.")
    tested = None if test is None else _test(test, y, sample_weight, table, several)
    own_names = set(table.names)
    if isinstance(split_by, Integral):
        [split_by] = names_in(table, split_by, "split_by")
    elif split_by is not None and not isinstance(split_by, str):
        table, split_by = _with_column(table, split_by)
    task: Task
    if several:
        task = SeveralLabels(table, label_source(table, y))
    else:
        table, target, weight = labelled(table, y, sample_weight)
        task = OneClass(table, target, weight)
    request = job.Request(
        table=table,
        task=task,
        models=candidates,
        options=options,
        split_by=split_by,
        test=tested,
        positive=plain(positive),
        refit=refit,
        scores=scores,
        keep=[keep] if isinstance(keep, str) else keep,
    )
    estimators = [own for own in given.values() if isinstance(own, Classifier)]
    threads = n_jobs or next((own.n_jobs for own in estimators if own.n_jobs), None)
    memory = memory_limit or next((own.memory_limit for own in estimators if own.memory_limit), None)
    found = job.evaluate(request, threads, memory)
    for schema in (model.fitted.model.schema for model in found if model.fitted):
        # What came apart from X is no column of what these models will predict for.
        if split_by is not None and split_by not in own_names:
            schema.columns = [column for column in schema.columns if column.name != split_by]
        schema.target_position = schema.target_position if schema.target in own_names else None
    return found


def _with_column(table: Table, values: Any) -> tuple[Table, str]:
    if not isinstance(table, MemoryTable) or np.ndim(values) != 1 or len(values) != table.rows:
        raise TallyError("split_by must name a column or, for data in memory, hold one value for each row.")
    return table.with_column("split_by", values)


def _by_name(models: Any) -> dict[str, Any]:
    if models is None or isinstance(models, Mapping):
        return {str(name): own for name, own in (models or {}).items()}
    named, counts = {}, Counter[str]()
    for own in models if isinstance(models, list | tuple) else [models]:
        counts[name := learner_of(_params(own)).name] += 1
        named[name if counts[name] == 1 else f"{name} {counts[name]}"] = own
    return named


def _params(model: Any) -> Any:
    if isinstance(model, Classifier):
        return model._learner_params()
    if not isinstance(model, str) or model not in LEARNERS:
        shown = repr(model) if isinstance(model, str | type) else f"a {type(model).__name__}"
        raise TallyError(
            f"evaluate(models, X, y) takes tallyml's estimators or the names {listed(LEARNERS, 20)}, not {shown}."
        )
    return LEARNERS[model].params()


def _candidate(name: str, model: Any, table: Table, several: bool, optional: bool = False) -> Candidate:
    found = Candidate(name, as_multilabel(_params(model)) if several else _params(model), optional=optional)
    if isinstance(model, Classifier):
        found.columns = None if model.columns is None else names_in(table, model.columns, "columns")
        found.categorical = [] if model.categorical is None else names_in(table, model.categorical, "categorical")
        found.class_weight = model.class_weight
    return found


def _names_answers(table: Table, y: Any) -> bool:
    """Classes may be spelled like columns, but they repeat, and a list of columns does not."""
    repeats = isinstance(y, list | tuple) and names_columns(table, y) and len(set(y)) < len(y)
    return names_columns(table, y) and not repeats


def _is_multilabel(table: Table, y: Any) -> bool:
    if y is None or isinstance(y, str | os.PathLike):
        return bool(table.labels) if y is None else str(y).lower().endswith(".xml")
    if is_sparse(y) or isinstance(y, Mapping):
        return True
    if len(getattr(y, "shape", ())) > 1:
        return bool(y.shape[1] > 1)
    first: Any = next(iter(y), None) if np.iterable(y) else None
    return _names_answers(table, y) or isinstance(first, list | tuple | set | frozenset) or np.ndim(first) == 1


def _test(test: Any, y: Any, sample_weight: Any, trained: Table, several: bool) -> tuple[Table, Any]:
    if isinstance(test, tuple) and len(test) == 2 and not isinstance(test[0], str | os.PathLike):
        if several and getattr(y, "ndim", 0) == getattr(test[1], "ndim", 0) == 2 and y.shape[1] != test[1].shape[1]:
            raise TallyError(f"y has {y.shape[1]} labels and the test data {test[1].shape[1]}. Give the same ones.")
        test, y = test
    elif not (isinstance(y, Integral) or _names_answers(trained, y)):
        raise TallyError("y holds the classes, so test must be a tuple: the test rows, and their classes.")
    table = as_table(test)
    if several:
        return table, label_source(table, (trained.labels or None) if y is None else y)
    weight = sample_weight if isinstance(sample_weight, str) else None
    table, target, weight = labelled(table, trained.target if y is None else y, weight)
    return table, (target, weight)
