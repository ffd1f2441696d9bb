"""The pyspark.ml face."""

from dataclasses import dataclass, field, fields

import numpy as np
import polars as pl
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from sklearn.metrics import log_loss, roc_auc_score

import tallyml as tm
import tallyml.spark
from tallyml.base.params import Params
from tallyml.models.registry import LEARNERS, SINGLE_LABEL, Learner
from tallyml.spark import ClassifierModel, MRID4Classifier
from tallyml.spark.classifier import _stage_for
from tallyml.trees.learners import MRID4
from tests.spark.tables import customers, to_spark, tree

TABLE = customers(600)
BINARY = TABLE.with_columns(label=(pl.col("y") == "stays").cast(pl.Float64)).drop("y")


@pytest.mark.parametrize("name", SINGLE_LABEL)
def test_every_learner_is_a_stage(local, name):
    learner = LEARNERS[name]
    stage = getattr(tallyml.spark, learner.class_name)(labelCol="y")
    assert all(stage.getOrDefault(parameter.name) == parameter.default for parameter in fields(learner.params))
    frame, here = to_spark(local, TABLE), getattr(tm, learner.class_name)().fit(TABLE, "y")
    rows = stage.fit(frame).transform(frame).collect()
    assert [row.prediction for row in rows] == here.predict(TABLE).tolist()
    assert np.array([row.probability.toArray() for row in rows]) == pytest.approx(here.predict_proba(TABLE))


def test_a_pipeline_from_text_labels_is_saved_and_loaded(spark, tmp_path):
    frame, path = to_spark(spark, TABLE), str(tmp_path / "pipeline")
    indexer = StringIndexer(inputCol="y", outputCol="label", stringOrderType="alphabetAsc")
    with pytest.warns(tm.Notice, match="Left out 'y'"):
        fitted = Pipeline(stages=[indexer, MRID4Classifier(max_depth=4, probabilityCol="p")]).fit(frame)
    fitted.save(path)
    loaded, here = PipelineModel.load(path), tree().fit(TABLE, "y")
    assert loaded.stages[1].fingerprint == fitted.stages[1].fingerprint
    result = loaded.transform(frame)
    assert result.columns == [*TABLE.columns, "label", "rawPrediction", "p", "prediction"]
    accuracy = MulticlassClassificationEvaluator(metricName="accuracy").evaluate(result)
    assert accuracy == pytest.approx(here.score(TABLE, TABLE["y"]))


def test_a_stage_is_saved_over_an_earlier_one(spark, tmp_path):
    path = str(tmp_path / "stage")
    MRID4Classifier().save(path)
    stage = MRID4Classifier(max_depth=np.int64(2), class_weight={1: 3.0}, columns=["age"]).setLabelCol("y")
    with pytest.raises(Exception, match="already exists"):
        stage.save(path)
    stage.write().overwrite().save(path)
    loaded = MRID4Classifier.load(path)
    assert (loaded.uid, loaded.extractParamMap()) == (stage.uid, stage.extractParamMap())
    with pytest.raises(tm.TallyError, match=r"holds a tallyml\.spark\.MRID4Classifier"):
        ClassifierModel.load(path)


def test_a_parameter_that_holds_a_learner_takes_a_stage_and_is_saved(local, tmp_path):
    @dataclass(frozen=True)
    class Outer(Params):
        estimator: Params | None = field(default=None, metadata={"help": ""})

    kind = _stage_for(Learner("outer", "OuterClassifier", Outer, "", ""))
    kind(estimator=MRID4Classifier(max_depth=2)).save(path := str(tmp_path / "stage"))
    assert kind.load(path)._learner_params() == Outer(MRID4(max_depth=2))


def test_cross_validation_picks_the_better_depth(spark, tmp_path):
    frame, stage = to_spark(spark, BINARY), MRID4Classifier()
    grid = ParamGridBuilder().addGrid(stage.max_depth, [0, 4]).build()
    evaluator = BinaryClassificationEvaluator(numBins=0)
    search = CrossValidator(
        estimator=stage, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=2, seed=0
    )
    fitted = search.fit(frame)
    assert fitted.avgMetrics[0] == 0.5
    assert fitted.avgMetrics[1] > 0.85
    fitted.save(path := str(tmp_path / "search"))
    best, here = CrossValidatorModel.load(path).bestModel, tree().fit(BINARY, "label")
    assert best.fingerprint == here.fingerprint_
    area = roc_auc_score(BINARY["label"], here.predict_proba(BINARY)[:, 1])
    assert evaluator.evaluate(best.transform(frame)) == pytest.approx(area)


def test_the_random_column_of_a_search_is_not_learned_from(local):
    stage, evaluator = MRID4Classifier(max_depth=1), MulticlassClassificationEvaluator()
    search = CrossValidator(
        estimator=stage, estimatorParamMaps=[{}], evaluator=evaluator, numFolds=2, collectSubModels=True
    )
    [[model], _] = search.fit(to_spark(local, BINARY)).subModels
    assert [column.name for column in model._fitted.model.schema.columns] == BINARY.columns[:-1]


def test_probabilities_lie_at_their_class_index_in_a_model_from_a_file(local, tmp_path):
    table = BINARY.with_columns(pl.col("label").cast(pl.Int64) * 2)
    here = tree().fit(table, "label")
    here.save(tmp_path / "a.tally")
    model = ClassifierModel.from_file(tmp_path / "a.tally").setRawPredictionCol("")
    assert model.classes == [0, 1, 2]
    result = model.transform(to_spark(local, table))
    assert result.columns == [*table.columns, "probability", "prediction"]
    loss = MulticlassClassificationEvaluator(metricName="logLoss").evaluate(result)
    assert loss == pytest.approx(log_loss(table["label"], here.predict_proba(table)))
    model.to_file(tmp_path / "b.tally")
    assert tm.load(tmp_path / "b.tally").export() == model.export() == here.export()


def test_shared_parameters_reach_the_learner(local):
    table = TABLE.with_columns(w=pl.col("age") % 3)
    shared = {"columns": ["age", "plan"], "categorical": ["age"], "class_weight": {"stays": 2}}
    model = MRID4Classifier(labelCol="y", weightCol="w", max_depth=4, **shared).fit(to_spark(local, table))
    assert model.fingerprint == tree(**shared).fit(table, "y", sample_weight="w").fingerprint_


def test_wrong_parameters_are_named(local):
    with pytest.raises(tm.TallyError, match=r"no parameter 'maxDepth'.*'max_depth'"):
        MRID4Classifier(maxDepth=3)
    with pytest.raises(tm.TallyError, match="max_depth must be"):
        MRID4Classifier(max_depth=-1).fit(local.range(1))
    with pytest.raises(tm.TallyError, match="no label column 'label'"):
        MRID4Classifier().fit(local.range(1))
