"""How people write numbers and dates.

Each has two conventions that a single cell may not tell apart: a decimal point or comma (`1.234`), and the
day or the month first (`01/02/2024`). So text is read both ways, as `first` and `second`, with a null
where that way does not fit. Choosing between them is left to whoever has seen the whole column.
"""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl

from tallyml.base.errors import TallyError

GAP_WORDS = [
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "+nan", "nat", "null", "none", "nil", "\\n"),
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "."),
    *("#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
]
"""Gaps among numbers or dates, in any letter case. Among text they are values."""
GAP_WORD = f"(?i)^(?:{'|'.join(map(re.escape, GAP_WORDS))})$"

CURRENCY = "[$€£¥₹₩₽]"
SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
NUMBER_LIKE = rf"^[-+\x{{2212}}(]?(?:{CURRENCY}\s*)?[-(]?[.,]?[0-9][-+0-9.,eE{SPACERS}]*(?:%|{CURRENCY})?\)?$"
MAY_BE_NUMBER = "^(?:[^A-Za-z]|[Ii][Nn][Ff])"
FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,%"}

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:size]: str(number) for number, name in enumerate(MONTHS, 1) for size in (3, 4, 9)}
DATE = (
    r"^(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    r"(?<a>[0-9]{4}|[0-9]{1,2}|[A-Za-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) ?"
    r"(?<b>[0-9]{1,2}|[A-Za-z]{3,9})(?:st|nd|rd|th)?(?<again>[-/., ]) ?(?<c>[0-9]{4}|[0-9]{1,2})"
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2})(?:[.,](?<part>[0-9]{1,9}))?)?"
    r" ?(?<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?(?:(?<zone>[-+][0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?Z?)?$"

TEXT = pl.col("text")
STORED_NUMBER = "\ufdd0"
"""Marks, in a column of text, a number that its file stores as one. Unicode keeps it free for such use."""
_OUTSIDE_ASCII = TEXT.str.len_bytes() != TEXT.str.len_chars()
_COMPOSED = TEXT.str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True).str.normalize("NFC")
_NO_DATES = [
    *(pl.lit(None, pl.Int64).alias(way) for way in ("first", "second")),
    pl.lit(False).alias("short_year"),
    TEXT.str.contains(DATE).alias("rest"),
]


