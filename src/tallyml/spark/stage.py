"""What classifiers and their models share: Spark's column parameters, saving and loading."""

from typing import TYPE_CHECKING, Any, Self

from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter

from tallyml.base.errors import TallyError, listed
from tallyml.base.params import Params
from tallyml.data.vocabulary import plain
from tallyml.models.registry import learner_of, params_from_json, params_to_json

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Stage(HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol, MLWritable, MLReadable[Any]):
    def setParams(self, **values: Any) -> Self:
        if unknown := [name for name in values if not self.hasParam(name)]:
            known = listed((param.name for param in self.params), 30)
            raise TallyError(f"{type(self).__name__} has no parameter {unknown[0]!r}. It has {known}.")
        return self._set(**values)

    def setLabelCol(self, name: str) -> Self:
        return self._set(labelCol=name)

    def setPredictionCol(self, name: str) -> Self:
        return self._set(predictionCol=name)

    def setProbabilityCol(self, name: str) -> Self:
        return self._set(probabilityCol=name)

    def setRawPredictionCol(self, name: str) -> Self:
        return self._set(rawPredictionCol=name)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    def _save_state(self, spark: SparkSession, path: str) -> None:
        """Write what the stage holds beside its parameters."""

    def _load_state(self, spark: SparkSession, path: str) -> None:
        """Read it back."""


def _to_json(value: Any) -> Any:
    if isinstance(value, Params):
        return {"learner": learner_of(value).name, "params": params_to_json(value)}
    # As pairs, because JSON would turn a class into text.
    return {"pairs": [[plain(k), plain(v)] for k, v in value.items()]} if isinstance(value, dict) else plain(value)


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return dict(value["pairs"]) if "pairs" in value else params_from_json(value["learner"], value["params"])


class _Writer(MLWriter):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage

    def save(self, path: str) -> None:
        spark, stage = self.sparkSession, self.stage
        if self.shouldOverwrite:  # Spark's own way to clear the folder needs the JVM, which Connect hides.
            spark.createDataFrame([], "value string").write.mode("overwrite").text(path)
        given = {param.name: _to_json(stage.getOrDefault(param)) for param in stage.params if stage.isSet(param)}
        DefaultParamsWriter.saveMetadata(stage, path, spark, paramMap=given)
        stage._save_state(spark, f"{path}/data")


class _Reader(MLReader[Any]):
    def __init__(self, cls: type[Stage]) -> None:
        super().__init__()
        self.cls = cls

    def load(self, path: str) -> Stage:
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        if metadata["class"] != f"{self.cls.__module__}.{self.cls.__name__}":
            raise TallyError(f"{path} holds a {metadata['class']}. Load it with that class.")
        stage = self.cls()._resetUid(metadata["uid"])
        stage.setParams(**{name: _from_json(value) for name, value in metadata["paramMap"].items()})
        stage._load_state(self.sparkSession, f"{path}/data")
        return stage
