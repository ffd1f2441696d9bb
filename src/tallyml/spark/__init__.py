"""The pyspark.ml face: a stage for each learner, such as `MRID4Classifier`, and the model that they fit."""

from typing import Any

from tallyml.engines.spark.session import require_pyspark

require_pyspark()

from tallyml.spark.classifier import STAGES, Classifier  # noqa: E402
from tallyml.spark.model import ClassifierModel  # noqa: E402

__all__ = ["Classifier", "ClassifierModel"]
__all__ += list(STAGES)


def __getattr__(name: str) -> Any:
    if name not in STAGES:
        raise AttributeError(f"module 'tallyml.spark' has no attribute {name!r}")
    return STAGES[name]


def __dir__() -> list[str]:
    return __all__
