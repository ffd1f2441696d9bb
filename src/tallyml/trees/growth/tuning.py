"""Choices that change how fast a tree grows, and never the tree. Tests and benchmarks force them."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """None leaves a choice to the rule that estimates whether it pays."""

    most_bins: int | None = None
    task_rows: int | None = None
    """The rows from which down a node is finished within one task."""
    fetch_rows: int | None = None
    """The most values that a node fetches in a pass without first counting finer parts."""
    subtraction: bool = True
    two_levels: bool | None = None
    drop_rows: bool | None = None
    sparse_counts: bool | None = None
    by_entries: bool | None = None


tuning: ContextVar[Tuning] = ContextVar("tuning", default=Tuning())  # noqa: B039
