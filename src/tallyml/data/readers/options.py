"""What a user may say about files, to settle what they leave open."""

import codecs
from dataclasses import dataclass, replace

import polars as pl

from tallyml.base.errors import TallyError
from tallyml.data.schema import Conventions

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass
class Options:
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    format: str | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise TallyError(f"--separator is {self.separator!r}. Give one ASCII character, 'tab' or 'space'.")
        if self.decimal not in (None, ".", ","):
            raise TallyError(f"--decimal is {self.decimal!r}. Give '.' or ','.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise TallyError(
                    f"--encoding is {self.encoding!r}, which is not known. Usual ones are cp1252 and utf-16."
                ) from None
            if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
                self.encoding = None
        if self.date_format is not None and "%" not in self.date_format:
            raise TallyError(f"--date-format is {self.date_format!r}. Write it as in '%d/%m/%Y %H:%M'.")

    def after(self, trained: Conventions) -> Options:
        """With what training was told, where nothing else is said now."""
        missing = tuple(dict.fromkeys([*self.missing, *trained.missing]))
        return replace(self, missing=missing, date_format=self.date_format or trained.date_format)

    @property
    def missing_numbers(self) -> pl.Series:
        """The gap markers that are numbers, so that -999 also covers -999.0."""
        return pl.Series(self.missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()

    def with_gaps(self, column: pl.Series) -> pl.Series:
        """A typed column with its gap markers made null."""
        if not self.missing:
            return column
        if column.dtype.is_numeric():
            marks = self.missing_numbers.cast(pl.Float32 if column.dtype == pl.Float32 else pl.Float64)
            marked = column.cast(marks.dtype).is_in(marks.implode())
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            marked = column.cast(pl.String).is_in(self.missing)
        else:
            return column
        return pl.select(pl.when(~marked).then(column).alias(column.name)).to_series()
