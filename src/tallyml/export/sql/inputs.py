"""The first steps of a query: each column is read as `predict` reads it, and every kind of gap becomes NULL."""

import math
from collections import defaultdict

import numpy as np

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Kind
from tallyml.data.encoding import BLANKS
from tallyml.data.schema import Column, Schema
from tallyml.data.vocabulary import NUMBER
from tallyml.export.sql.categories import Keys
from tallyml.export.sql.query import SOURCE, Query, Term, brief

NUMBER_GAPS = (*BLANKS, "na", "n/a", "nan", "null")
MOST_MICROS = 2**63 // 1000 - 1


class Inputs:
    """`names` has each used feature's column. Dates become ticks since 1970, as in the model.

    `shared` holds True if a split on categories shares gaps among its branches, and False if one does not.
    """

    def __init__(self, query: Query, schema: Schema, used: list[int], shared: set[bool], plain: bool) -> None:
        self.query, self.dialect, self.missing = query, query.dialect, schema.conventions.missing
        self.plain, self.names, self._keys = plain, dict[str, str](), Keys(query, self.missing)
        self.step = SOURCE
        """The one after which all are there."""
        self.literals: dict[str, dict[str, str]] = {}
        """By column and category."""
        self.known: dict[str, str] = {}
        """A column that is NULL for unseen categories too."""
        alike = defaultdict(list)
        for name in dict.fromkeys([*(column.name for column in schema.columns), schema.target]):
            alike[self.dialect.folded(name)].append(name)
        for column in (schema.features[index] for index in used):
            if len(group := alike[self.dialect.folded(column.name)]) > 1:
                raise TallyError(
                    f"{self.dialect.title} cannot tell the columns {listed(group)} apart. Rename one, and train again."
                )
            x = self.dialect.quoted(column.name, "data.")  # With its table: SQLite takes an unknown bare name for text.
            if column.kind == Kind.CATEGORICAL:
                term = self._category(column, x, shared)
            elif column.kind == Kind.DATE:
                term = query.column(column.name, self._date(column, x), "Dates, as ticks since 1970 in UTC.")
            else:
                term = query.column(column.name, self._number(column, x), "Numbers. A gap is NULL.")
            self.names[column.name], self.step = term.sql, max(self.step, term.step)

    def _number(self, column: Column, x: str) -> Term:
        dialect, marks = self.dialect, [float(text) for text in self.missing if NUMBER.fullmatch(text)]
        value = f"CAST({x} AS {'BIGINT' if column.wide_integer else dialect.double})"
        if self.plain:
            return Term(value, SOURCE)
        words = dialect.strings(list(dict.fromkeys([*NUMBER_GAPS, *(text.lower() for text in self.missing)])))
        is_text = f"{dialect.type_of.format(x)} IN ({dialect.text_types})"
        lines = [f"WHEN {is_text} AND LOWER(TRIM(CAST({x} AS {dialect.text}))) IN ({words}) THEN NULL"]
        if dialect.name == "sqlite":  # It would read other text as zero, and has no plainer way to fail.
            error = dialect.string(f"Column {column.name} must hold numbers, but holds ")
            lines.append(f"WHEN {x} <> CAST({x} AS NUMERIC) THEN JSON_EXTRACT('{{}}', {error} || {x})")
        gaps = [dialect.bound(mark) for mark in marks + [math.nan] * (dialect.name != "sqlite")]
        if gaps and not (marks or column.wide_integer):
            return Term(brief([*lines, f"ELSE NULLIF({value}, {gaps[0]})"]), SOURCE)
        if gaps:
            lines.append(f"WHEN CAST({x} AS {dialect.double}) IN ({', '.join(gaps)}) THEN NULL")
        if narrow := [
            float(np.float32(mark)) for mark in marks if abs(mark) < 1e38 and float(np.float32(mark)) != mark
        ]:
            is_narrow = f"{dialect.type_of.format(x)} = {dialect.float_types.split(', ')[-1]}"
            lines.append(f"WHEN {is_narrow} AND {value} IN ({', '.join(map(dialect.number, narrow))}) THEN NULL")
        return Term(brief([*lines, f"ELSE {value}"]), SOURCE)

    def _date(self, column: Column, x: str) -> Term:
        dialect = self.dialect
        ticks, nanos = dialect.micros.format(x), dialect.nanos.format(x)
        if column.unit == "ns":
            ticks = f"{dialect.greatest}(-{MOST_MICROS}, {dialect.least}({MOST_MICROS}, {ticks})) * 1000"
            ticks += f" + {nanos}" * bool(nanos)
        elif nanos:  # Rounding up keeps "value <= threshold" as it was.
            ticks += f" + CASE WHEN {nanos} > 0 THEN 1 ELSE 0 END"
        if dialect.name != "sqlite" or self.plain:
            return Term(brief([f"WHEN {x} IS NOT NULL THEN {ticks}"]), SOURCE)
        error = dialect.string(f"Column {column.name} must hold ISO dates in UTC, but holds ")
        lines = [
            f"WHEN {x} IS NULL OR TRIM({x}) IN ({dialect.strings([*BLANKS, *self.missing])}) THEN NULL",
            f"WHEN {x} LIKE '____-__-__%' AND DATE({x}) IS NOT NULL AND SUBSTR({x}, 11) NOT GLOB '*[-+]*' THEN {ticks}",
            f"ELSE JSON_EXTRACT('{{}}', {error} || {x})",
        ]
        return Term(brief(lines), SOURCE)

    def _category(self, column: Column, x: str, shared: set[bool]) -> Term:
        read = self._keys.plain if self.plain else self._keys.cleaned
        term, literals = read(column, x, column.name + " key" * (shared == {True}))
        self.literals[column.name] = literals
        if True not in shared:
            return term
        is_known = f"{term.sql} IN ({', '.join(literals.values()) or 'NULL'})"
        known = Term(f"CASE WHEN {is_known} THEN {term.sql} END", term.step)
        note = "C4.5 takes a category that it never saw for a gap."
        known = self.query.column(column.name + " known" * (False in shared), known, note)
        self.known[column.name], self.step = known.sql, max(self.step, known.step)
        return term if False in shared else known
