"""Tables with awkward names and values, and rows that try every corner of a tree."""

import json
from datetime import datetime, timedelta

import numpy as np

import tallyml as tm

WORDS = ["north, upper", "O'Hare", "<b>", '"; DROP TABLE t', "a or missing", " x", "in", "{}", "two\nlines", "é", "=1"]
TREES = {
    "tree": lambda: tm.TreeClassifier(penalty=0.1),
    "mrid4": lambda: tm.MRID4Classifier(max_depth=5),
    "c45": lambda: tm.C45Classifier(prune=False, max_depth=5),
    "c45 raised": lambda: tm.C45Classifier(smoothing=0.3),
    "c45 branch": lambda: tm.C45Classifier(missing="branch"),
}
BAGS = {
    "bootstrap": lambda: tm.BaggedTreesClassifier(n_estimators=3),
    "partition": lambda: tm.BaggedTreesClassifier(n_estimators=3, sampling="partition"),
    "bag of default trees": lambda: tm.BaggedTreesClassifier(n_estimators=3, estimator=TREES["tree"]()),
}


def holed(random, values, share):
    return [None if random.random() < share else value for value in values]


def awkward(seed, rows=300):
    """A dict of columns, and classes."""
    random = np.random.default_rng(seed)
    size, word, day, big, kind = (random.integers(0, most, rows) for most in (40, len(WORDS), 30, 9, 3))
    columns = {
        "size <= 3": (size * 0.1).tolist(),
        "place": [WORDS[code] for code in word],
        "day": [datetime(2020, 1, 1) + timedelta(hours=25 * int(own)) for own in day],
        "big": (2**60 + big).tolist(),
        "kind is": [f"k{code}" for code in kind],
    }
    signal = size // 9 + word % 3 * (kind > 0) + (day > 11) + (big > 4) + (random.random(rows) < 0.1)
    classes = np.array(["no", "yes: sure", "blend the rules"])[signal // 2 % (2 + seed % 2)].tolist()
    return {name: holed(random, own, random.choice([0, 0.1])) for name, own in columns.items()}, classes


def corners(model, seed, rows=150):
    """Rows with gaps, unseen categories and values on the model's thresholds."""
    random, described = np.random.default_rng(seed), json.loads(model.export("json"))
    pools = {name: [value for value in own if value is not None] for name, own in awkward(seed, 20)[0].items()}
    pools["place"] += ["new"] * 3
    pools["kind is"] += ["new"] * 3
    for node in (node for tree in described.get("trees", [described]) for node in tree.get("nodes", [])):
        if (threshold := node.get("branches", [{}])[0].get("threshold")) is not None:
            pools[node["column"]].append(datetime.fromisoformat(threshold) if node["column"] == "day" else threshold)
    return {
        name: holed(random, [pool[at] for at in random.integers(len(pool), size=rows)], 0.15)
        for name, pool in pools.items()
    }


def rows_of(columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
