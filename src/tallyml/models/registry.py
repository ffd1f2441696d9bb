"""The learners, by the name that the command line and the model file know them by."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tallyml.base.params import Params
from tallyml.bayes.learners import NaiveBayes
from tallyml.ensembles.learners import Bagging
from tallyml.multilabel.options import BinaryRelevance, MLkNN, MultiLabelParams
from tallyml.neighbors.learners import KNN
from tallyml.trees.learners import C45, MRID4, DefaultTree

if TYPE_CHECKING:
    from tallyml.data.dataset import Dataset
    from tallyml.data.model import Model
    from tallyml.multilabel.labelled import Labelled


@dataclass(frozen=True)
class Learner:
    """Its code is named, and imported on use, so that listing the learners loads no compiler."""

    name: str
    class_name: str
    """What its estimator is called, in every face that has classes."""
    params: type[Params]
    fit_function: str
    model_class: str

    def fit(self, params: Params, data: Dataset | Labelled) -> Model:
        return resolve_name(self.fit_function)(params, data)  # type: ignore[no-any-return]

    @property
    def multilabel(self) -> bool:
        return issubclass(self.params, MultiLabelParams)

    @property
    def model(self) -> type[Model]:
        return resolve_name(self.model_class)  # type: ignore[no-any-return]


TREE = ("tallyml.trees.plan:fit", "tallyml.trees.model:TreeModel")
LEARNERS = {
    learner.name: learner
    for learner in [
        Learner("tree", "TreeClassifier", DefaultTree, *TREE),
        Learner("mrid4", "MRID4Classifier", MRID4, *TREE),
        Learner("c45", "C45Classifier", C45, *TREE),
        Learner(
            "bagging",
            "BaggedTreesClassifier",
            Bagging,
            "tallyml.ensembles.bagging:fit",
            "tallyml.ensembles.model:BaggedModel",
        ),
        Learner(
            "bayes", "NaiveBayesClassifier", NaiveBayes, "tallyml.bayes.counting:fit", "tallyml.bayes.model:BayesModel"
        ),
        Learner("knn", "KNNClassifier", KNN, "tallyml.neighbors.model:fit", "tallyml.neighbors.model:KNNModel"),
        Learner(
            "mlknn",
            "MLkNNClassifier",
            MLkNN,
            "tallyml.models.multilabel:fit_mlknn",
            "tallyml.multilabel.search:LabelSearch",
        ),
        Learner(
            "relevance",
            "BinaryRelevanceClassifier",
            BinaryRelevance,
            "tallyml.models.multilabel:fit_relevance",
            "tallyml.models.multilabel:RelevanceModel",
        ),
    ]
}
SINGLE_LABEL = [name for name, learner in LEARNERS.items() if not learner.multilabel]
DEFAULT = "tree"


def learner_of(params: Params) -> Learner:
    return next(learner for learner in LEARNERS.values() if learner.params is type(params))


def params_to_json(params: Params) -> dict[str, Any]:
    """A parameter that is itself a learner's parameters is saved with that learner's name."""
    return {
        name: {"learner": learner_of(value).name, "params": params_to_json(value)}
        if isinstance(value, Params)
        else value
        for name, value in vars(params).items()
    }


def params_from_json(learner: str, saved: dict[str, Any]) -> Params:
    values = {
        name: params_from_json(value["learner"], value["params"]) if name == "estimator" and value else value
        for name, value in saved.items()
    }
    return LEARNERS[learner].params(**values)