def marked(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """`text`, with the cells that were stored as `numbers` marked so that no convention applies to them."""
    return pl.select(pl.when(numbers).then(STORED_NUMBER + text).otherwise(text).alias(text.name)).to_series()


def cleaned(text: pl.Series) -> pl.Series:
    """Without what cannot be seen: surrounding spaces, no-break spaces and the two ways to store an accent."""
    return _outside_ascii(text, TEXT.str.strip_chars(), _COMPOSED)


def _outside_ascii(text: pl.Series, quick: pl.Expr, costly: pl.Expr) -> pl.Series:
    """`text` after a `quick` change, and then a `costly` one made only to the cells that it can affect."""
    cells = text.to_frame("text").select(quick, rest=_OUTSIDE_ASCII)
    return _amended(cells, cells.to_series(), lambda own: own.select(costly)).to_series()


def gap_words(text: pl.Series) -> pl.Series:
    """Where the text is null or one of `GAP_WORDS`."""
    return text.str.contains(GAP_WORD).fill_null(True)


def read_numbers(text: pl.Series, decimal: str | None) -> pl.DataFrame:
    """Each number in plain spelling, `first` by a decimal point and `second` by a comma; `currency` and `percent`."""
    if not text.str.contains(MAY_BE_NUMBER).any():
        unread = text.clear(len(text))
        percent = np.zeros(len(text), bool)
        return pl.DataFrame({"first": unread, "second": unread, "currency": unread, "percent": percent})
    if text.str.contains("[\uff10-\uff19]").any():
        text = _outside_ascii(text, TEXT, TEXT.str.replace_many(FULL_WIDTH))
    shapes, ways = _simple_numbers()
    read = _amended(text.to_frame("text").with_columns(shapes).select(ways), text, _written_numbers)
    if decimal is None:
        return read
    chosen = pl.col("first" if decimal == "." else "second")
    return read.with_columns(first=chosen, second=chosen)


@cache  # For a small file, building these takes longer than running them.
def _simple_numbers() -> tuple[list[pl.Expr], list[pl.Expr]]:
    shapes = [
        TEXT.cast(pl.Float64, strict=False).is_not_nan().fill_null(False).alias("plain"),
        TEXT.str.contains("^[-+]?[0-9]+,[0-9]+$").alias("comma"),
        # Of the numbers with one mark, only those like 1.234 can be read another way.
        TEXT.str.contains("^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$").alias("grouped"),
    ]
    plain, comma, grouped = pl.col("plain"), pl.col("comma"), pl.col("grouped")
    bare = pl.when(grouped).then(TEXT).str.replace("[.,]", "")
    return shapes, [
        pl.when(plain).then(TEXT).otherwise(bare).alias("first"),
        pl.coalesce(
            pl.when(comma).then(TEXT).str.replace(",", ".", literal=True),
            pl.when(plain & ~TEXT.str.contains(".", literal=True)).then(TEXT),
            bare,
        ).alias("second"),
        pl.lit(None, pl.String).alias("currency"),
        pl.lit(False).alias("percent"),
        (~plain & ~comma & TEXT.str.contains(NUMBER_LIKE)).alias("rest"),
    ]


def _amended(read: pl.DataFrame, text: pl.Series, slow: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """`read`, with the rows that it marks as `rest` done the slow way."""
    rest = read.drop_in_place("rest")
    if not rest.any():
        return read
    rows = rest.arg_true()
    better = slow(text.gather(rows).to_frame("text"))
    if len(rows) == len(text):
        return better.select(read.columns)
    position = pl.repeat(None, len(text), dtype=pl.UInt32, eager=True).scatter(rows, np.arange(len(rows)))
    return read.select(
        pl.when(position.is_null()).then(name).otherwise(better[name].gather(position)).alias(name)
        for name in read.columns
    )


def _written_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    bare = (
        TEXT.str.replace_all(rf"\s*(?:{CURRENCY}\s*|%$)", "")
        .str.replace("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^(.*)-$", "-$1$2")  # Accountants write -5 as (5) or 5-.
    )
    scale = pl.when(TEXT.str.ends_with("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))

    def way(mark: str, grouper: str) -> pl.Expr:
        group = f"[{grouper}{SPACERS}]"
        # The second form is India's: 12,34,567.
        grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:[{grouper}][0-9]{{2}})+[{grouper}][0-9]{{3}}"
        fits = pl.col("bare").str.contains(f"^[-+]?(?:{grouped}|[0-9]*)(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?$")
        plain = pl.col("bare").str.replace_all(group, "").str.replace(mark, ".", literal=True) + scale
        return pl.when(fits & plain.cast(pl.Float64, strict=False).is_not_null()).then(plain)

    return cells.with_columns(bare=bare).select(
        first=way(".", ","),
        second=way(",", "."),
        currency=TEXT.str.extract(CURRENCY, 0),
        percent=TEXT.str.contains("%", literal=True),
    )


def read_dates(text: pl.Series, date_format: str | None) -> pl.DataFrame:
    """Microseconds since 1970, `first` with the day first and `second` with the month; and `short_year`."""
    read = text.to_frame("text").select(_NO_DATES)
    read = _amended(read, text, _any_dates)
    if date_format is None:
        return read
    # Other columns may be spelled otherwise: what is beyond doubt is read as well.
    sure = pl.when((pl.col("first") == pl.col("second")) & ~pl.col("short_year")).then("first")
    chosen = pl.coalesce(dates_by_format(text, date_format), sure)
    return read.select(first=chosen, second=chosen, short_year=False)


def dates_by_format(text: pl.Series, date_format: str) -> pl.Series:
    """Microseconds since 1970, and null where the text does not fit."""
    if not any(day in date_format for day in ("%d", "%e", "%-d", "%j", "%F", "%D", "%s", "%+")):
        # A year or a month stands for its first day.
        month = any(code in date_format for code in ("%m", "%-m", "%b", "%B"))
        text, date_format = text + ("|1" if month else "|1|1"), date_format + ("|%d" if month else "|%m|%d")
    try:
        return text.str.to_datetime(date_format, time_unit="us", strict=False).dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise TallyError(f"The date format {date_format!r} cannot be used: {error}") from error


def _any_dates(cells: pl.DataFrame) -> pl.DataFrame:
    iso = TEXT.str.contains(ISO_DATE)
    # Polars has a quick parser for fields of fixed width, which a fraction is not.
    stamp = pl.when(iso).then((TEXT + " 00:00:00").str.head(19).str.replace("T", " ", literal=True))
    ticks = stamp.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False).dt.epoch("us")
    if cells["text"].str.contains(".", literal=True).any():
        fraction = TEXT.str.slice(20, 6).str.strip_suffix("Z").str.pad_end(6, "0")
        ticks += pl.when(iso).then(fraction).cast(pl.Int64, strict=False)
    read = cells.select(first=ticks, rest=~iso).with_columns(second="first", short_year=False)
    return _amended(read, cells["text"], _written_dates)


def _written_dates(cells: pl.DataFrame) -> pl.DataFrame:
    a, b, c, mark = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("mark")
    year_first = a.str.len_bytes() == 4
    year_first &= a.str.contains("^[0-9]")
    a_named, b_named = a.str.contains("^[A-Za-z]"), b.str.contains("^[A-Za-z]")
    short_year = ~year_first & (c.str.len_bytes() == 2)
    # Versions such as 1.2.10, and three numbers in a row, are not dates.
    numbered = (mark == pl.col("again")) & (mark != " ")
    numbered &= (mark != ".") | ~short_year | (a.str.len_bytes() + b.str.len_bytes() == 4)
    fits = (a_named | b_named | numbered) & (year_first | (c.str.len_bytes() > 1))
    century = pl.when(~short_year).then(pl.lit("")).when(c < "69").then(pl.lit("20")).otherwise(pl.lit("19"))

    hour = pl.col("hour").cast(pl.Int64).fill_null(0)
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    time = pl.format(
        "{}:{}:{}.{} {}{}",
        hour,
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("part").fill_null("0"),
        pl.col("zone").fill_null("+00"),
        pl.col("zone_minute").fill_null("00"),
    )

    def way(month_first: pl.Expr) -> pl.Expr:
        month = pl.when(month_first).then(a).otherwise(b).str.to_lowercase().replace(MONTH_NUMBERS)
        day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
        stamp = pl.format("{}-{}-{} {}", pl.when(year_first).then(a).otherwise(century + c), month, day, time)
        parsed = pl.when(fits).then(stamp).str.to_datetime("%Y-%m-%d %H:%M:%S%.f %z", time_unit="us", strict=False)
        return parsed.dt.epoch("us")

    # Nobody puts the month first between full stops.
    open_order = ~year_first & ~b_named & (mark != ".")
    return (
        cells.select(TEXT.str.extract_groups(DATE))
        .unnest("text")
        .select(first=way(a_named), second=way(a_named | open_order), short_year=short_year.fill_null(False))
    )
