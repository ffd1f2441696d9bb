"""What the four engines spell differently, and how much each can take."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from tallyml.base.errors import TallyError, listed
from tallyml.base.text import UNPRINTABLE
from tallyml.data.schema import Label

NAME_BREAK = "\0"
"""Stands for a line break within a name until the query is laid out, so that indenting leaves the name alone."""
TABLE_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`]+'
PIECES = re.compile(f"({UNPRINTABLE.pattern})")


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    most_columns: int
    most_steps: int
    most_bytes: int
    room: int = 200
    """How deep an expression may nest, in entries on the parser's stack."""
    double: str = "DOUBLE"
    text: str = "TEXT"
    type_of: str = "TYPEOF({})"
    float_types: str = "'double', 'float'"
    text_types: str = "'text'"
    boolean: str = ""
    matches: str = ""
    spelled: str = "REGEXP_REPLACE(CAST({} AS TEXT), '[.]0$', '')"
    """A double as text: only digits if it is whole and under `most_whole`, and otherwise not."""
    most_whole: int = 10**15
    micros: str = ""
    """Since 1970, in UTC."""
    nanos: str = ""
    """Past the last whole microsecond."""
    composed: str = ""
    fence: str = ""
    """Keeps the planner from copying a step's expressions to each place that uses them."""
    greatest: str = "GREATEST"
    least: str = "LEAST"

    def quoted(self, name: str, table: str = "") -> str:
        if "\0" in name or not name:
            raise TallyError(
                f"SQL cannot have the name {name!r}: it is empty or holds a NUL. Rename it, and train again."
            )
        quoted = table + exp.to_identifier(name, quoted=True).sql(self.name, copy=False)
        if self.name == "spark" and "${" in name:  # Spark puts settings in place of ${...} before it parses.
            return f"IDENTIFIER({self.string(quoted)})"
        return quoted.replace("\n", NAME_BREAK)

    def folded(self, name: str) -> str | bytes:
        """The same for names that the engine cannot tell apart."""
        if self.name == "postgres":
            return name.encode()[:63].decode(errors="ignore")
        return name.lower() if self.name == "spark" else name.encode().lower()

    def table_parts(self, table: str) -> list[str]:
        if not (isinstance(table, str) and re.fullmatch(rf"(?:{TABLE_PART})(?:\.(?:{TABLE_PART}))*", table)):
            raise TallyError(f"{table!r} names no table. Write table or schema.table, and quote a part that has a dot.")
        parts = re.findall(TABLE_PART, table)
        return [part[1:-1].replace(part[0] * 2, part[0]) if part[0] in '"`' else part for part in parts]

    def string(self, text: str) -> str:
        """On one line, with nothing that a terminal would act on."""
        pieces = PIECES.split(text)
        if self.name == "spark" or (self.name == "postgres" and (len(pieces) > 1 or "\\" in text)):
            # Escapes, which mean the same whatever standard_conforming_strings says.
            plain = text.replace("\\", "\\\\").replace("'", "\\'" if self.name == "spark" else "''")
            escaped = re.sub(rf"{UNPRINTABLE.pattern}|\$(?=\{{)", lambda found: f"\\u{ord(found[0]):04x}", plain)
            return f"{'E' * (self.name == 'postgres')}'{escaped}'"
        if len(pieces) == 1:
            return exp.Literal.string(text).sql(self.name, copy=False)
        if len(pieces) > 9 or "\0" in text:
            return ("CAST(X'{}' AS TEXT)" if self.name == "sqlite" else "DECODE(UNHEX('{}'))").format(
                text.encode().hex()
            )
        call = "CHAR" if self.name == "sqlite" else "CHR"
        parts = [f"{call}({ord(piece)})" if i % 2 else self.string(piece) for i, piece in enumerate(pieces) if piece]
        return f"({' || '.join(parts)})"

    def holds(self, text: str) -> bool:
        return self.name != "postgres" or "\0" not in text

    def strings(self, texts: list[str]) -> str:
        return ", ".join(self.string(text) for text in texts if self.holds(text)) or "NULL"

    def number(self, value: float) -> str:
        """Just this double, and not a decimal near it."""
        if self.name == "sqlite":
            return _sqlite_number(value)
        if not math.isfinite(value):
            return f"CAST('{repr(value).replace('inf', 'Infinity').replace('nan', 'NaN')}' AS {self.double})"
        text = repr(value).removesuffix(".0")
        if self.name == "postgres":
            return f"{text}::float8"
        return text if "e" in text else text + "e0"

    def bound(self, value: float) -> str:
        """To compare a double with. A short decimal becomes the nearest double in every engine."""
        if re.fullmatch(r"-?[\d.]{1,15}", repr(value)):
            return self.number(value).removesuffix("::float8").removesuffix("e0").removesuffix(".0")
        return self.number(value)

    def label(self, value: Label) -> str:
        if isinstance(value, str):
            return self.string(value)
        return self.number(value) if isinstance(value, float) else str(value).upper()


