"""Seeded models, rows that probe them, and `predict`'s answers as the oracle."""

import json
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa

import tallyml as tm
from tallyml.models.call import Call
from tallyml.models.prediction import as_frame, predict
from tallyml.models.sources import as_table
from tallyml.trees.model import TreeModel
from tallyml.trees.tree import Tree

WORDS = ["Red", "red", "O'Hare", "a\\b", "x\ny", "--; /*", "${env:HOME}", "Straße", "Émile", "New York", "Да", "%s {}"]
VARIANTS = [" RED", "o'hare\t", "STRASSE", "e\u0301mile", "ÉMILE", "new\xa0york", "дА", "never", "(unseen)", "nan"]
LABELS = [["no", "y'es\\", "${x}", "\n--"], [0, 1, -5, 2**60], [False, True], [0.0, 1.0, 3.0]]
LEARNERS = {
    "tree": lambda: tm.TreeClassifier(penalty=0.1),
    "mrid4": lambda: tm.MRID4Classifier(purity=1, smoothing=0),
    "c45": lambda: tm.C45Classifier(prune=False, min_samples_leaf=1),
    "c45 with branches for gaps": lambda: tm.C45Classifier(prune=False, missing="branch"),
    "bagged c45": lambda: tm.BaggedTreesClassifier(n_estimators=3),
    "voting c45": lambda: tm.BaggedTreesClassifier(n_estimators=4, sampling="partition"),
    "bagged trees": lambda: tm.BaggedTreesClassifier(estimator=tm.TreeClassifier(penalty=0.1), n_estimators=3),
    "voting trees": lambda: tm.BaggedTreesClassifier(
        estimator=tm.MRID4Classifier(), n_estimators=4, sampling="partition"
    ),
}
TREES = list(LEARNERS)
LEARNERS["bayes"] = lambda: tm.NaiveBayesClassifier(distributions={"count": "multinomial", "more": "multinomial"})


def _columns(random, rows):
    start = datetime(1969, 12, 1)
    return {
        "number": (random.normal(size=rows) * 10.0 ** random.integers(-9, 9), pa.float64()),
        "narrow": (random.integers(0, 9, rows).astype(np.float32) / np.float32(10), pa.float32()),
        "count": (random.integers(0, 6, rows), pa.int64()),
        "more": (random.integers(0, 3, rows), pa.int64()),
        "wide": (2**62 + random.integers(0, 9, rows), pa.int64()),
        "when": ([start + timedelta(days=int(n), microseconds=int(n)) for n in random.integers(0, 60, rows)], None),
        "word": (random.choice(WORDS, rows), pa.string()),
        "code": (random.choice([1, 2, 30, -4], rows), pa.int64()),
        "grade": (random.choice([0.1, 0.1 + 0.2, 2.0], rows), pa.float64()),
        "flag": (random.random(rows) < 0.5, pa.bool_()),
    }


def _table(random, columns, gaps):
    def with_gaps(values, kind):
        return pa.array([None if random.random() < gaps else value for value in np.asarray(values).tolist()], kind)

    return pa.table({name: with_gaps(*column) for name, column in columns.items()})


@cache
def case(learner, seed):
    """A fitted estimator, and a table with gaps, other spellings, extremes and values on its thresholds."""
    random, rows = np.random.default_rng(seed), 150
    columns, labels = _columns(random, rows), LABELS[seed % len(LABELS)]
    ranks = [np.unique(values, return_inverse=True)[1] / len(set(values)) for values, _ in columns.values()]
    signal = sum(ranks[index] for index in random.choice(len(ranks), 3)) + random.normal(size=rows) / 5
    y = [labels[int(value * 2) % len(labels)] for value in signal]
    estimator = LEARNERS[learner]().set_params(categorical=["code", "grade"])
    estimator.fit(_table(random, columns, [0.1, 0][seed % 3 == 2]), y)
    extra = {"word": VARIANTS, "code": [7], "grade": [np.nan, 0.3, 5.0], "number": [np.nan, 1e308, 5e-324]}
    if learner in TREES:
        described = json.loads(estimator.export("json"))
        extra["number"] += [np.inf, -np.inf]
        for node in (node for tree in described.get("trees", [described]) for node in tree["nodes"]):
            if (at := node.get("branches", [{}])[0].get("threshold")) is None:
                continue
            if node["column"] == "number":
                extra["number"] += [at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)]
            elif node["column"] == "when":
                extra.setdefault("when", []).extend(datetime.fromisoformat(at) + timedelta(0, 0, n) for n in (0, 1))
    asked = {}
    for name, (values, kind) in columns.items():
        own = np.asarray(values).tolist()
        pools = [own, extra.get(name, own)]
        asked[name] = np.array([pool[random.integers(len(pool))] for pool in pools * rows], object), kind
    return estimator, pa.concat_tables([_table(random, asked, 0.05), _table(random, asked, 0.5)])


