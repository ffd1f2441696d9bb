"""A categorical column in SQL: its values become keys, which the model's own tests compare."""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from tallyml.data.schema import Column
from tallyml.data.vocabulary import NUMBER, TRUTHS, WHOLE, Vocabulary, _as_number, loosely, spell
from tallyml.export.spellings import NUMBER_PATTERN, SPACES, Spellings
from tallyml.export.sql.query import CASE_DEPTH, SOURCE, Query, Term, brief

MOST_REPLACEMENTS = 12
"""In one expression."""
MOST_ACCENTS = 150
SPACE_PATTERN = r"[\s\v\pZ\x1c-\x1f\x85]+"
"""`SPACES` for DuckDB, whose TRIM is slow with so many."""
RESPELLED = re.compile(r"\d\d?:\d\d|\d:\d\d:\d\d|(?!\d{4}-\d\d-\d\d)\d{1,4}([-/.])\d\d?\1\d{1,4}( [\d:]+( [AP]M)?)?")
"""Times and dates that DuckDB would recognise in a CSV file, and then spell in its own way."""
FOLDED = "Categories without outer spaces, capitals and rare forms of letters."


class Keyed(NamedTuple):
    term: Term
    """NULL for a gap."""
    literals: dict[str, str]
    """What the term equals for each category that the engine can hold."""


class Plan(NamedTuple):
    keys: list[str]
    """One for each category."""
    known: list[str]
    """The categories that mark no gap."""
    gaps: list[str]
    short: bool
    """Whether folding tells the categories apart, with no need of Unicode's tables. If not, each is its own key."""
    whole: bool
    """Whether it has numbers, all so small and whole that the engine spells them as their keys."""
    forms: dict[str, list[str]]
    values: dict[str, list[float]]
    """By key, the folded texts and the numbers that must be looked up."""


