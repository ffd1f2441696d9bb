"""Trees as loops over tables of nodes.

ONNX's own tree operators compare no 64-bit integers, and cannot share a row among branches as C4.5 does.
"""

import numpy as np

from tallyml.data.batch import UNSEEN
from tallyml.data.keys import HIGHEST, numbers_of
from tallyml.export.onnx.graph import DOUBLE, INT, Graph, sequence, tensor
from tallyml.export.onnx.inputs import read, type_of
from tallyml.trees.blending import adding_order
from tallyml.trees.members import ALL_BRANCHES, NO_BRANCH
from tallyml.trees.model import TreeModel


class Cells:
    """The used columns end to end."""

    def __init__(self, graph: Graph, model: TreeModel, used: list[int]) -> None:
        features = [model.schema.features[index] for index in used]
        columns = [read(graph, column, model.schema.conventions.missing) for column in features]
        self.doubles, self.integers = (graph("Concat", *own, axis=0) for own in zip(*columns, strict=True))
        self.rows, self.count = graph.positions(features[0].name), graph("Size", features[0].name)
        self.used, self.span = used, max(len(column.categories) for column in features) - UNSEEN
        self.whole = np.array([type_of(column) != DOUBLE for column in features])
        self.wide = np.array([column.wide_integer for column in features])


class TreeGraph:
    def __init__(self, graph: Graph, model: TreeModel, cells: Cells) -> None:
        self.graph, self.model, self.cells = graph, model, cells
        tree, constant = model.tree, graph.constant
        column = np.searchsorted(cells.used, tree.column)
        cuts = tree.threshold != HIGHEST
        doubles, whole = np.where(cuts, numbers_of(tree.threshold * cuts), np.inf), cells.whole[column]
        ticks = np.floor(np.where(cuts & whole & ~cells.wide[column], doubles, 0)).astype(np.int64)
        self.start = graph("Mul", column, cells.count)
        self.double_cut = constant(np.where(whole, np.inf, doubles))
        self.integer_cut = constant(np.select([~(cuts & whole), cells.wide[column]], [HIGHEST, tree.threshold], ticks))
        self.compares = constant((tree.n_children > 0) & (tree.n_routes == 0))
        self.gap_branch, self.first_child = constant(tree.gap_branch), constant(tree.first_child)
        self.answers = constant(model.node_probabilities)
        owners = np.repeat(np.arange(len(tree)), tree.n_routes)
        self.routes = dict(
            zip((owners * cells.span + tree.route_code).tolist(), tree.route_branch.tolist(), strict=True)
        )
        for node in np.flatnonzero((tree.n_routes > 0) & (tree.gap_branch == ALL_BRANCHES)).tolist():
            self.routes[node * cells.span + UNSEEN] = ALL_BRANCHES
        self.routed = constant(tree.n_routes > 0) if self.routes else ""
        state = [(graph("Mul", cells.rows, 0), tensor(INT)), (cells.rows, tensor(INT))]
        self.stops = graph.repeat(state, self._walk)[0]
        """The node at which each row stops, or is first shared."""

    def _branch(self, g: Graph, rows: str, nodes: str) -> str:
        at = g("Add", g("Gather", self.start, nodes), rows)
        doubles, integers = g("Gather", self.cells.doubles, at), g("Gather", self.cells.integers, at)
        above = g("Greater", doubles, g("Gather", self.double_cut, nodes))
        above = g("Or", above, g("Greater", integers, g("Gather", self.integer_cut, nodes)))
        branch = g("Where", g("Gather", self.compares, nodes), g("Cast", above, to=INT), NO_BRANCH)
        if self.routes:
            routed = g("Gather", self.routed, nodes)
            key = g("Add", g("Mul", nodes, self.cells.span), g("Where", routed, integers, 0))
            branch = g("Where", routed, g.encoded(key, self.routes, NO_BRANCH, "int64s"), branch)
        return g("Where", g("IsNaN", doubles), g("Gather", self.gap_branch, nodes), branch)

    def _walk(self, g: Graph, stops: str, rows: str) -> tuple[str, list[str]]:
        """The rows that still move take a step."""
        nodes = g("Gather", stops, rows)
        branch = self._branch(g, rows, nodes)
        moves = g("GreaterOrEqual", branch, 0)
        rows, children = (
            g("Compress", own, moves) for own in (rows, g("Add", g("Gather", self.first_child, nodes), branch))
        )
        return g("Greater", g("Size", rows), 0), [g("ScatterElements", stops, rows, children), rows]

    def probabilities(self) -> str:
        """Shared rows spread level by level, and are added up again in the order of `trees/blending.py`."""
        graph, model = self.graph, self.model
        if not model.sharing:
            return graph("Gather", self.answers, self.stops)
        n_children, order, shares = map(graph.constant, (model.tree.n_children, adding_order(model.tree), model.shares))

        def down(g: Graph, rows: str, nodes: str, ends: str, owners: str, parts: str) -> tuple[str, list[str]]:
            branch = self._branch(g, rows, nodes)
            shared = g("Equal", branch, ALL_BRANCHES)
            counts = g(
                "Where", shared, g("Gather", n_children, nodes), g("Cast", g("GreaterOrEqual", branch, 0), to=INT)
            )
            # Each piece's owner is the number of entries whose pieces all come before it.
            after, total = g("CumSum", counts, 0), g("ReduceSum", counts)
            marks = g("Expand", 0, g("Add", total, 1))
            marks = g("ScatterElements", marks, after, g("Expand", 1, g("Shape", after)), reduction="add")
            owner = g("Slice", g("CumSum", marks, 0), [0], total)
            place = g("Sub", g.positions(owner), g("Gather", g("Sub", after, counts), owner))
            first, is_shared = g("Gather", g("Gather", self.first_child, nodes), owner), g("Gather", shared, owner)
            children = g(
                "Where",
                is_shared,
                g("Gather", order, g("Add", first, place)),
                g("Add", first, g("Gather", branch, owner)),
            )
            level = (
                g("Where", g("Equal", counts, 0), nodes, -1),
                owner,
                g("Where", is_shared, g("Gather", shares, children), 1.0),
            )
            lists = [g("SequenceInsert", *pair) for pair in zip((ends, owners, parts), level, strict=True)]
            return g("Greater", g("Size", owner), 0), [g("Gather", rows, owner), children, *lists]

        lists = [(graph("SequenceEmpty", dtype=kind), sequence(kind)) for kind in (INT, INT, DOUBLE)]
        levels = graph.repeat([(self.cells.rows, tensor(INT)), (self.stops, tensor(INT)), *lists], down)[2:]
        n_classes = len(model.schema.classes)
        answers = graph("Concat", self.answers, np.zeros((1, n_classes)), axis=0)  # The last is for those that go on.

        def up(g: Graph, left: str, below: str) -> tuple[str, list[str]]:
            left = g("Sub", left, 1)
            ends, owner, parts = (g("SequenceAt", own, left) for own in levels)
            pieces = g("Mul", g("Unsqueeze", parts, [1]), below)
            places = g("Expand", g("Unsqueeze", owner, [1]), g("Shape", pieces))
            return g("Greater", left, 0), [
                left,
                g("ScatterElements", g("Gather", answers, ends), places, pieces, reduction="add"),
            ]

        start = [
            (graph("SequenceLength", levels[0]), tensor(INT, 0)),
            (graph.constant(np.zeros((0, n_classes))), tensor(DOUBLE, 2)),
        ]
        return graph.repeat(start, up)[1]
