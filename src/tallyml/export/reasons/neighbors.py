"""The reasons of a model that searches: the nearest training rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tallyml.data.batch import Labels
from tallyml.data.model import Scores
from tallyml.data.numbering import Numbering
from tallyml.data.schema import Schema
from tallyml.models.output import Columns, labels_of
from tallyml.neighbors.found import NOBODY, Neighbours


@dataclass
class NeighborReasons:
    schema: Schema
    most: int
    numbering: Numbering
    first_row: int

    def __call__(self, found: Neighbours, scores: Scores) -> Columns:
        """The distances in `found` are those that are reported."""
        columns: Columns = {}
        for place in range(self.most):
            nobody = found.rows[:, place] == NOBODY
            rows = self.numbering(np.where(nobody, 0, found.rows[:, place])) + self.first_row
            payloads = found.payloads[place :: found.rows.shape[1]]
            if self.schema.multilabel:
                name, labels = "labels", labels_of(self.schema, payloads.astype(np.int8).toarray())
            else:
                name, labels = "class", labels_of(self.schema, payloads @ np.arange(len(self.schema.classes)))
            columns[f"neighbor_{place + 1}"] = pa.array(rows, mask=nobody)
            columns[f"distance_{place + 1}"] = pa.array(found.distances[:, place], mask=nobody)
            columns[f"{name}_{place + 1}"] = Labels(np.where(nobody, -1, labels.codes), labels.values)
        return columns | {"tied": found.tied}
