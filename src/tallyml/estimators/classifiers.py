"""The estimators. Each takes its learner's parameters, and the ones that all share."""

import os
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.params import Params
from tallyml.bayes.learners import NaiveBayes
from tallyml.ensembles.learners import Bagging
from tallyml.ensembles.model import BaggedModel
from tallyml.estimators.base import Classifier
from tallyml.estimators.bayes import BayesMethods
from tallyml.estimators.multilabel import MultiLabelMethods
from tallyml.estimators.neighbors import NeighborMethods
from tallyml.estimators.trees import TreeMethods
from tallyml.models import file
from tallyml.models.fitted import Fitted
from tallyml.multilabel.options import BinaryRelevance, MLkNN
from tallyml.neighbors.learners import KNN
from tallyml.trees.learners import C45, MRID4, DefaultTree
from tallyml.trees.model import TreeModel

SHARED = {
    "class_weight": "'balanced', or a weight for each class.",
    "columns": "The columns to learn from, by name or position. Default: all.",
    "categorical": "Columns of numbers that are codes, by name or position.",
    "n_jobs": "The number of threads. Default: all cores.",
    "memory_limit": "A size such as '1GB'. Default: most of the free memory.",
}
ESTIMATORS: dict[type, type[Classifier]] = {}
MULTILABEL_ESTIMATORS: dict[type, type[Classifier]] = {}


def estimator[C: type[Classifier]](cls: C) -> C:
    """Give a class its constructor and its docstring's list of parameters, from its learner's dataclass."""
    own, multilabel = fields(cls._params), issubclass(cls, MultiLabelMethods)
    shared = {name: text for name, text in SHARED.items() if not (multilabel and name == "class_weight")}
    defaults = {parameter.name: parameter.default for parameter in own} | dict.fromkeys(shared)
    helps = {parameter.name: parameter.metadata["help"] for parameter in own} | shared
    cls.__annotations__ = dict.fromkeys(defaults, Any)
    for name, default in defaults.items():
        setattr(cls, name, default)
    lines = "".join(f"\n{name} : default={defaults[name]!r}\n    {text}" for name, text in helps.items())
    cls.__doc__ = f"{cls._params.__doc__}\n\nParameters\n----------{lines}"
    (MULTILABEL_ESTIMATORS if multilabel else ESTIMATORS)[cls._params] = cls
    dataclass(cls, kw_only=True, repr=False, eq=False)
    return cls


class _Trees(TreeMethods):
    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each input column's share of the entropy that the splits remove."""
        model = self._checked.model
        assert isinstance(model, TreeModel | BaggedModel)
        by_column = np.zeros(self.n_features_in_)
        by_column[model.schema.feature_positions] = model.importances()
        return by_column


class _Tree(_Trees):
    def get_n_leaves(self) -> int:
        return self._checked.model.sizes()["leaves"]

    def get_depth(self) -> int:
        return self._checked.model.sizes()["depth"]


@estimator
class TreeClassifier(_Tree):
    _params = DefaultTree


@estimator
class MRID4Classifier(_Tree):
    _params = MRID4


@estimator
class C45Classifier(_Tree):
    _params = C45


@estimator
class BaggedTreesClassifier(_Trees):
    _params = Bagging

    @property
    def oob_score_(self) -> float | None:
        """The accuracy on training rows, each by the trees whose sample left it out. None for partition sampling."""
        model = self._checked.model
        assert isinstance(model, BaggedModel)
        return model.oob_score


@estimator
class NaiveBayesClassifier(BayesMethods):
    _params = NaiveBayes


@estimator
class KNNClassifier(NeighborMethods):
    _params = KNN


@estimator
class MLkNNClassifier(MultiLabelMethods):
    _params = MLkNN


@estimator
class BinaryRelevanceClassifier(MultiLabelMethods):
    _params = BinaryRelevance


def load(path: str | os.PathLike[str]) -> Classifier:
    """The fitted estimator that a model file holds."""
    return estimator_of(file.load(path))


def estimator_of(fitted: Fitted) -> Classifier:
    options = {name: fitted.options.get(name) for name in ("columns", "categorical", "class_weight")}
    if isinstance(options["class_weight"], list):
        options["class_weight"] = dict(options["class_weight"])
    restored = _unfitted(fitted.params).set_params(**{name: own for name, own in options.items() if own is not None})
    restored._adopt(fitted)
    return restored  # type: ignore[no-any-return]


def _unfitted(params: Params) -> Classifier:
    values = {name: _unfitted(value) if isinstance(value, Params) else value for name, value in vars(params).items()}
    return (ESTIMATORS | MULTILABEL_ESTIMATORS)[type(params)](**values)
