"""Trees in the form that Weka's J48 prints them, so that the two can be compared line by line."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tallyml import read_table

JAR = Path("/usr/share/java/weka.jar")
LINE = re.compile(r"((?:\|   )*)(?:(.+?) (<=|>|=) (.+?))?(?:: (.+) \(([\d.E]+)(?:/([\d.E]+))?\))?")


def parse(printout):
    """A tree's lines as (depth, column, operator, value, class, weight, errors)."""
    lines = []
    for line in printout.split("------------------\n")[1].split("Number of Leaves")[0].strip().splitlines():
        bars, column, operator, value, label, weight, errors = LINE.fullmatch(line).groups()
        value = float(value) if operator in ("<=", ">") else value
        lines.append(
            (len(bars) // 4, column, operator, value, label, weight and float(weight), label and float(errors or 0))
        )
    return lines


def run(path, *options):
    command = ["java", "-cp", JAR, "weka.classifiers.trees.J48", "-t", path, "-no-cv", *map(str, options)]
    return parse(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def lines_of(model, path):
    """The same for one of our trees, with the empty leaves that J48 lists, and as precise as it prints."""
    described, declared = json.loads(model.export("json")), read_table(path).declared
    nodes = described["nodes"]

    def outcome(node):
        if "branches" in node:
            return None, None, None
        weight = sum(node["counts"])
        return (
            node["prediction"],
            pytest.approx(weight, abs=0.00501),
            pytest.approx(weight - max(node["counts"]), abs=0.00501),
        )

    def below(node, depth):
        branches, column = node.get("branches", []), node.get("column")
        by_value = {branch["values"][0]: branch["node"] for branch in branches if "values" in branch}
        tests = (
            [("=", value, by_value.get(value)) for value in declared[column]]
            if by_value
            else [
                (branch["operator"], pytest.approx(branch["threshold"], abs=5.1e-7), branch["node"])
                for branch in branches
            ]
        )
        for operator, value, child in tests:
            yield (
                depth,
                column,
                operator,
                value,
                *((node["prediction"], 0, 0) if child is None else outcome(nodes[child])),
            )
            yield from () if child is None else below(nodes[child], depth + 1)

    return list(below(nodes[0], 0)) or [(0, None, None, None, *outcome(nodes[0]))]
