"""The learners, by the name that the command line and the model file know them by."""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tallyml.base.params import Params
from tallyml.trees.learners import MRID4

if TYPE_CHECKING:
    from tallyml.data.dataset import Dataset
    from tallyml.data.model import Model


@dataclass(frozen=True)
class Learner:
    """Its code is named, and imported on use, so that listing the learners loads no compiler."""

    name: str
    class_name: str
    """What its estimator is called, in every face that has classes."""
    params: type[Params]
    fit_function: str
    model_class: str

    def fit(self, params: Params, data: Dataset) -> Model:
        return resolve_name(self.fit_function)(params, data)  # type: ignore[no-any-return]

    @property
    def model(self) -> type[Model]:
        return resolve_name(self.model_class)  # type: ignore[no-any-return]


TREE_MODEL = "tallyml.trees.model:TreeModel"
LEARNERS = {
    learner.name: learner
    for learner in [
        Learner("mrid4", "MRID4Classifier", MRID4, "tallyml.trees.mrid4:fit", TREE_MODEL),
    ]
}
DEFAULT = "mrid4"


def learner_of(params: Params) -> Learner:
    return next(learner for learner in LEARNERS.values() if learner.params is type(params))