def expected(estimator, table, positive=None, threshold=None):
    """What `tallyml predict --proba` writes."""
    model = estimator._fitted.model
    [scored] = predict(model, as_table(table), True)
    scored.scores = Call.of(model.schema, positive, threshold)(scored.scores)
    return as_frame(model.schema, scored)


def rules_of(estimator, table):
    from tallyml.models.prediction import Scorer
    from tallyml.models.sources import engine_for

    model, source = estimator._fitted.model, as_table(table)
    scorer = Scorer(model, source, False)
    with engine_for(source, 1, None) as engine:
        [stops] = source.scan(engine, scorer.wanted).map(lambda batch: model.stops(scorer.encoder(batch))).stream("")
    return model.tree.rule_numbers[stops].tolist()


def check_sql(engine, estimator, table, /, **options):
    names, rows = engine.run(estimator.export("sql", dialect=engine.dialect, **options), table)
    found, model = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), estimator._fitted.model
    wanted = expected(estimator, table, options.get("positive"), options.get("threshold"))
    assert names == [*options.get("keep", []), *wanted.columns, *["rule"] * isinstance(model, TreeModel)]
    for column in wanted:
        if column.name.startswith("p_") and "Bayes" in repr(estimator):  # Engines have their own EXP.
            np.testing.assert_allclose(found[column.name], column, rtol=1e-13, atol=1e-300)
        else:
            assert found[column.name] == column.to_list(), column.name
    if engine.dialect != "sqlite":  # It has no booleans.
        assert type(found["prediction"][0]) is type(wanted["prediction"][0])
    if "rule" in found:
        assert found["rule"] == rules_of(estimator, table)
    return found


def a_threshold(estimator, table):
    """One that some rows lie just on, unless the engine's EXP would decide them."""
    label, shares = estimator._fitted.model.schema.classes[-1], expected(estimator, table)[:, -1]
    return {"positive": label, "threshold": 0.3 if "Bayes" in repr(estimator) else shares.sort()[len(shares) // 2]}


def shaped(splits, shape, sharing, seed=0):
    """An estimator with a made-up tree on two columns of whole numbers: a "chain", "full" or "random" one."""
    from tallyml.data.keys import HIGHEST, keys_of
    from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH

    random, size = np.random.default_rng(seed), 2 * splits + 1
    inner, spans = np.zeros(size, bool), [(0, splits)]
    cuts = np.zeros(size)
    for node, (low, high) in enumerate(spans):
        if high > low:
            cut = {"chain": low, "full": (low + high - 1) // 2}.get(shape, random.integers(low, high))
            inner[node], cuts[node] = True, cut
            spans += [(low, cut), (cut + 1, high)]
    none = np.zeros(0, np.int32)
    tree = Tree(
        np.where(inner, random.random(size) < 0.3, -1).astype(np.int32),
        np.where(inner, keys_of(cuts), HIGHEST),
        (2 * inner).astype(np.int32),
        np.where(inner & sharing, ALL_BRANCHES, NO_BRANCH).astype(np.int32),
        np.zeros(size, np.int32),
        none,
        none,
        random.integers(1, 9, (size, 2)),
        1,
    )
    estimator = tm.TreeClassifier().fit(pa.table({"x": [0.0, 1.0], "z": [0.0, 1.0]}), ["a", "b"])
    estimator._fitted.model = TreeModel(estimator._fitted.model.schema, tree, 1.0)
    values = random.integers(0, splits + 1, 40).astype(float)
    return estimator, _table(random, {"x": (values, pa.float64()), "z": (values, pa.float64())}, 0.2)
