"""The fitted stage. One class serves every learner."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml import Model
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import StructField

from tallyml.data.schema import Label
from tallyml.data.spark_frame import spark_table
from tallyml.engines.spark.cells import CELL_BYTES
from tallyml.export import export
from tallyml.models import file
from tallyml.models.fitted import Fitted
from tallyml.models.prediction import Scored, Scorer
from tallyml.models.spark_prediction import with_scores
from tallyml.spark.stage import Stage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MOST_INDICES = 100
"""Whole-number classes below this are taken for indices, as in MLlib."""
DENSE = 1
POSITIONS = pa.list_(pa.float64())


class ClassifierModel(Model, Stage):
    """Adds the columns that Spark's evaluators read. An output whose name is empty is left out.

    `prediction` holds the class: a double if the classes are numbers, else in their own type.
    `probability` and `rawPrediction` both hold the probabilities, as a vector in the order of `classes`.
    For multi-label data `prediction` is an array of the labels' positions in `classes`, as doubles.
    """

    __module__ = "tallyml.spark"  # Saved pipelines name their stages' classes.

    def __init__(self, fitted: Fitted | None = None) -> None:
        super().__init__()
        if fitted is not None:
            self._fitted = fitted

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> ClassifierModel:
        """The stage for a model file on the driver's disk, wherever it was trained."""
        return cls(file.load(path))

    def to_file(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `tallyml.load` and the command line read."""
        file.save(self._fitted, path)

    def export(self, format: str = "text", **options: Any) -> Any:
        return export(self._fitted, format, **options)

    @property
    def fingerprint(self) -> str:
        return self._fitted.fingerprint

    @property
    def classes(self) -> list[Label]:
        """The class at each position of a probability vector.

        Evaluators look up class k at position k, so that holds even if a fold lacked some class.
        """
        own = self._fitted.model.schema.classes
        indices = all(type(label) in (int, float) and label in range(MOST_INDICES) for label in own)
        if indices and not self._fitted.model.schema.multilabel:
            return list(range(max(2, int(max(own)) + 1)))
        return list(own)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model, classes = self._fitted.model, self.classes
        labels = pa.array(model.schema.classes)
        labels = labels.cast(pa.float64(), safe=False) if pa.types.is_integer(labels.type) else labels
        predictions = [name for name in [self.getPredictionCol()] if name]
        vectors = [name for name in (self.getRawPredictionCol(), self.getProbabilityCol()) if name]
        fields = [StructField(name, VectorUDT()) for name in vectors]
        called, kind = (_as_positions, POSITIONS) if model.schema.multilabel else (labels.take, labels.type)
        fields += [StructField(name, from_arrow_type(kind)) for name in predictions]
        position_of = {label: position for position, label in enumerate(classes)}
        as_vectors = partial(_as_vectors, [position_of[label] for label in model.schema.classes], len(classes))

        def columns(scored: Scored) -> list[pa.Array]:
            scores = scored.scores
            probabilities = [] if scores.probabilities is None else [as_vectors(scores.probabilities)]
            return probabilities * len(vectors) + [called(scores.classes)] * len(predictions)

        table = spark_table(dataset)
        return with_scores(Scorer(model, table, bool(vectors)), table, fields, columns)

    def _save_state(self, spark: SparkSession, path: str) -> None:
        content = file.to_bytes(self._fitted)
        cells = [(start, content[start : start + CELL_BYTES]) for start in range(0, len(content), CELL_BYTES)]
        spark.createDataFrame(cells, "start long, data binary").coalesce(1).write.parquet(path)

    def _load_state(self, spark: SparkSession, path: str) -> None:
        cells = sorted(spark.read.parquet(path).collect())
        self._fitted = file.from_bytes(b"".join(cell.data for cell in cells), path)


def _as_positions(marks: NDArray[np.int8]) -> pa.Array:
    starts = np.append(0, np.cumsum(marks.sum(axis=1))).astype(np.int32)
    return pa.ListArray.from_arrays(starts, marks.nonzero()[1].astype(np.float64), POSITIONS)


def _as_vectors(positions: list[int], size: int, probabilities: NDArray[np.float64]) -> pa.Array:
    rows, stored = len(probabilities), to_arrow_type(VectorUDT())
    values = np.zeros((rows, size))
    values[:, positions] = probabilities
    parts = [
        pa.array(np.full(rows, DENSE, np.int8)),
        pa.nulls(rows, stored["size"].type),
        pa.nulls(rows, stored["indices"].type),
        pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * size, values.ravel(), stored["values"].type),
    ]
    return pa.StructArray.from_arrays(parts, fields=list(stored))
