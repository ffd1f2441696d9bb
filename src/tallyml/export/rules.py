"""Trees as numbered rules, which a reader can apply to any row without the tree."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.data.model import Model
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import node_calls, trees_of
from tallyml.export.conditions import Path, Paths, feature_names, quoted, spell_set
from tallyml.export.text import spell_call, spell_rows
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

MOST_NODES = 200_000
MOST_CHARACTERS = 50_000_000


def as_rules(fitted: Fitted, positive: Any = None, threshold: float | None = None) -> str:
    """Rules have the numbers that `explain` and SQL give. With `positive`, each states that class's probability."""
    model = fitted.model
    call, nodes = Call.of(model.schema, positive, threshold), sum(len(own.tree) for own in trees_of(model))
    if nodes > MOST_NODES:
        raise _too_large(f"It has {nodes:,} nodes, and the limit is {MOST_NODES:,}")
    paragraphs, size = [], 0
    for lines in _paragraphs(model, call):
        paragraphs.append("\n".join(lines) + "\n")
        if (size := size + len(paragraphs[-1])) > MOST_CHARACTERS:
            raise _too_large(f"They would pass the limit of {MOST_CHARACTERS:,} characters")
    return "\n".join(paragraphs)


def _too_large(reason: str) -> TallyError:
    return TallyError(
        f"This model is too large to write as rules. {reason}. Train a smaller one, with max_depth or "
        "min_samples_leaf, or choose the format 'json', which grows only as the tree does."
    )


def _paragraphs(model: Model, call: Call) -> Iterator[list[str]]:
    trees, names = trees_of(model), feature_names(model.schema)
    yield list(_how_to_read(model, call, names))
    for number, tree in enumerate(trees, 1):
        if isinstance(model, BaggedModel):
            yield [f"Tree {number} of {len(trees)}"]
        yield from _Rules(tree, names, call, isinstance(model, BaggedModel)).paragraphs()


def _how_to_read(model: Model, call: Call, names: list[str]) -> Iterator[str]:
    schema, trees, bagged = model.schema, trees_of(model), isinstance(model, BaggedModel)
    sharing = any(tree.sharing for tree in trees)
    yield f"Rules for {quoted(schema.target)}, which is one of {spell_set(map(spell, schema.classes))}."
    yield f"Each row meets exactly one rule{' of each tree' * bagged}. A gap meets only a condition that says so."
    if sharing or bagged:
        yield f"A rule's probabilities are its counts, plus {spell(trees[0].smoothing)} for each class, over their sum."
    if sharing:
        yield "To blend, add up the probabilities of the rules with counts that the row meets, if gaps may meet the"
        yield "conditions that have a share in brackets. Multiply each rule's by the shares of those gaps."
    if isinstance(model, BaggedModel) and model.voting:
        yield "Each tree votes for its likeliest class. A class's probability is its share of the votes."
    elif bagged:
        yield "A class's probability is its mean over the trees."
    if call.threshold is not None:
        yield spell_call(schema, call, quoted)
    elif sharing or bagged:
        yield "The prediction is the likeliest class, and of equals the first."
    if sharing and (listed := [index for index in model.used.tolist() if schema.features[index].categories]):
        yield "A value counts as a gap unless it is one of these:"
        yield from (f"  {names[index]} in {spell_set(schema.features[index].categories)}" for index in listed)


class _Rules:
    """Those of one tree."""

    def __init__(self, model: TreeModel, names: list[str], call: Call, bagged: bool) -> None:
        self.model, self.names, self.positive, self.counted = model, names, call.positive, bagged or model.sharing
        self.classes = [quoted(spell(label)) for label in model.schema.classes]
        # A threshold is for the trees together.
        self.called = model.node_classes if bagged else node_calls(model, call)
        self.weights = model.tree.counts / model.tree.unit
        self.totals = self.weights.sum(axis=1).tolist()

    def paragraphs(self) -> Iterator[list[str]]:
        tree, paths, has_heading = self.model.tree, Paths(self.model), False
        for number, node in enumerate(np.argsort(tree.rule_numbers).tolist(), 1):
            stopping, shared = paths.stopping_at(node), paths.shared_at(node)
            if tree.n_children[node] and (stopping or shared) and not has_heading:
                has_heading = True
                yield ["For gaps and values that the tree has no branch for:"]
            if stopping is not None:
                yield [f"Rule {number}", *self._conditions(stopping), *self._outcome(node)]
            if shared is not None:
                yield [f"Rule {number}", *self._conditions(shared), "  then blend the rules"]

    def _conditions(self, path: Path) -> Iterator[str]:
        for place, (column, own) in enumerate(path.items()):
            share = f"  [gap: {own.gap!r}]" if 0 < own.gap < 1 else ""
            yield f"  {'and' if place else 'if'}".ljust(7) + own.spell(self.names[column]) + share

    def _outcome(self, node: int) -> Iterator[str]:
        weights, total, called = self.weights[node], self.totals[node], self.called[node]
        support = f"support {spell_rows(total)} rows ({total / self.totals[0]:.1%})"
        if self.model.tree.n_children[node]:
            support = f"as for the {spell_rows(total)} rows that reached this split"
        line = f"  then {self.classes[called]}: {support}, confidence {weights[called] / total:.1%}"
        if self.positive is not None:
            line += f", probability of {self.classes[self.positive]} "
            line += f"{self.model.node_probabilities[node, self.positive]:.4g}"
        yield line
        if self.counted:
            counts = ((self.classes[k], spell(weights.item(k))) for k in weights.nonzero()[0])
            yield "       counts " + ", ".join(f"{name}: {count}" for name, count in counts)
