"""Someone who follows a picture by its words alone gets `predict`'s answer."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import tallyml as tm
from tallyml.export import export
from tallyml.export.lettering import percent, width, wrapped
from tests.pages.tools import AWKWARD, awkward_table, bushy, deep, program

SVG = "{http://www.w3.org/2000/svg}"


@dataclass
class Drawn:
    condition: str
    text: str
    children: list = field(default_factory=list)

    def __post_init__(self):
        found = re.fullmatch(r"y: (\D+?)[<>]?\d+% of ([\d.,e-]+) rows? · rule \d+P\(yes\) = ([\d.]+)", self.text)
        self.answer, self.rows, self.chance = found[1], float(found[2].replace(",", "")), float(found[3])

    def takes(self, row):
        name, test = self.condition.split(" ", 1)
        if pd.isna(value := row[name]):
            return test.endswith("missing")
        operator, rest = test.removesuffix(" or missing").split(" ", 1)
        if operator in "≤>":
            return (value <= float(rest)) == (operator == "≤")
        return rest == "present" if operator == "is" else value in rest.strip("{}").split(", ")

    def follow(self, row, shares, known):
        """The chance of yes, and the answer if the row ends in one box."""
        for child in self.children:
            if child.takes(row):
                return child.follow(row, shares, known)
        if self.children and shares:
            value = row[self.children[0].condition.split()[0]]
            if pd.isna(value) or value not in known:
                chances = [child.follow(row, shares, known)[0] for child in self.children]
                return np.average(chances, weights=[child.rows for child in self.children]), None
        return self.chance, self.answer


def cards_of(svg):
    for group in ElementTree.fromstring(svg).iter(SVG + "g"):
        x, y = map(float, re.findall(r"[\d.]+", group.get("transform")))
        size = [float(group[0].get(name)) for name in ("width", "height")]
        yield x, y, *size, [(text.text, text.get("font-weight")) for text in group.iter(SVG + "text")]


def read_svg(svg):
    roots, path = [], []
    for x, *_, lines in cards_of(svg):
        drawn = Drawn(*("".join(text for text, weight in lines if weight == own) for own in ("bold", None)))
        path = [step for step in path if step[0] < x]
        (path[-1][1].children if path else roots).append(drawn)
        path.append((x, drawn))
    return roots, "".join(text.text for text in ElementTree.fromstring(svg).findall(SVG + "text"))


def laid_out(dot):
    done = subprocess.run([program("dot"), "-Tjson"], input=dot.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


def lines_of(thing):
    return [step["text"] for step in thing.get("_ldraw_", []) if step["op"] == "T"]


def read_dot(dot):
    graph = laid_out(dot)
    nodes = {own["_gvid"]: Drawn("", "".join(lines_of(own))) for own in graph["objects"] if "nodes" not in own}
    for edge in graph.get("edges", []):
        nodes[edge["head"]].condition = "".join(line[2:-2] for line in lines_of(edge))
        nodes[edge["tail"]].children.append(nodes[edge["head"]])
    return [node for node in nodes.values() if not node.condition], "".join(lines_of(graph))


def table(seed, kinds):
    rng = np.random.default_rng(seed)
    a, b, kind = rng.integers(0, 20, 400) / 2, rng.normal(size=400), rng.choice(list(kinds), 400)
    y = np.where((a > 4) ^ np.isin(kind, list("pq")) ^ (rng.random(400) < 0.1), "yes", "no")
    X = pd.DataFrame({"a": a, "b": b, "kind": kind.astype(object)})
    y[(X["b"] > 1) & (a < 3)] = "maybe"
    return X.mask(rng.random(X.shape) < [0.1, 0.1 * (seed > 0), 0.05]), pd.Series(y, name="y")


@pytest.mark.parametrize(("format", "read"), [("svg", read_svg), ("dot", read_dot)])
@pytest.mark.parametrize("threshold", [None, 0.25])
@pytest.mark.parametrize(
    "model",
    [
        tm.TreeClassifier(penalty=0.2),
        tm.MRID4Classifier(max_depth=4),
        tm.C45Classifier(),
        tm.BaggedTreesClassifier(estimator=tm.TreeClassifier(), n_estimators=3),
    ],
    ids=["tree", "mrid4", "c45", "bagging"],
)
def test_a_reader_gets_the_answer_of_predict(model, threshold, format, read):
    model.fit(*table(0, "pqrst"))
    X, _ = table(1, "pqrstz")
    X.loc[:100, "a"] += 0.25  # On the thresholds.
    roots, notes = read(model.export(format, positive="yes", threshold=threshold))
    assert "stops at that test" in notes
    assert ("at least 0.25" in notes, "averaged." in notes) == (bool(threshold), len(roots) > 1)
    shares, answered = "goes down all branches" in notes, 0
    for row, label, (*others, chance) in zip(
        X.to_dict("records"), model.predict(X), model.predict_proba(X), strict=True
    ):
        found = [root.follow(row, shares, set("pqrst")) for root in roots]
        assert np.mean([own for own, _ in found]) == pytest.approx(chance, abs=0.004 if shares else 0.00051)
        if threshold:
            label = "yes" if chance >= threshold else model.classes_[np.argmax(others)]
        if len(found) == 1 and found[0][1]:
            assert found[0][1] == label
            answered += 1
    assert answered > 200 or len(roots) > 1


def test_names_stay_text():
    X, y = awkward_table()
    model = tm.C45Classifier(prune=False).fit(X, y)
    graph = laid_out(model.export("dot"))
    in_dot = ["".join(lines_of(own)) for own in graph["objects"]]
    in_dot += ["".join(line[2:-2] for line in lines_of(own)) for own in graph["edges"]]
    svg = model.export("svg")
    in_svg = ["".join(text for text, _ in lines) for *_, lines in cards_of(svg)]
    for name in AWKWARD.values():
        assert all(any(name in text for text in texts) for texts in (in_dot, in_svg))
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg).iter()}
    assert tags == {"svg", "title", "rect", "text", "path", "g"}


def test_long_lists_are_shortened_unless_asked_for():
    X = pd.DataFrame({"code": [f"value number {index:04}" for index in range(2400)] * 4})
    model = tm.TreeClassifier(penalty=0).fit(X, np.arange(len(X)) % 2)
    assert "and 1,170 more" in model.export("svg")
    [edge, _] = laid_out(model.export("dot", full=True))["edges"]
    assert "".join(line[2:-2] for line in lines_of(edge)).count("value number") == 1200


def test_no_two_cards_overlap():
    cards = list(cards_of(tm.MRID4Classifier().fit(*awkward_table(200)).export("svg")))
    assert len(cards) > 10
    for index, (x, y, across, down, _) in enumerate(cards):
        assert not any(x < u + w and u < x + across and y < v + h and v < y + down for u, v, w, h, _ in cards[:index])


def test_values_that_look_like_a_test_are_quoted():
    values = ["<0", "a, b", "missing", "plain"]
    svg = tm.MRID4Classifier().fit(pd.DataFrame({"x": values * 5}), [0, 1] * 10).export("svg")
    assert [lines[0][0] for *_, lines in cards_of(svg)][1:] == ['x = "<0"', 'x = "a, b"', 'x = "missing"', "x = plain"]


def test_size_and_depth():
    assert len(list(cards_of(export(deep(2000), "svg")))) == 4001
    assert export(deep(2000), "dot").count(" -> ") == 4000
    with pytest.raises(tm.TallyError, match="at most 20,000 nodes"):
        export(large := bushy(20_001), "svg")
    assert export(large, "svg", max_depth=2).count("2 more branches not shown") == 4
    assert export(large, "dot", max_depth=0).count("rule") == export(bushy(1), "svg").count("rule ") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_depth": -1}, "max_depth"),
        ({"threshold": 0.5}, "positive"),
        ({"positive": "yes", "threshold": float("nan")}, "between 0 and 1"),
        ({"positive": "perhaps"}, "no class 'perhaps'"),
    ],
)
@pytest.mark.parametrize("format", ["svg", "dot", "html"])
def test_bad_options(format, options, cause):
    with pytest.raises(tm.TallyError, match=cause):
        export(bushy(3), format, **options)


def test_wrapping_loses_nothing():
    rng = np.random.default_rng(0)
    for _ in range(200):
        text = "".join(rng.choice(list("iW a漢"), rng.integers(0, 80), p=[0.3, 0.3, 0.05, 0.25, 0.1]))
        lines = wrapped(text, 8)
        assert "".join(lines) == text
        assert all(width(line.rstrip()) <= 8 + 1e-9 for line in lines)


def test_only_none_and_all_are_spelled_so():
    assert [percent(share) for share in (0, 0.004, 0.005, 0.5, 0.995, 1)] == ["0%", "<1%", "<1%", "50%", ">99%", "100%"]
