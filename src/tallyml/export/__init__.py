"""Fitted models as text for people and for other programs."""

from inspect import signature
from pkgutil import resolve_name
from typing import Any

from tallyml.base.errors import TallyError, listed
from tallyml.models.fitted import Fitted

FORMATS = {"text": "tallyml.export.text:as_text", "json": "tallyml.export.json:as_json"}


def export(fitted: Fitted, format: str, **options: Any) -> Any:
    if format not in FORMATS:
        raise TallyError(f"There is no format {format!r}. Choose one of {listed(FORMATS, 20)}.")
    write = resolve_name(FORMATS[format])
    if foreign := set(options) - set(signature(write).parameters):
        raise TallyError(f"The format {format!r} has no option {min(foreign)!r}. Drop it, or choose another format.")
    return write(fitted, **options)
