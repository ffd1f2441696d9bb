from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tallyml.base.errors import listed
from tallyml.base.text import aligned, counted
from tallyml.cli import console
from tallyml.cli.options import AsJson, Data, Reading, Target, target_of

if TYPE_CHECKING:
    from tallyml.data.inspection import Inspection

MOST_COLUMNS_SHOWN = 500


def inspect(data: Data, /, *, target: Target = None, as_json: AsJson = False, reading: Reading = Reading()) -> None:
    """Show a table's columns, their kinds and gaps, and the balance of its classes."""
    table = reading.open(data)
    from tallyml.data import inspection
    from tallyml.models.sources import engine_for

    with engine_for(table, reading.threads, reading.memory) as engine:
        found = inspection.inspect(table, target_of(table, target), engine)
    if as_json:
        console.write_json(asdict(found))
    else:
        console.write_lines(_lines(found))


def _lines(found: Inspection) -> Iterator[str]:
    yield f"{counted(found.rows, 'row')}, {counted(len(found.columns), 'column')}"
    yield ""
    rows = [
        (
            column["name"],
            column["kind"],
            "" if column["missing"] is None else f"{column['missing']:,}",
            _remark(column),
        )
        for column in found.columns[:MOST_COLUMNS_SHOWN]
    ]
    yield from aligned([("column", "kind", "missing", ""), *rows], right=[2])
    if len(found.columns) > len(rows):
        yield f"and {len(found.columns) - len(rows):,} more, which --json lists"
    if any(column.get("looks_like_codes") for column in found.columns):
        yield ""
        yield "Where whole numbers are codes and not amounts, name their columns in --categorical."
    yield ""
    if found.classes is None:
        yield f"The target {found.target!r} has too many different values to list."
    elif found.classes:
        total = sum(found.classes.values())
        balance = [(label, f"{count:,}", f"{count / total:.1%}") for label, count in found.classes.items()]
        yield from aligned([(found.target, "rows", "share"), *balance], right=[1, 2])


def _remark(column: dict[str, Any]) -> str:
    if "categories" in column:
        more = ", ..." * (column["categories"] > len(column["examples"]))
        return f"{column['categories']:,} values: {listed(column['examples'])}{more}"
    return "looks like codes" if column.get("looks_like_codes") else column.get("reason", "")
