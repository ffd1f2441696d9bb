"""A few words for writing ONNX graphs: `graph("Add", a, 1)` adds a node and returns the name of its result."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INT, DOUBLE, TEXT, BOOL = TensorProto.INT64, TensorProto.DOUBLE, TensorProto.STRING, TensorProto.BOOL
OPSETS = {"": 20, "ai.onnx.ml": 2}


class Graph:
    def __init__(self, taken: Collection[str] = (), outer: Graph | None = None) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = outer.constants if outer else []
        self.names: Iterator[str] = outer.names if outer else (name for n in count() if (name := f"v{n}") not in taken)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """An input that is not a name is a constant."""
        outputs = [next(self.names) for _ in range(results)]
        given = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, given, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self.constants.append(
            numpy_helper.from_array(array.astype(np.int64) if array.dtype.kind == "i" else array, next(self.names))
        )
        return str(self.constants[-1].name)

    def encoded(self, values: str, table: dict[Any, int], default: int, kind: str = "strings") -> str:
        """Each value's number in a table."""
        if not table:
            return self("Expand", default, self("Shape", values))
        keys = {f"keys_{kind}": list(table)}
        return self(
            "LabelEncoder",
            values,
            domain="ai.onnx.ml",
            values_int64s=list(table.values()),
            default_int64=default,
            **keys,
        )

    def positions(self, values: str) -> str:
        return self("Range", 0, self("Size", values), 1)

    def repeat(
        self, state: Sequence[tuple[str, Any]], body: Callable[..., tuple[str, list[str]]], going: Any = True
    ) -> list[str]:
        """`body` takes a graph and the state, and gives whether to go on and the next state. The state has types."""
        inner = Graph(outer=self)
        scalars = [helper.make_tensor_type_proto(kind, []) for kind in (INT, BOOL)]
        types = [*scalars, *(kind for _, kind in state)]
        names = [next(self.names) for _ in types]
        again, results = body(inner, *names[2:])
        outputs = [inner("Identity", name) for name in [again, *results]]
        given, made = (
            [helper.make_value_info(*pair) for pair in zip(*sides, strict=True)]
            for sides in ((names, types), (outputs, types[1:]))
        )
        graph = helper.make_graph(inner.nodes, next(self.names), given, made)
        return self.several(len(state), "Loop", "", going, *(name for name, _ in state), body=graph)


def tensor(kind: int, rank: int = 1) -> Any:
    return helper.make_tensor_type_proto(kind, [None] * rank)


def sequence(kind: int) -> Any:
    return helper.make_sequence_type_proto(tensor(kind))
