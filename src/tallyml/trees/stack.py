"""A stack of nodes still to be visited, each with its range of members. Growing and pruning add fields of their own."""

from typing import Any

from tallyml.base.jit import inline
from tallyml.base.struct import F64, I32, I64, Struct
from tallyml.trees.members import Members, with_shared


class Stack(Struct):
    size: int
    capacity: int
    member_capacity: int
    members_wanted: int
    node: I32
    start: I64
    stop: I64
    # For a node with shared rows: those rows, its piece of them, and the free end of the members.
    shared_start: I64
    shared_stop: I64
    before: F64
    upto: F64
    free: I64

    def start_with(self, size: int, **values: Any) -> None:
        """Make so many entries all that it holds. Fields that are not given are zero."""
        self.size = size
        for name, array in self._held.items():
            array[:size] = values.get(name, 0)

    def make_room(self, members: Members, more: int) -> None:
        """Room for so many more entries, and for the members that `has_room` found wanting."""
        if self.size + more > self.capacity:
            self.capacity = 2 * (self.size + more) + 64
            self.enlarge(self.capacity, *self.array_fields)
        if self.members_wanted > len(members.row):
            members.enlarge(2 * self.members_wanted, "row", "weight")
        self.member_capacity = len(members.row)


@inline
def has_room(stack: Stack, more: int) -> bool:
    """Whether the top entry can take its shared rows, and so many more be pushed."""
    at = stack.size - 1
    shared = stack.shared_stop[at] - stack.shared_start[at]
    stack.members_wanted = stack.free[at] + stack.stop[at] - stack.start[at] + shared if shared else 0
    return stack.members_wanted <= stack.member_capacity and stack.size + more <= stack.capacity


@inline
def take_shared(stack: Stack, at: int, members: Members) -> None:
    """Move an entry that has shared rows to the free end of the members, together with its pieces of them."""
    first, last, free = stack.shared_start[at], stack.shared_stop[at], stack.free[at]
    if first < last:
        end = with_shared(members, stack.start[at], stack.stop[at], first, last, stack.before[at], stack.upto[at], free)
        stack.start[at], stack.stop[at], stack.free[at], stack.shared_stop[at] = free, end, end, first
