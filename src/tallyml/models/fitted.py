"""A model together with how it was made: what the three faces hold, and what a model file stores."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tallyml.base.params import Params
from tallyml.data.model import Model
from tallyml.data.vocabulary import spell


@dataclass(eq=False)
class Fitted:
    params: Params
    model: Model
    rows: int
    """How many it learned from."""
    options: dict[str, Any] = field(default_factory=dict)
    """The `columns`, `categorical` and `class_weight` that it was given, as plain values."""
    passes: int = 0
    """How many passes over the data training took. It is not saved."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what was learned. Columns that were left out, and the target's name, are no part of that."""
        schema, state = self.model.schema, self.model.learned()
        described = {
            "features": [column.to_json() for column in schema.features],
            "classes": [spell(label) for label in schema.classes],
            "values": state.values,
            "shapes": {name: array.shape for name, array in state.arrays.items()},
        }
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        for _, array in sorted(state.arrays.items()):
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).data)
        return digest.hexdigest()[:32]