class Keys:
    def __init__(self, query: Query, missing: list[str]) -> None:
        self.query, self.dialect, self.missing = query, query.dialect, missing

    def plain(self, column: Column, x: str, name: str) -> Keyed:
        """The column as it is, to be compared with values of the type that its categories suggest."""
        own = column.categories
        literals = self._literals({text: text for text in own})
        if set(own) <= {"true", "false"}:
            literals = {text: text.upper() for text in own}
        elif all(NUMBER.fullmatch(text) and spell(float(text)) == text for text in own):
            literals = {text: text if WHOLE.fullmatch(text) else self.dialect.bound(float(text)) for text in own}
        return Keyed(self.query.column(name, Term(x, SOURCE), "Categories, as they are."), literals)

    def cleaned(self, column: Column, x: str, name: str) -> Keyed:
        dialect, query, spellings = self.dialect, self.query, Spellings(column.categories, self.missing)
        plan = _plan(column.categories, spellings, self.missing, dialect.most_whole)
        literals = self._literals(dict(zip(column.categories, plan.keys, strict=True)))
        text = self._text(column, x, spellings)
        simple = plan.short and not (self.missing or plan.forms or spellings.numbers)
        if not simple or dialect.name != "duckdb" or text.depth:
            text = query.column(column.name + " text", text, "Categories as text, whatever the column's type.")
        folded = self._folded(column, text, spellings)
        if not simple:
            note = "One key for each category, so that 01 and 1.0 find 1. A gap is NULL."
            folded = query.column(column.name + " folded", folded, FOLDED)
            return Keyed(query.column(name, self._matched(column, text.sql, folded, plan), note), literals)
        for gap in plan.gaps:
            folded = folded._replace(sql=f"NULLIF({folded.sql}, {dialect.string(gap)})")
        return Keyed(query.column(name, folded, FOLDED + " A gap is NULL."), literals)

    def _matched(self, column: Column, text: str, folded: Term, plan: Plan) -> Term:
        dialect, strings, string, (key, step, _) = self.dialect, self.dialect.strings, self.dialect.string, folded
        is_number = dialect.matches.format(key, f"'^{NUMBER_PATTERN}$'") or f"{key} = CAST({key} AS NUMERIC)"
        number = f"CAST({key} AS {dialect.double})"
        lines = [] if plan.short else [f"WHEN {text} IN ({strings(plan.known)}) THEN {text}"]
        if plan.gaps:
            lines.append(f"WHEN {self._trimmed(text) if self.missing else key} IN ({strings(plan.gaps)}) THEN NULL")
        lines += [
            f"WHEN {key} IN ({strings(own)}) THEN {string(to)}" for to, own in plan.forms.items() if dialect.holds(to)
        ]
        if plan.whole:
            lines.append(
                f"WHEN {is_number} THEN {dialect.spelled.format(number + ' + 0')}"
            )  # Adding 0 turns -0 into 0.
        elif plan.values:
            as_number = Term(f"CASE WHEN {is_number} THEN {number} END", step)
            number, step, _ = self.query.column(column.name + " number", as_number, "Categories that are numbers.")
            for to, values in plan.values.items():
                lines.append(f"WHEN {number} IN ({', '.join(map(dialect.bound, values))}) THEN {string(to)}")
        unseen = "(unseen)"
        while unseen in plan.keys:
            unseen += "_"
        lines.append(f"ELSE {key}" if plan.short else f"WHEN {key} IS NOT NULL THEN {string(unseen)}")
        return Term(brief(lines), step)

    def _literals(self, keys: dict[str, str]) -> dict[str, str]:
        return {name: self.dialect.string(key) for name, key in keys.items() if self.dialect.holds(name)}

    def _text(self, column: Column, x: str, spellings: Spellings) -> Term:
        dialect, lines = self.dialect, []
        text, kind = f"CAST({x} AS {dialect.text})", dialect.type_of.format(x)
        if spellings.numbers and dialect.name == "sqlite":  # Its cast keeps 15 digits.
            lines.append(f"WHEN {kind} IN ({dialect.float_types}) THEN PRINTF('%!.18g', {x})")
        elif spellings.numbers:
            lines.append(f"WHEN {kind} IN ({dialect.float_types}) AND {text} ILIKE '%nan' THEN NULL")
        code = Vocabulary(column.categories).code
        words = {spell(truth): column.categories[code(truth)] for truth in TRUTHS if code(truth) != code(spell(truth))}
        if words and dialect.boolean:
            back = " ".join(f"WHEN '{truth}' THEN {dialect.string(word)}" for truth, word in words.items())
            lines.append(f"WHEN {kind} = {dialect.boolean} THEN CASE {text} {back} ELSE {text} END")
        if dialect.name == "duckdb" and any(map(RESPELLED.fullmatch, column.categories)):
            error = dialect.string(f"Column {column.name} holds categories. Load it as VARCHAR, not as ")
            lines.append(f"WHEN {kind} IN ('DATE', 'TIME', 'TIMESTAMP') THEN ERROR({error} || {kind})")
        return Term(brief([*lines, f"ELSE {text}"]), SOURCE, CASE_DEPTH) if lines else Term(text, SOURCE)

    @cached_property
    def _spaces(self) -> str:
        spelled = "'" + "".join(f"\\u{ord(space):04x}" for space in SPACES) + "'"
        forms = {"sqlite": f"CHAR({', '.join(str(ord(space)) for space in SPACES)})", "postgres": "E" + spelled}
        return self.query.column("spaces", Term(forms.get(self.dialect.name, spelled), SOURCE), "All white space.").sql

    def _trimmed(self, text: str) -> str:
        if self.dialect.name == "duckdb":
            return f"REGEXP_REPLACE({text}, '^{SPACE_PATTERN}|{SPACE_PATTERN}$', '', 'g')"
        return f"{'TRIM' if self.dialect.name == 'sqlite' else 'BTRIM'}({text}, {self._spaces})"

    def _folded(self, column: Column, text: Term, spellings: Spellings) -> Term:
        dialect, folds, sql, step = self.dialect, dict(spellings.folds), self._trimmed(text.sql), text.step
        is_ascii = all(key.isascii() for key in spellings.keys)
        if dialect.composed and not is_ascii:
            sql = dialect.composed.format(sql)
        if any(" " in key for key in spellings.keys):
            folds["\N{NO-BREAK SPACE}"] = " "
        if dialect.name in ("duckdb", "postgres") and any("i" in key for key in spellings.keys):
            folds["\u0130"] = "\u0131" if is_ascii else "\u0130".casefold()  # They would lower it to a plain i.
        single = {} if dialect.name == "sqlite" else {a: b for a, b in folds.items() if len(b) == 1}
        accents = {} if dialect.composed or len(spellings.accents) > MOST_ACCENTS else spellings.accents
        pairs = accents | {a: b for a, b in folds.items() if a not in single}
        for count, old in enumerate(sorted(pairs, key=len, reverse=True), 1):
            sql = f"REPLACE({sql}, {dialect.string(old)}, {dialect.string(pairs[old])})"
            if not count % MOST_REPLACEMENTS:
                sql, step, _ = self.query.column(column.name + " folding", Term(sql, step), FOLDED)
        if single:
            sql = f"TRANSLATE({sql}, {dialect.string(''.join(single))}, {dialect.string(''.join(single.values()))})"
        return Term(f"LOWER({sql})", step)


def _plan(categories: list[str], spellings: Spellings, missing: list[str], most_whole: int) -> Plan:
    known, keys = [text for text in categories if text.strip() not in missing], list(map(loosely, categories))
    numbers = {key: number for key in keys if (number := _as_number(key)) is not None}
    distinct = len(set(keys)) == len(known) == len(categories) and len(set(numbers.values())) == len(numbers)
    short = distinct and all(text.isascii() and "\0" not in text for text in categories)
    whole = short and bool(numbers) and all(WHOLE.fullmatch(key) and abs(n) < most_whole for key, n in numbers.items())
    keys = [str(numbers.get(key, key)) for key in keys] if whole else keys if short else categories
    forms, values = defaultdict(list), defaultdict(list)
    for form, code in spellings.keys.items():
        if not (short and form == keys[code]) and not (whole and re.fullmatch(NUMBER_PATTERN, form)):
            forms[keys[code]].append(form)
    for value, code in () if whole else spellings.numbers.items():
        values[keys[code]].append(value)
    return Plan(keys, known, spellings.gaps, short, whole, forms, values)
