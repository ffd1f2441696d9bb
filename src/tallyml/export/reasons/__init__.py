"""Why a model gave a row its prediction, as further columns of the output."""

from numbers import Integral

from tallyml.base.errors import TallyError
from tallyml.bayes.model import BayesModel
from tallyml.data.model import Model
from tallyml.ensembles.model import BaggedModel
from tallyml.export.reasons.columns import BaggedReasons, BayesReasons
from tallyml.export.reasons.labels import LabelReasons
from tallyml.export.reasons.neighbors import NeighborReasons
from tallyml.export.reasons.rules import RuleReasons
from tallyml.models.joins import numbering_of
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.prediction import Explainer
from tallyml.neighbors.model import KNNModel
from tallyml.trees.model import TreeModel

COLUMNS, RULES = 3, 5


def explainer_for(
    model: Model,
    positive: int | None,
    most: int | None,
    first_row: int = 0,
    threads: int | None = None,
    memory: str | int | None = None,
) -> Explainer:
    """It lists at `most` so many columns, shared rules or neighbours. Training rows count from `first_row`."""
    if most is not None and not (isinstance(most, Integral) and most > 0):
        raise TallyError(f"The number of reasons must be a whole number above 0, not {most!r}.")
    if isinstance(model, TreeModel):
        return RuleReasons(model, min(most or RULES, len(model.tree)))
    if isinstance(model, BaggedModel):
        return BaggedReasons(model, positive, min(most or COLUMNS, len(model.schema.features)))
    if isinstance(model, BayesModel):
        return BayesReasons(model, positive, min(most or COLUMNS, len(model.schema.features)))
    if isinstance(model, KNNModel):
        k = model.voting.k
        return NeighborReasons(model.schema, min(most or k, k), numbering_of(model, threads, memory), first_row)
    assert isinstance(model, RelevanceModel)
    labels = range(len(model.models)) if positive is None else [positive]
    # Each label's weights are in favour of having it.
    return LabelReasons(model, {label: explainer_for(model.models[label], 1, most) for label in labels})
