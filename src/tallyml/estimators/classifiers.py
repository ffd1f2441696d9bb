"""The estimators. Each takes its learner's parameters, and the ones that all share."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallyml.data.batch import Kind
from tallyml.estimators.base import Classifier
from tallyml.models import file
from tallyml.models.fitted import Fitted
from tallyml.trees.learners import MRID4
from tallyml.trees.model import TreeModel

C = TypeVar("C", bound=type[Classifier])

SHARED = {
    "class_weight": "'balanced', or a weight for each class.",
    "columns": "The columns to learn from, by name or position. Default: all.",
    "categorical": "Columns of numbers that are codes, by name or position.",
    "n_jobs": "The number of threads. Default: all cores.",
    "memory_limit": "A size such as '1GB'. Default: most of the free memory.",
}
ESTIMATORS: dict[type, type[Classifier]] = {}


def estimator(cls: C) -> C:
    """Give a class its constructor and its docstring's list of parameters, from its learner's dataclass."""
    own = fields(cls._params)
    defaults = {parameter.name: parameter.default for parameter in own} | dict.fromkeys(SHARED)
    helps = {parameter.name: parameter.metadata["help"] for parameter in own} | SHARED
    cls.__annotations__ = dict.fromkeys(defaults, Any)
    for name, default in defaults.items():
        setattr(cls, name, default)
    lines = "".join(f"\n{name} : default={defaults[name]!r}\n    {text}" for name, text in helps.items())
    cls.__doc__ = f"{cls._params.__doc__}\n\nParameters\n----------{lines}"
    ESTIMATORS[cls._params] = cls
    dataclass(cls, kw_only=True, repr=False, eq=False)
    return cls


class _Tree(Classifier):
    @property
    def _tree(self) -> TreeModel:
        model = self._checked.model
        assert isinstance(model, TreeModel)
        return model

    def get_n_leaves(self) -> int:
        return self._tree.sizes()["leaves"]

    def get_depth(self) -> int:
        return self._tree.sizes()["depth"]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each input column's share of the entropy that the splits remove."""
        shares = self._tree.importances()
        by_column = np.zeros(self.n_features_in_)
        by_column[[column.kind != Kind.IGNORED for column in self._tree.schema.columns]] = shares
        return by_column


@estimator
class MRID4Classifier(_Tree):
    _params = MRID4


def load(path: str | os.PathLike[str]) -> Classifier:
    """The fitted estimator that a model file holds."""
    return estimator_of(file.load(path))


def estimator_of(fitted: Fitted) -> Classifier:
    options = {name: fitted.options.get(name) for name in ("columns", "categorical", "class_weight")}
    if isinstance(options["class_weight"], list):
        options["class_weight"] = dict(options["class_weight"])
    restored = ESTIMATORS[type(fitted.params)](**asdict(fitted.params), **options)
    restored._adopt(fitted)
    return restored
