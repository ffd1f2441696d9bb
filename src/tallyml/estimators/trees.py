"""What the tree estimators offer beyond the others."""

from typing import Any

import numpy as np

from tallyml.data.frames import is_spark_frame
from tallyml.estimators.base import Classifier
from tallyml.models.prediction import Request, predict_spark


class TreeMethods(Classifier):
    def apply(self, X: Any) -> Any:
        """The number of the rule that each row meets, as in `export("rules")`. For bagging, a column for each tree.

        A Spark frame gives a lazy Spark frame, with the further columns `prediction` and `rule`.
        """
        from tallyml.export.reasons.rules import RuleNumbers

        request = Request(explainer=RuleNumbers(self._checked.model))
        if is_spark_frame(X):
            return predict_spark(self._checked.model, X, False, request)
        batches = [scored.reasons for scored in self._scored(X, False, request)]
        numbers = {name: np.concatenate([own[name] for own in batches]) for name in batches[0]}
        return numbers["rule"] if "rule" in numbers else np.column_stack(list(numbers.values()))
