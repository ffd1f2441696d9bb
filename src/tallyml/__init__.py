"""Readable, exact classifiers from raw tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallyml.base.errors import Notice, TallyError
from tallyml.base.version import __version__

if TYPE_CHECKING:
    from tallyml.data.readers import read_table
    from tallyml.estimators.classifiers import (
        BaggedTreesClassifier,
        BinaryRelevanceClassifier,
        C45Classifier,
        KNNClassifier,
        MLkNNClassifier,
        MRID4Classifier,
        NaiveBayesClassifier,
        TreeClassifier,
        load,
    )
    from tallyml.estimators.evaluation import evaluate
    from tallyml.models.quality import mldqm, quality

# Imported on first use: scikit-learn alone would cost the command line a second.
_HOMES = {
    "BaggedTreesClassifier": "tallyml.estimators.classifiers",
    "C45Classifier": "tallyml.estimators.classifiers",
    "TreeClassifier": "tallyml.estimators.classifiers",
    "KNNClassifier": "tallyml.estimators.classifiers",
    "MRID4Classifier": "tallyml.estimators.classifiers",
    "NaiveBayesClassifier": "tallyml.estimators.classifiers",
    "BinaryRelevanceClassifier": "tallyml.estimators.classifiers",
    "MLkNNClassifier": "tallyml.estimators.classifiers",
    "evaluate": "tallyml.estimators.evaluation",
    "mldqm": "tallyml.models.quality",
    "quality": "tallyml.models.quality",
    "load": "tallyml.estimators.classifiers",
    "read_table": "tallyml.data.readers",
}

__all__ = [
    "BaggedTreesClassifier",
    "BinaryRelevanceClassifier",
    "C45Classifier",
    "KNNClassifier",
    "MLkNNClassifier",
    "MRID4Classifier",
    "NaiveBayesClassifier",
    "Notice",
    "TallyError",
    "TreeClassifier",
    "__version__",
    "evaluate",
    "load",
    "mldqm",
    "quality",
    "read_table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tallyml' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
