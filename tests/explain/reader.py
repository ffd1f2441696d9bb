"""Applies exported rules as their opening lines tell a reader to. It sees nothing but the text."""

import ast
import math
import re
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w[^,:{}<>=!]*?)"""
VALUE = r"-?inf|[-\d][-+\d:.e ]*?"
TEST = re.compile(
    rf"(?:(?P<low>{VALUE}) < )?(?P<name>{TEXT}) (?P<operator><=|>|=|!=|not in|in|is) (?P<operand>{TEXT}|{VALUE}|{{.*}})"
    r"(?P<gaps> or missing)?(?:  \[gap: (?P<share>\S+)\])?"
)


def text_of(written):
    return ast.literal_eval(written) if written[0] in "'\"" else written


def set_of(written):
    return [text_of(value) for value in re.findall(rf"({TEXT})(?:, |}}$)", written[1:])]


def number_of(written):
    if re.match(r"\d{4}-", written):
        return datetime.fromisoformat(written)
    return int(written) if written.lstrip("-").isdigit() else float(written)


def weight(test, row, blending=False):
    """1 or 0 as a row meets a condition or not; in a blend, the share of a gap."""
    value, operator, operand = row[text_of(test["name"])], test["operator"], test["operand"]
    if value is None:
        return (
            float(test["share"]) if blending and test["share"] else bool(test["gaps"] or test[0].endswith("is missing"))
        )
    if operator == "is":
        return operand == "present"
    if operator in ("=", "!="):
        return (value == text_of(operand)) == (operator == "=")
    if operator in ("in", "not in"):
        return (value in set_of(operand)) == (operator == "in")
    above = test["low"] is None or value > number_of(test["low"])
    return above and (value <= number_of(operand)) == (operator == "<=")


@dataclass
class Rule:
    number: int
    tests: list = field(default_factory=list)
    label: str | None = None
    """None for a blend."""
    counts: dict = field(default_factory=dict)
    outcome: str = ""

    def weight(self, row, blending=False):
        return math.prod(weight(test, row, blending) for test in self.tests)


class Reader:
    def __init__(self, text):
        self.preface, *paragraphs = text.split("\n\n")
        self.classes = set_of(re.search(r"one of ({.*})\.", self.preface)[1])
        self.known = {text_of(t["name"]): set_of(t["operand"]) for t in map(TEST.fullmatch, self.said(r"(?m)^  (.*)"))}
        self.bagged = "of each tree" in self.preface
        self.trees = [] if self.bagged else [[]]
        for title, *lines in (paragraph.splitlines() for paragraph in paragraphs):
            if title.startswith("Tree"):
                self.trees.append([])
            elif title.startswith("Rule"):
                self.trees[-1].append(rule := Rule(int(title.split()[1])))
                for word, rest in ((line[:7].strip(), line[7:]) for line in lines):
                    if word in ("if", "and"):
                        rule.tests.append(TEST.fullmatch(rest))
                    elif word == "then" and rest != "blend the rules":
                        rule.label, rule.outcome = text_of(re.match(rf"({TEXT}): ", rest)[1]), rest
                    elif not word:
                        pairs = re.findall(rf"({TEXT}): ([^,]+)(?:, |$)", rest.removeprefix("counts "))
                        rule.counts = {text_of(name): float(count) for name, count in pairs}

    def said(self, pattern):
        return re.findall(pattern, self.preface)

    def cleaned(self, row):
        return {name: value if value in self.known.get(name, [value]) else None for name, value in row.items()}

    def rule_for(self, row, tree=0):
        row = self.cleaned(row)
        [rule] = [rule for rule in self.trees[tree] if rule.weight(row)]
        return rule

    def shares(self, row, tree=0):
        row = self.cleaned(row)
        return [(rule, share) for rule in self.trees[tree] if rule.counts and (share := rule.weight(row, True))]

    def probabilities(self, row):
        [smoothing], answers = self.said(r"plus (\S+) for each"), []
        for tree in range(len(self.trees)):
            met = self.rule_for(row, tree)
            answers.append(np.zeros(len(self.classes)))
            for rule, share in [(met, 1)] if met.label else self.shares(row, tree):
                counts = np.array([rule.counts.get(label, 0) for label in self.classes]) + float(smoothing)
                answers[-1] += share * counts / counts.sum()
        if self.said("Each tree votes"):
            answers = np.eye(len(self.classes))[np.argmax(answers, axis=1)]
        return np.mean(answers, axis=0)

    def predict(self, row):
        if not self.bagged and (label := self.rule_for(row).label):
            return label
        shares = self.probabilities(row)
        for positive, threshold in self.said(rf"prediction is ({TEXT}) if its probability is at least (\S+),"):
            place = self.classes.index(text_of(positive))
            shares[place] = 2 if shares[place] >= float(threshold) else -1
        return self.classes[shares.argmax()]
