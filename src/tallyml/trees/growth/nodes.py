"""A draft as kernels write it."""

from tallyml.base.jit import as_int, inline
from tallyml.base.struct import I32, I64, Struct
from tallyml.trees.growth.draft import LEAF, ROUTE_FIELDS, TEST_FIELDS, Draft
from tallyml.trees.members import NO_BRANCH, Members, Split, tally


class Nodes(Struct):
    n_classes: int
    size: int
    capacity: int
    routes: int
    route_capacity: int
    column: I32
    first_child: I32
    n_children: I32
    gap_branch: I32
    below: I64
    above: I64
    first_route: I64
    n_routes: I32
    counts: I64
    route_code: I32
    route_branch: I32


def nodes_of(draft: Draft) -> Nodes:
    """A copy, with no room to spare."""
    size, routes = len(draft.column), len(draft.route_code)
    arrays = {name: array.copy() for name, array in vars(draft).items()}
    return Nodes(
        n_classes=draft.counts.shape[1], size=size, capacity=size, routes=routes, route_capacity=routes, **arrays
    )


def make_room_for(nodes: Nodes, more: int) -> None:
    """Room for so many more nodes, and as many routes."""
    if nodes.size + more > nodes.capacity:
        nodes.capacity = 2 * (nodes.size + more) + 4096
        nodes.enlarge(nodes.capacity, *TEST_FIELDS)
        nodes.enlarge(nodes.capacity * nodes.n_classes, "counts")
    if nodes.routes + more > nodes.route_capacity:
        nodes.route_capacity = 2 * (nodes.routes + more) + 4096
        nodes.enlarge(nodes.route_capacity, *ROUTE_FIELDS)


def draft_of(nodes: Nodes) -> Draft:
    arrays = {name: getattr(nodes, name)[: nodes.size].copy() for name in TEST_FIELDS}
    arrays |= {name: getattr(nodes, name)[: nodes.routes].copy() for name in ROUTE_FIELDS}
    return Draft(**arrays, counts=nodes.counts[: nodes.size * nodes.n_classes].reshape(nodes.size, -1).copy())


@inline
def has_room_for(nodes: Nodes, more: int) -> bool:
    return nodes.size + more <= nodes.capacity and nodes.routes + more <= nodes.route_capacity


@inline
def make_leaf(nodes: Nodes, node: int) -> None:
    nodes.column[node], nodes.gap_branch[node] = LEAF, NO_BRANCH
    nodes.first_child[node] = nodes.n_children[node] = nodes.first_route[node] = nodes.n_routes[node] = 0
    nodes.below[node] = nodes.above[node] = 0


@inline
def begin_as_leaf(nodes: Nodes, node: int, members: Members, start: int, stop: int, totals: I64) -> None:
    """Count a range of members into `totals`, and into a node that has no test yet."""
    for label in range(nodes.n_classes):
        totals[label] = 0
    tally(members, start, stop, totals, as_int(0))
    for label in range(nodes.n_classes):
        nodes.counts[node * nodes.n_classes + label] = totals[label]
    make_leaf(nodes, node)


@inline
def record_test(nodes: Nodes, node: int, split: Split, members: Members) -> None:
    """After `partition`. The node's children are to be the next nodes."""
    nodes.column[node], nodes.gap_branch[node] = split.column, split.gap_branch
    nodes.first_child[node], nodes.n_children[node] = nodes.size, split.n_branches
    nodes.below[node], nodes.above[node] = members.below, members.above
