"""A model as one SELECT that gives `predict`'s answer for each row of a table."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tallyml.base.errors import TallyError, listed
from tallyml.bayes.model import BayesModel
from tallyml.data.model import Model
from tallyml.data.vocabulary import spell
from tallyml.ensembles.model import BaggedModel
from tallyml.export.branches import node_calls, trees_of
from tallyml.export.sql import bayes
from tallyml.export.sql.dialects import Dialect, dialect_named
from tallyml.export.sql.inputs import Inputs
from tallyml.export.sql.query import CASE_DEPTH, Query, Term, case, combined
from tallyml.export.sql.trees import TreeTerms
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.models.multilabel import RelevanceModel
from tallyml.models.output import probability_name
from tallyml.models.registry import learner_of
from tallyml.trees.members import ALL_BRANCHES
from tallyml.trees.model import TreeModel

MOST_ARGUMENTS = 100
BLENDED = (
    "The probability of each class. A row with a gap goes down all branches, each with its share of the training rows."
)


class Answer(NamedTuple):
    prediction: Term
    probabilities: list[Term]
    rule: Term | None = None


def as_sql(
    fitted: Fitted,
    dialect: str = "duckdb",
    table: str = "data",
    keep: str | Sequence[str] = (),
    positive: Any = None,
    threshold: float | None = None,
    plain: bool = False,
) -> str:
    """`keep` names columns of the table to copy to the output. A `plain` query takes the columns to be clean."""
    model, schema, engine = fitted.model, fitted.model.schema, dialect_named(dialect)
    call, keep = Call.of(schema, positive, threshold), list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    names = ["prediction", *(f"is_{spell(label)}" for label in schema.classes if schema.multilabel)]
    names += [*map(probability_name, schema.classes), *["rule"] * isinstance(model, TreeModel)]
    _check_names(engine, keep, names)
    query = Query(engine, table, keep, names)
    query.check_width(len(model.used))
    inputs = Inputs(query, schema, model.used.tolist(), set(_shares_gaps(model)), plain)
    if isinstance(model, RelevanceModel):
        terms = _labels(model, inputs, call)
    else:
        answer = _answer(model, inputs, call)
        terms = [answer.prediction, *answer.probabilities, *filter(None, [answer.rule])]
    heading = f"tallyml model {fitted.fingerprint} ({learner_of(fitted.params).name}), for {engine.title}"
    return query.written(heading, dict(zip(names, terms, strict=True)))


def _check_names(dialect: Dialect, keep: list[str], outputs: list[str]) -> None:
    seen: dict[str | bytes, str] = {}
    for number, name in enumerate([*keep, *outputs]):
        if not isinstance(name, str):
            raise TallyError(f"keep holds {name!r}. Give the names of columns.")
        dialect.quoted(name)
        other = seen.get(dialect.folded(name))
        if other in keep and number >= len(keep):
            raise TallyError(f"Cannot keep the column {other!r}: the output has one of that name. Rename it.")
        # Outputs that differ in case are never read by the query, and keep their spelling.
        if other is not None and (other in keep or dialect.name == "postgres"):
            raise TallyError(f"{dialect.title} cannot tell the columns {listed([other, name])} apart. Rename one.")
        seen[dialect.folded(name)] = name


def _shares_gaps(model: Model) -> Iterator[bool]:
    """For each split on categories."""
    for own in model.models if isinstance(model, RelevanceModel) else [model]:
        for tree in [] if isinstance(own, BayesModel) else [member.tree for member in trees_of(own)]:
            yield from (tree.gap_branch[tree.n_routes > 0] == ALL_BRANCHES).tolist()


def _answer(model: Model, inputs: Inputs, call: Call) -> Answer:
    query, labels = inputs.query, [inputs.dialect.label(label) for label in model.schema.classes]
    rule, note = None, "The probability of each class."
    if isinstance(model, BayesModel):
        scores = bayes.scores(model, inputs)
        best = _greatest(query, scores)
        shares = bayes.probabilities(inputs, scores, best, list(map(spell, model.schema.classes)))
        if call.threshold is None:
            return Answer(_likeliest(best, scores, labels), shares)
    elif isinstance(model, BaggedModel):
        roomy = len(query.keep) + query.width + len(model.trees) * len(labels) < inputs.dialect.most_columns // 2
        each = [_member(tree, inputs, number, model.voting, roomy) for number, tree in enumerate(model.trees, 1)]
        sums, count = (query.total(own) for own in zip(*each, strict=True)), inputs.dialect.number(float(len(each)))
        note = "The share of the trees that vote for each class." if model.voting else "The mean over the trees."
        shares = [own._replace(sql=f"{own.sql} / {count}") for own in sums]
    else:
        assert isinstance(model, TreeModel)
        tree, classes = TreeTerms(model, inputs), node_calls(model, call).tolist()
        rule = tree.rule("rule number", classes)
        if not model.sharing:
            return Answer(tree.lookup(rule, [labels[k] for k in classes]), _looked_up(tree, rule), rule)
        shares, note = [tree.blended(k) for k in range(len(labels))], BLENDED
    shares = [query.column(f"share {spell(k)}", own, note) for k, own in zip(model.schema.classes, shares, strict=True)]
    return Answer(_called(query, shares, labels, call), shares, rule)


def _looked_up(tree: TreeTerms, rule: Term) -> list[Term]:
    return [tree.lookup(rule, list(map(tree.dialect.number, own))) for own in tree.model.node_probabilities.T.tolist()]


def _member(model: TreeModel, inputs: Inputs, number: int, voting: bool, roomy: bool) -> list[Term]:
    """What one of several trees adds to each class. Sums get columns of their own if the query is `roomy`."""
    tree, query, codes = TreeTerms(model, inputs), inputs.query, list(map(str, range(len(model.schema.classes))))
    if model.sharing:
        shares = [tree.blended(k) for k in range(len(codes))]
        if voting or roomy:
            named = zip(map(spell, model.schema.classes), shares, strict=True)
            shares = [query.column(f"tree {number} {label}", own, BLENDED) for label, own in named]
        if not voting:
            return shares
        vote = _called(query, shares, codes, Call())
    else:
        rule = tree.rule(f"tree {number} rule")
        if not voting:
            return _looked_up(tree, rule)
        vote = tree.lookup(rule, list(map(str, model.node_classes.tolist())))
    vote = query.column(f"tree {number} vote", vote, "The class that each tree votes for, counted from 0.")
    return [Term(f"CASE {vote.sql} WHEN {code} THEN 1 ELSE 0 END", vote.step, CASE_DEPTH) for code in codes]


def _greatest(query: Query, columns: list[Term]) -> Term:
    while len(columns) > 1:
        groups = [columns[first : first + MOST_ARGUMENTS] for first in range(0, len(columns), MOST_ARGUMENTS)]
        calls = [
            combined(f"{query.dialect.greatest}({', '.join(own.sql for own in group)})", group) for group in groups
        ]
        columns = [
            query.column("best", c, "The likeliest class has this.") if len(group) > 1 else group[0]
            for c, group in zip(calls, groups, strict=True)
        ]
    return columns[0]


def _likeliest(best: Term, columns: list[Term], labels: list[str], first: Sequence[str] = ()) -> Term:
    """Of equals the first."""
    lines = [f"WHEN {own.sql} = {best.sql} THEN {label}" for own, label in zip(columns, labels, strict=True)]
    return Term(case([*first, *lines]), best.step, CASE_DEPTH)


def _called(query: Query, shares: list[Term], labels: list[str], call: Call) -> Term:
    if (at := call.positive) is None or call.threshold is None or len(labels) == 1:
        return _likeliest(_greatest(query, shares), shares, labels)
    reached = f"WHEN {shares[at].sql} >= {query.dialect.number(call.threshold)} THEN {labels[at]}"
    others = shares[:at] + shares[at + 1 :]
    term = _likeliest(_greatest(query, others), others, labels[:at] + labels[at + 1 :], [reached])
    return term._replace(step=max(term.step, shares[at].step))


def _labels(model: RelevanceModel, inputs: Inputs, call: Call) -> list[Term]:
    """The tags, then a mark for each label, then its probability."""
    query, names, marks, shares = inputs.query, list(map(spell, model.schema.classes)), [], []
    for label, (name, own) in enumerate(zip(names, model.models, strict=True)):
        answer = _answer(own, inputs, Call(1, call.threshold) if label == call.positive else Call())
        marks.append(query.column(f"has {name}", answer.prediction, "1 for a row that has the label."))
        shares.append(answer.probabilities[1])
    tags = [
        Term(
            f"CASE {mark.sql} WHEN 1 THEN {query.dialect.string(';' + name)} WHEN 0 THEN '' END", mark.step, CASE_DEPTH
        )
        for mark, name in zip(marks, names, strict=True)
    ]
    joined = query.total(tags, "||")
    return [joined._replace(sql=f"SUBSTR({joined.sql}, 2)"), *marks, *shares]