def _sqlite_number(value: float) -> str:
    """SQLite may misread a decimal that lies nearly midway between two doubles, or close to zero."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if 0 < abs(value) < 1e-280:
        return f"({_sqlite_number(value * 2.0**600)} * {_sqlite_number(2.0**-600)})"
    text = repr(value)
    if value and abs(Decimal(text) - Decimal(value)) > Decimal(math.ulp(value)) * Decimal("0.24"):
        return f"{value:.17e}" if "e" in text else f"{value:#.18g}"
    return text


SQLITE_FRACTION = "CAST(SUBSTR(SUBSTR(RTRIM({0}, 'Z'), 21) || '000000000', %d, %d) AS INTEGER)"
DIALECTS = {
    dialect.name: dialect
    for dialect in [
        Dialect(
            "duckdb",
            "DuckDB",
            most_columns=10_000,
            most_steps=100,
            most_bytes=2**27,
            float_types="'DOUBLE', 'FLOAT'",
            text_types="'VARCHAR'",
            boolean="'BOOLEAN'",
            matches="REGEXP_MATCHES({}, {})",
            micros="EPOCH_US({0})",
            nanos="CASE WHEN TYPEOF({0}) = 'TIMESTAMP_NS' THEN EPOCH_NS({0}) - EPOCH_US({0}) * 1000 ELSE 0 END",
            composed="NFC_NORMALIZE({})",
        ),
        Dialect(
            "sqlite",
            "SQLite",
            most_columns=2000,
            most_steps=250,
            most_bytes=10**9,
            room=60,
            double="REAL",
            float_types="'real'",
            spelled="RTRIM(RTRIM(PRINTF('%!.18g', {}), '0'), '.')",
            micros="STRFTIME('%s', SUBSTR({0}, 1, 19)) * 1000000 + " + SQLITE_FRACTION % (1, 6),
            nanos=SQLITE_FRACTION % (7, 3),
            fence="LIMIT -1 OFFSET 0",
            greatest="MAX",
            least="MIN",
        ),
        Dialect(
            "postgres",
            "PostgreSQL",
            most_columns=1664,
            most_steps=100,
            most_bytes=2**27,
            double="float8",
            type_of="PG_TYPEOF({})",
            float_types="'float8'::regtype, 'float4'::regtype",
            text_types="'text'::regtype, 'varchar'::regtype, 'bpchar'::regtype",
            boolean="'boolean'::regtype",
            matches="{} ~ {}",
            spelled="CAST({} AS TEXT)",
            micros="CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
            composed="NORMALIZE({}, NFC)",
            fence="OFFSET 0",
        ),
        Dialect(
            "spark",
            "Spark",
            most_columns=10_000,
            most_steps=40,
            most_bytes=2**24,
            room=120,
            text="STRING",
            text_types="'string'",
            boolean="'boolean'",
            matches="{} RLIKE {}",
            spelled="REGEXP_REPLACE(CAST({} AS STRING), '[.]0$', '')",
            most_whole=10**7,
            micros="IF(TYPEOF({0}) = 'timestamp', UNIX_MICROS(CAST({0} AS TIMESTAMP)), "
            "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({0} AS TIMESTAMP_NTZ)))",
        ),
    ]
}


def dialect_named(name: str) -> Dialect:
    if (found := DIALECTS.get(str(name).lower().replace("postgresql", "postgres"))) is None:
        raise TallyError(f"There is no dialect {name!r}. Choose one of {listed(DIALECTS)}.")
    return found


def remark(text: str) -> str:
    """For a comment: nothing in it could end one, continue one or be substituted."""
    return re.sub(r"[^\w .,:+<>=()-]", "_", text[:60])
