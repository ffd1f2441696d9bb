"""The first steps of a query: each column is read as `predict` reads it, and every kind of gap becomes NULL."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from tallyml.base.errors import TallyError, listed
from tallyml.data.batch import Kind
from tallyml.data.encoding import BLANKS
from tallyml.data.schema import Column, Schema
from tallyml.data.vocabulary import NUMBER
from tallyml.export.spellings import NUMBER_PATTERN, SPACES, Spellings
from tallyml.export.sql_query import SOURCE, Query, Term, case

NUMBER_GAPS = (*BLANKS, "na", "n/a", "nan", "null")
MOST_MICROS = 2**63 // 1000 - 1
MOST_REPLACEMENTS = 12
"""In one expression."""
MOST_ACCENTS = 150


class Inputs:
    """`names` has each used feature's column. Dates become ticks since 1970, as in the model."""

    def __init__(self, query: Query, schema: Schema, used: list[int], unseen_is_gap: bool) -> None:
        self.query, self.dialect, self.missing = query, query.dialect, schema.conventions.missing
        self.unseen_is_gap, self.names = unseen_is_gap, dict[str, str]()
        self.step = SOURCE
        """The one after which all are there."""
        self._spaces = ""
        self.unseen: dict[str, str] = {}
        """What stands for a value that training never saw, unless that is NULL."""
        alike = defaultdict(list)
        for name in dict.fromkeys([*(column.name for column in schema.columns), schema.target]):
            alike[self.dialect.folded(name)].append(name)
        for column in (schema.features[index] for index in used):
            if len(group := alike[self.dialect.folded(column.name)]) > 1:
                raise TallyError(
                    f"{self.dialect.title} cannot tell the columns {listed(group)} apart. Rename one, and train again."
                )
            read = {Kind.CATEGORICAL: self._category, Kind.DATE: self._date}.get(column.kind, self._number)
            # Named with its table, as SQLite takes an unknown bare name for text.
            term = query.column(column.name, read(column, self.dialect.quoted(column.name, "data.")))
            self.names[column.name], self.step = term.sql, max(self.step, term.step)

    def _number(self, column: Column, x: str) -> Term:
        dialect, marks = self.dialect, [float(text) for text in self.missing if NUMBER.fullmatch(text)]
        value = f"CAST({x} AS {'BIGINT' if column.wide_integer else dialect.double})"
        words = dialect.strings(list(dict.fromkeys([*NUMBER_GAPS, *(text.lower() for text in self.missing)])))
        is_text = f"{dialect.type_of.format(x)} IN ({dialect.text_types})"
        lines = [f"WHEN {is_text} AND LOWER(TRIM(CAST({x} AS {dialect.text}))) IN ({words}) THEN NULL"]
        if dialect.name == "sqlite":  # It would read other text as zero, and has no plainer way to fail.
            error = dialect.string(f"Column {column.name} must hold numbers, but holds ")
            lines.append(f"WHEN {x} <> CAST({x} AS NUMERIC) THEN JSON_EXTRACT('{{}}', {error} || {x})")
        if gaps := [dialect.number(mark) for mark in marks + [math.nan] * (dialect.name != "sqlite")]:
            lines.append(f"WHEN CAST({x} AS {dialect.double}) IN ({', '.join(gaps)}) THEN NULL")
        if narrow := [
            float(np.float32(mark)) for mark in marks if abs(mark) < 1e38 and float(np.float32(mark)) != mark
        ]:
            is_narrow = f"{dialect.type_of.format(x)} = {dialect.float_types.split(', ')[-1]}"
            lines.append(f"WHEN {is_narrow} AND {value} IN ({', '.join(map(dialect.number, narrow))}) THEN NULL")
        return Term(case([*lines, f"ELSE {value}"]), SOURCE)

    def _date(self, column: Column, x: str) -> Term:
        dialect = self.dialect
        ticks, nanos = dialect.micros.format(x), dialect.nanos.format(x)
        if column.unit == "ns":
            ticks = f"{dialect.greatest}(-{MOST_MICROS}, {dialect.least}({MOST_MICROS}, {ticks})) * 1000"
            ticks += f" + {nanos}" * bool(nanos)
        elif nanos:  # Rounding up keeps "value <= threshold" as it was.
            ticks += f" + CASE WHEN {nanos} > 0 THEN 1 ELSE 0 END"
        if dialect.name != "sqlite":
            return Term(case([f"WHEN {x} IS NOT NULL THEN {ticks}"]), SOURCE)
        error = dialect.string(f"Column {column.name} must hold ISO dates in UTC, but holds ")
        lines = [
            f"WHEN {x} IS NULL OR TRIM({x}) IN ({dialect.strings([*BLANKS, *self.missing])}) THEN NULL",
            f"WHEN {x} LIKE '____-__-__%' AND DATE({x}) IS NOT NULL AND SUBSTR({x}, 11) NOT GLOB '*[-+]*' THEN {ticks}",
            f"ELSE JSON_EXTRACT('{{}}', {error} || {x})",
        ]
        return Term(case(lines), SOURCE)

    def _category(self, column: Column, x: str) -> Term:
        dialect, spellings = self.dialect, Spellings(column.categories, self.missing)
        text, is_float = f"CAST({x} AS {dialect.text})", f"{dialect.type_of.format(x)} IN ({dialect.float_types})"
        if spellings.numbers and dialect.name == "sqlite":  # Its cast keeps 15 digits.
            text = f"CASE WHEN {is_float} THEN PRINTF('%!.18g', {x}) ELSE {text} END"
        elif spellings.numbers:
            text = f"CASE WHEN {is_float} AND LOWER({text}) LIKE '%nan' THEN NULL ELSE {text} END"
        own = self.query.column(column.name + " as given", Term(text, SOURCE))
        known = [name for name in column.categories if name.strip() not in self.missing]
        key = self._key(column, own, known, spellings)
        lines = [f"WHEN {key.sql} IS NULL THEN {own.sql}"]
        if spellings.gaps:
            lines.append(f"WHEN {self._trimmed(own.sql)} IN ({dialect.strings(spellings.gaps)}) THEN NULL")
        keys, numbers = defaultdict(list), defaultdict(list)
        for spelled, code in spellings.keys.items():
            keys[column.categories[code]].append(spelled)
        lines += [
            f"WHEN {key.sql} IN ({dialect.strings(spelled)}) THEN {dialect.string(name)}"
            for name, spelled in keys.items()
            if dialect.holds(name)
        ]
        if spellings.numbers:
            for value, code in spellings.numbers.items():
                numbers[column.categories[code]].append(dialect.number(value))
            is_number = (
                dialect.matches.format(key.sql, f"'^{NUMBER_PATTERN}$'") or f"{key.sql} = CAST({key.sql} AS NUMERIC)"
            )
            key = self.query.column(
                column.name + " as number",
                Term(f"CASE WHEN {is_number} THEN CAST({key.sql} AS {dialect.double}) END", key.step),
            )
            lines += [
                f"WHEN {key.sql} IN ({', '.join(values)}) THEN {dialect.string(name)}"
                for name, values in numbers.items()
            ]
        if not self.unseen_is_gap:
            marker, taken = "(unseen)", set(column.categories)
            while marker in taken:
                marker += "_"
            self.unseen[column.name] = marker
            lines.append(f"ELSE {dialect.string(marker)}")
        return Term(case(lines), key.step)

    def _trimmed(self, text: str) -> str:
        if not self._spaces:
            spelled = "".join(f"\\u{ord(space):04x}" for space in SPACES)
            codes = ", ".join(str(ord(space)) for space in SPACES)
            forms = {"sqlite": f"CHAR({codes})", "postgres": f"E'{spelled}'", "spark": f"'{spelled}'"}
            spaces = forms.get(self.dialect.name, f"DECODE(UNHEX('{SPACES.encode().hex()}'))")
            self._spaces = self.query.column("white space", Term(spaces, SOURCE)).sql
        return f"{'TRIM' if self.dialect.name in ('sqlite', 'duckdb') else 'BTRIM'}({text}, {self._spaces})"

    def _key(self, column: Column, own: Term, known: list[str], spellings: Spellings) -> Term:
        """NULL for a value that is just a category, which spares most rows the work."""
        dialect, folds = self.dialect, dict(spellings.folds)
        sql = dialect.composed.format(self._trimmed(own.sql)) or self._trimmed(own.sql)
        if any(" " in key for key in spellings.keys):
            folds["\N{NO-BREAK SPACE}"] = " "
        if dialect.name in ("duckdb", "postgres") and any("i" in key for key in spellings.keys):
            folds["\u0130"] = "\u0130".casefold()  # They would lower it to a plain i.
        single = {} if dialect.name == "sqlite" else {a: b for a, b in folds.items() if len(b) == 1}
        accents = {} if dialect.composed or len(spellings.accents) > MOST_ACCENTS else spellings.accents
        pairs = sorted(
            (accents | {a: b for a, b in folds.items() if a not in single}).items(), key=lambda p: -len(p[0])
        )
        exact = dialect.strings(known)
        guard, step = "{}" if exact == "NULL" else f"CASE WHEN {own.sql} NOT IN ({exact}) THEN {{}} END", own.step
        before, _, after = guard.rpartition("{}")
        for count, (old, new) in enumerate(pairs, 1):
            sql = f"REPLACE({sql}, {dialect.string(old)}, {dialect.string(new)})"
            if not count % MOST_REPLACEMENTS:
                sql, step, _ = self.query.column(column.name + " folding", Term(before + sql + after, step))
                before = after = ""
        if single:
            sql = f"TRANSLATE({sql}, {dialect.string(''.join(single))}, {dialect.string(''.join(single.values()))})"
        return self.query.column(column.name + " folded", Term(f"{before}LOWER({sql}){after}", step))
