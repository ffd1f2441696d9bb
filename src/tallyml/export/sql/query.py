"""A query as a chain of steps, each adding columns to the rows of the one before. No step joins, so rows keep order.

Engines limit how deep an expression may nest. One that would go deeper becomes a column of an earlier step.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tallyml.base.errors import TallyError
from tallyml.export.sql.dialects import NAME_BREAK, Dialect

CASE_DEPTH = 6
"""The entries that a CASE keeps on SQLite's parser stack, which holds 100, while it reads a branch."""
LONGEST_SUM = 100
PART = "Parts of what follows, which is too much for one expression."
SOURCE = 0
"""The table itself, as a step."""


class Term(NamedTuple):
    sql: str
    step: int
    """The last one that it reads a column of."""
    depth: int = 0


def indented(sql: str) -> str:
    return sql.replace("\n", "\n  ")


def case(lines: Iterable[str], subject: str = "") -> str:
    return f"CASE {subject}".rstrip() + "".join("\n  " + indented(line) for line in lines) + "\nEND"


def brief(lines: Iterable[str]) -> str:
    """A CASE with a line for each WHEN, and no more."""
    return "CASE " + "\n  ".join(lines).replace("\n  ELSE ", " ELSE ") + " END"


def combined(sql: str, parts: Sequence[Term], depth: int = 0) -> Term:
    return Term(sql, max(part.step for part in parts), max(part.depth for part in parts) + depth)


class Query:
    def __init__(self, dialect: Dialect, table: str, keep: Sequence[str], outputs: Sequence[str]) -> None:
        self.dialect, self.keep, self._table = dialect, keep, dialect.table_parts(table)
        self._steps: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """Each step's columns, under the comment that they share."""
        self._taken = {name.casefold() for name in [*keep, *outputs, self._table[-1], "data"]}
        self.width = 0
        """How many columns the steps have."""
        self._tries: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        """A name that nothing else has, and that every engine takes whole."""
        stem = name = re.sub(r"[^\w .()/-]", "_", wish).encode()[:50].decode(errors="ignore") or "_"
        while name.casefold() in self._taken:
            self._tries[stem] += 1
            name = f"{stem}_{self._tries[stem]}"
        self._taken.add(name.casefold())
        return self.dialect.quoted(name)

    def column(self, wish: str, term: Term, note: str) -> Term:
        name = self.fresh(wish)
        self._steps[term.step + 1][note].append(f"{term.sql} AS {name}")
        self.width += 1
        return Term(name, term.step + 1)

    def shallow(self, term: Term, more: int) -> Term:
        """The same value, with room to nest it `more` deeper."""
        return term if term.depth + more <= self.dialect.room else self.column("part", term, PART)

    def total(self, terms: Sequence[Term], operator: str = "+") -> Term:
        """From left to right, in brackets."""
        terms = [self.shallow(term, 3) for term in terms]
        parts: list[Term] = []
        for term in terms:
            if len(parts) == LONGEST_SUM:
                parts = [self.column("so_far", self.total(parts, operator), PART)]
            parts.append(term)
        if len(parts) == 1 and "\n" not in parts[0].sql:
            return parts[0]
        sql = indented("(\n" + f"\n{operator} ".join(part.sql for part in parts)) + "\n)"
        return combined(sql, parts, 3 + len(parts) // 4 * (len(parts) > 16))

    def written(self, heading: str, outputs: dict[str, Term]) -> str:
        dialect, steps = self.dialect, sorted(self._steps)
        self._check(len(steps), dialect.most_steps, "steps")
        self.check_width(max(self.width, len(outputs)))
        source, parts = ".".join(map(dialect.quoted, self._table)) + " AS data", list[str]()
        kept = [dialect.quoted(name, "data.") for name in self.keep]
        for step in steps:
            name = self.fresh(f"step_{step}")
            columns = [f"-- {note}\n" + ",\n".join(own) for note, own in self._steps[step].items()]
            select = _select([*(["*"] if parts else kept), *columns], source)
            parts.append(f"{name} AS (" + indented(f"\n{select}\n{dialect.fence}".rstrip()) + "\n)")
            source = name
        shown = [dialect.quoted(name) for name in self.keep] if parts else kept
        shown += [f"{term.sql} AS {dialect.quoted(name)}" for name, term in outputs.items()]
        sql = f"-- {heading}\n" + ("WITH " + ",\n".join(parts) + "\n") * bool(parts) + _select(shown, source) + "\n"
        self._check(len(sql.encode()), dialect.most_bytes, "bytes")
        return sql.replace(NAME_BREAK, "\n")

    def check_width(self, columns: int) -> None:
        self._check(len(self.keep) + columns, self.dialect.most_columns, "columns")

    def _check(self, needed: int, most: int, what: str) -> None:
        if needed > most:
            raise TallyError(
                f"This model is too large for {self.dialect.title}: its query needs {needed:,} {what}, and the limit "
                f"is {most:,}. Train on fewer columns, or smaller or fewer trees, or export trees as ONNX."
            )


def _select(columns: list[str], source: str) -> str:
    return indented(("SELECT " if columns[0] == "*" else "SELECT\n") + ",\n".join(columns)) + f"\nFROM {source}"
