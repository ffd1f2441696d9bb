"""The estimator stages, made from the registry of learners."""

import re
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.ml.param import Param
from pyspark.ml.param import Params as SparkParams
from pyspark.ml.param.shared import HasWeightCol
from pyspark.sql import functions as sql

from tallyml.base.errors import TallyError, notify
from tallyml.base.params import Params
from tallyml.data.dataset import Roles
from tallyml.data.spark_frame import SparkTable, spark_table
from tallyml.models import multilabel
from tallyml.models.labels import label_source
from tallyml.models.registry import LEARNERS, Learner
from tallyml.models.training import train
from tallyml.multilabel.options import MultiLabelParams
from tallyml.spark.model import ClassifierModel
from tallyml.spark.stage import Stage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FOLD_COLUMN = re.compile(r"\w+_[0-9a-f]{12}_rand")
"""The random numbers that CrossValidator and TrainValidationSplit leave in the frames that they fit on."""
SHARED = {
    "class_weight": "'balanced', or a weight for each class.",
    "columns": "The columns to learn from, by name. Default: all but the label and the weight.",
    "categorical": "Columns of numbers that are codes, by name.",
    "memory_limit": "A size such as '1GB', for each task and for the driver. Default: from the cluster's settings.",
}


def _shared(learner: Learner) -> dict[str, str]:
    if not learner.multilabel:
        return SHARED
    own = {"labelCols": "A 0/1 column for each label. Default: labelCol, as one column of tags."}
    return {name: text for name, text in SHARED.items() if name != "class_weight"} | own


class Classifier(Estimator[ClassifierModel], Stage, HasWeightCol):
    """Learns from a frame's raw columns: text, numbers, dates, gaps and vectors need no other stage."""

    learner: ClassVar[Learner]

    def __init__(self, **values: Any) -> None:
        super().__init__()
        own = {parameter.name: parameter.default for parameter in fields(self.learner.params)}
        self._setDefault(**own, **dict.fromkeys(_shared(self.learner)), weightCol=None)
        self.setParams(**values)

    def setWeightCol(self, name: str) -> Self:
        return self._set(weightCol=name)

    def _learner_params(self) -> Params:
        return self.learner.params(**{p.name: self.getOrDefault(p.name) for p in fields(self.learner.params)})

    def _fit(self, dataset: DataFrame) -> ClassifierModel:
        params = self._learner_params()
        table = spark_table(dataset.drop(*filter(FOLD_COLUMN.fullmatch, dataset.columns)))
        columns, categorical = (self._names(name) for name in ("columns", "categorical"))
        memory = self.getOrDefault("memory_limit")
        if isinstance(params, MultiLabelParams):
            if self.getWeightCol():
                raise TallyError("Multi-label data takes no row weights. Drop weightCol.")
            source = label_source(table, self._names("labelCols") or self.getLabelCol())
            fitted = multilabel.train(params, table, source, columns, categorical or (), memory=memory)
        else:
            [target] = table.find([self.getLabelCol()], "label column")
            if columns is None:
                table.ignored += _indexed_from(table, target)
            roles = Roles(target, columns, categorical or (), self.getWeightCol(), self.getOrDefault("class_weight"))
            fitted = train(params, table, roles, memory=memory)
        model = ClassifierModel(fitted)
        self._copyValues(model._resetUid(self.uid))
        return model

    def _names(self, parameter: str) -> list[str] | None:
        given = self.getOrDefault(parameter)
        return None if given is None else [given] if isinstance(given, str) else list(given)


def _indexed_from(table: SparkTable, target: str) -> list[str]:
    """The text that StringIndexer made the label from. It is still in the frame, and would give the answer away."""
    values = table.fields[target].metadata.get("ml_attr", {}).get("vals") if target in table.fields else None
    if not values:
        return []
    aliases = dict(zip(table.fields, table.frame.columns, strict=True))
    text = sql.get(sql.lit(values), sql.col(aliases[target]).cast("int"))
    differs = {
        name: (sql.col(alias).cast("string") != text) | (sql.col(alias).isNull() & text.isNotNull())
        for name, alias in aliases.items()
        if name != target and table.fields[name].dataType.typeName() in ("string", "boolean", "integer", "long")
    }
    # The first rows rule out nearly all columns, so that few need a look at every row.
    first = table.frame.select(*differs.values()).head(100) if differs else []
    suspects = [name for index, name in enumerate(differs) if not any(row[index] for row in first)]
    found = [name for name in suspects if table.frame.where(differs[name]).isEmpty()]
    for name in found:
        notify(f"Left out {name!r}, which the label {target!r} was indexed from. To keep it, name it in columns.")
    return found


def _held(value: Any) -> Any:
    """A parameter that takes another learner is given a stage, and holds its parameters."""
    return value._learner_params() if isinstance(value, Classifier) else value


def _stage_for(learner: Learner) -> type[Classifier]:
    helps = {parameter.name: parameter.metadata["help"] for parameter in fields(learner.params)} | _shared(learner)
    params: dict[str, Any] = {name: Param(SparkParams._dummy(), name, text, _held) for name, text in helps.items()}
    # Saved pipelines name their stages' classes, so these live at the public address.
    about = {"learner": learner, "__module__": "tallyml.spark", "__doc__": learner.params.__doc__}
    return type(learner.class_name, (Classifier,), params | about)


STAGES = {learner.class_name: _stage_for(learner) for learner in LEARNERS.values()}
