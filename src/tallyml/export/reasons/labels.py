"""The reasons of binary relevance: those of each label's model."""

from dataclasses import dataclass

from tallyml.data.block import Block
from tallyml.data.model import Scores
from tallyml.data.vocabulary import spell
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.output import Columns
from tallyml.models.prediction import Explainer


@dataclass
class LabelReasons:
    model: RelevanceModel
    explainers: dict[int, Explainer]

    def __call__(self, block: Block, scores: Scores) -> Columns:
        columns: Columns = {}
        for label, explain in self.explainers.items():
            own = explain(self.model.block_for(label, block), Scores(scores.classes[:, label], None))
            own.pop("against", None)  # It is always the lack of the label.
            columns |= {f"{name}_{spell(self.model.schema.classes[label])}": column for name, column in own.items()}
        return columns
