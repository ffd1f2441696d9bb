"""C4.5 the slow and obvious way, with exact fractions for weights. See `naive` for the form of tables and trees."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from tests.trees.naive import by_category, entropy, first_best, is_categorical, scaled, tally, thresholds, weight_of

EPSILON = 1e-6


@dataclass
class Node:
    counts: dict
    column: int | None = None
    threshold: float | None = None
    children: dict = field(default_factory=dict)
    """By "<=" and ">", by "present", or by category; and by None for gaps."""

    def leaves(self):
        return [leaf for child in self.children.values() for leaf in child.leaves()] or [self]


def errors(counts):
    return sum(counts.values()) - max(counts.values())


def estimate(counts, confidence):
    n, e = float(sum(counts.values())), float(errors(counts))
    z = NormalDist().inv_cdf(float(np.float32(1) - np.float32(confidence)))

    def more(e):
        if e < 1:
            base = n * (1 - float(np.float32(confidence)) ** (1 / n))
            return base + e * (more(1) - base)
        if e + 0.5 >= n:
            return max(n - e, 0)
        p = (e + 0.5) / n
        return n * (p + z * z / (2 * n) + z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))) / (1 + z * z / n) - e

    return e + more(e) if n >= EPSILON else 0


class C45:
    def __init__(self, columns, y, weights, confidence, min_samples_leaf, prune, subtree_raising, missing):
        self.columns, self.y, self.least = columns, y, min_samples_leaf
        self.confidence, self.raising, self.sharing = confidence, subtree_raising, missing == "fractional"
        self.rows = [(row, Fraction(weight)) for row, weight in scaled(weights, len(y))]
        self.n_classes = len(tally(self.rows, y))
        values = [{column[row] for row, _ in self.rows} - {None} for column in columns]
        self.many = [is_categorical(own) and len(own) > 0.3 * weight_of(self.rows) - EPSILON for own in values]
        if all(many for many, own in zip(self.many, values, strict=True) if own):
            self.many = [False] * len(columns)
        self.values = values
        self.root = self.grow(self.rows)
        self.collapse(self.root)
        if prune:
            self.prune(self.root, self.rows)

    def info(self, rows):
        return entropy([float(weight) for weight in tally(rows, self.y).values()]) / math.log(2)

    def candidate(self, j, rows):
        """The gain, the ratio and the threshold of a column; None if it is no candidate."""
        column, total = self.columns[j], weight_of(rows)
        known = [(row, weight) for row, weight in rows if column[row] is not None]
        gaps = [(row, weight) for row, weight in rows if column[row] is None]
        before = self.info(known) if self.sharing else self.info(rows) - self.info(gaps)

        def saved(option):
            return before - sum(map(self.info, option[1]))

        def large(branches):
            return (
                sum(weight_of(branch) > self.least - EPSILON for branch in branches + [gaps] * (not self.sharing)) >= 2
            )

        if is_categorical(column):
            best = (None, [branch for _, branch in by_category(column, known)])
            if not large(best[1]):
                return None
            gain = saved(best) / total if saved(best) * weight_of(known) / total >= EPSILON else 0
        else:
            share = 0.1 * float(weight_of(known)) / self.n_classes
            side = self.least if share - self.least < EPSILON else min(share, 25)
            cuts = [
                (t, sides) for t, *sides in thresholds(column, known) if min(map(weight_of, sides)) > side - EPSILON
            ]
            cuts += [(math.inf, [known])] * large([known])
            if not cuts:
                return None
            best = first_best(cuts, lambda option: -saved(option), 1e-12 * total / math.log(2))
            gain = (saved(best) - math.log2(len(cuts))) / total
            if gain < EPSILON:
                return None
        spread = entropy([float(weight_of(branch)) for branch in [*best[1], gaps]]) / math.log(2)
        return gain, gain * total / spread if spread >= EPSILON else 0, best[0]

    def grow(self, rows):
        node = Node(tally(rows, self.y))
        if errors(node.counts) < EPSILON or weight_of(rows) < 2 * self.least - EPSILON:
            return node
        found = {j: candidate for j in range(len(self.columns)) if (candidate := self.candidate(j, rows))}
        gains = [gain for j, (gain, _, _) in found.items() if not self.many[j]]
        good = [
            j for j, (gain, ratio, _) in found.items() if gains and gain >= np.mean(gains) - 1e-3 and ratio >= EPSILON
        ]
        if good:
            node.column = first_best(good, lambda j: -found[j][1], 1e-12)
            node.threshold = found[node.column][2]
            if node.threshold not in (None, math.inf):
                here = {self.columns[node.column][row] for row, _ in rows} - {None}
                low, high = max(v for v in here if v <= node.threshold), min(v for v in here if v > node.threshold)
                limit = node.threshold + 1e-9 * (high - low)  # A decimal midpoint counts, however it was rounded.
                node.threshold = max(value for value in self.values[node.column] if value <= limit and value < high)
            node.children = {key: self.grow(own) for key, own in self.send(node, rows).items()}
        return node

    def send(self, node, rows):
        branches = {}
        for row, weight in rows:
            key = self.columns[node.column][row]
            if key is not None and node.threshold is not None:
                key = "present" if node.threshold == math.inf else "<=" if key <= node.threshold else ">"
            branches.setdefault(key, []).append((row, weight))
        gaps = branches.pop(None, []) if self.sharing else []
        known = weight_of(rows) - weight_of(gaps)
        return {
            key: own + [(row, weight * weight_of(own) / known) for row, weight in gaps] for key, own in branches.items()
        }

    def collapse(self, node):
        if sum(errors(leaf.counts) for leaf in node.leaves()) >= errors(node.counts) - 1e-3:
            node.column, node.children = None, {}
        for child in node.children.values():
            self.collapse(child)

    def tried(self, node, rows):
        if node is None or not node.children:
            return estimate(tally(rows, self.y), self.confidence)
        return sum(self.tried(node.children.get(key), own) for key, own in self.send(node, rows).items())

    def prune(self, node, rows):
        node.counts = tally(rows, self.y)
        if not node.children:
            return
        for key, own in self.send(node, rows).items():
            self.prune(node.children.setdefault(key, Node({})), own)
        children = [child for _, child in in_order(node)]
        heaviest = max(sum(child.counts.values()) for child in children)
        largest = [child for child in children if sum(child.counts.values()) > heaviest - EPSILON][-1]
        as_leaf = estimate(node.counts, self.confidence)
        as_it_is = sum(estimate(leaf.counts, self.confidence) for leaf in node.leaves())
        raised = self.tried(largest, rows) if self.raising else math.inf
        if as_leaf < min(as_it_is, raised) + 0.1 + EPSILON:
            node.column, node.children = None, {}
        elif raised < as_it_is + 0.1 + EPSILON:
            node.column, node.threshold, node.children = largest.column, largest.threshold, largest.children
            self.prune(node, rows)

    def probabilities(self, node, row):
        own = {label: count / sum(node.counts.values()) for label, count in node.counts.items()}
        if not node.children:
            return own
        value = row[node.column]
        if self.sharing and (value is None or (node.threshold is None and value not in self.values[node.column])):
            parts = [(sum(child.counts.values()), self.probabilities(child, row)) for child in node.children.values()]
            return {
                label: sum(w * part.get(label, 0) for w, part in parts) / sum(node.counts.values()) for label in own
            }
        if value is not None and node.threshold is not None:
            value = "present" if node.threshold == math.inf else "<=" if value <= node.threshold else ">"
        return self.probabilities(node.children[value], row) if value in node.children else own


def in_order(node):
    return sorted(node.children.items(), key=lambda item: (item[0] is None, item[0] or ""))


def as_tuples(node):
    def test(key):
        if key is None:
            return ("missing",)
        return ("in", key) if node.threshold is None else (key,) if key == "present" else (key, node.threshold)

    return node.counts, node.column, [(test(key), as_tuples(child)) for key, child in in_order(node)]
