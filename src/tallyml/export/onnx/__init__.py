"""Trees as an ONNX graph that takes raw columns by name, and gives `predict`'s answer."""

import json
from functools import reduce
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.base.version import __version__
from tallyml.export.branches import trees_of
from tallyml.models.call import Call
from tallyml.models.fitted import Fitted
from tallyml.trees.model import TreeModel

try:
    from onnx import helper
except ImportError:
    raise TallyError("ONNX export needs the onnx package. Install it with: pip install 'tallyml[onnx]'") from None

from tallyml.export.onnx.graph import DOUBLE, INT, OPSETS, Graph
from tallyml.export.onnx.inputs import type_of
from tallyml.export.onnx.trees import Cells, TreeGraph

MOST_BYTES = 2**31 - 2**26
"""What one protocol buffer holds, less some for all but the nodes."""


def as_onnx(fitted: Fitted, positive: Any = None, threshold: float | None = None) -> bytes:
    model, schema, trees = fitted.model, fitted.model.schema, trees_of(fitted.model)
    call, n_classes = Call.of(schema, positive, threshold), len(schema.classes)
    names = [column.name for column in schema.features]
    if "" in names:
        raise TallyError("An ONNX input needs a name, and a column has none. Name it, and train again.")
    size = sum(len(own.tree) * (70 + 8 * n_classes) + 30 * len(own.tree.route_code) for own in trees)
    if size > MOST_BYTES:
        raise TallyError(
            f"This model is too large for ONNX: it needs {size:,} bytes, of at most 2 GB. Train smaller trees."
        )
    graph = Graph(taken := set(names))
    cells = Cells(graph, trees[0], model.used.tolist() or [0])
    members = [TreeGraph(graph, tree, cells) for tree in trees]
    answers = [member.probabilities() for member in members]
    if getattr(model, "voting", False):
        votes = (graph("Equal", graph("ArgMax", own, axis=1), np.arange(n_classes)) for own in answers)
        answers = [graph("Cast", own, to=DOUBLE) for own in votes]
    # One count a class, as a runtime might turn division by a single number into a product, which rounds otherwise.
    shares = graph("Div", reduce(lambda a, b: graph("Add", a, b), answers), np.full(n_classes, float(len(trees))))
    labels = np.array(schema.classes, object if isinstance(schema.classes[0], str) else None)
    results = {
        "prediction": (
            graph("Gather", labels, _called(graph, shares, n_classes, call)),
            helper.np_dtype_to_tensor_dtype(labels.dtype),
            [],
        ),
        "probabilities": (shares, DOUBLE, [n_classes]),
    }
    if isinstance(model, TreeModel):
        results["rule"] = graph("Gather", model.tree.rule_numbers, members[0].stops), INT, []
    outputs = []
    for name, (value, kind, shape) in results.items():
        while name in taken:  # Inputs and outputs share their names.
            name += "_"
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
    inputs = [helper.make_tensor_value_info(column.name, type_of(column), ["rows"]) for column in schema.features]
    written = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "tallyml", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        producer_name="tallyml",
        producer_version=__version__,
    )
    units = {column.name: column.unit for column in schema.features if column.unit}
    facts = {"fingerprint": fitted.fingerprint, "classes": json.dumps(schema.classes), "date_units": json.dumps(units)}
    helper.set_model_props(written, facts)
    return bytes(written.SerializeToString())


def _called(graph: Graph, shares: str, n_classes: int, call: Call) -> str:
    if call.threshold is None:
        return graph("ArgMax", shares, axis=1, keepdims=0)
    others = graph("Where", np.arange(n_classes) == call.positive, -1.0, shares)
    reached = graph("GreaterOrEqual", graph("Gather", shares, call.positive, axis=1), call.threshold)
    return graph("Where", reached, call.positive, graph("ArgMax", others, axis=1, keepdims=0))
