"""Fitted models as text for people and for other programs."""

from collections.abc import Iterator
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from tallyml.base.errors import TallyError, listed
from tallyml.models.fitted import Fitted

TREES = {
    "text": "text:as_text",
    "json": "json:as_json",
    "rules": "rules:as_rules",
    "dot": "dot:as_dot",
    "svg": "svg:as_svg",
    "sql": "sql:as_sql",
    "onnx": "onnx:as_onnx",
}
WRITERS = {
    "TreeModel": TREES,
    "BaggedModel": TREES,
    "BayesModel": {"text": "bayes:as_text", "json": "bayes:as_json", "sql": "sql:as_sql"},
    "KNNModel": {"text": "neighbors:as_text", "json": "neighbors:as_json"},
    "LabelSearch": {"text": "multilabel:search_as_text", "json": "multilabel:search_as_json"},
    "RelevanceModel": {"text": "multilabel:members_as_text", "json": "multilabel:members_as_json", "sql": "sql:as_sql"},
}
"""For each kind of model, the function in this folder that writes each format."""
PAGE = {"html": "tallyml.pages.model:as_html"}
"""Every model has one. It is named and not imported, since pages are built on exports."""
PREVIEW_LINES = 40


def export(fitted: Fitted, format: str, **options: Any) -> Any:
    if foreign := set(options) - options_of(fitted, format):
        raise TallyError(f"The format {format!r} has no option {min(foreign)!r} for this model. Drop it.")
    try:
        return _writer(fitted, format)(fitted, **options)
    except UnicodeEncodeError as error:
        fault = error.object[max(error.start - 10, 0) : error.end + 10]
        raise TallyError(f"The model has a name that is not valid Unicode, near {fault!a}. Rename it.") from None


def options_of(fitted: Fitted, format: str) -> set[str]:
    return set(signature(_writer(fitted, format)).parameters) - {"fitted"}


def preview(
    fitted: Fitted, lines: int = PREVIEW_LINES, rest: str = "`tallyml show MODEL` prints more.", **options: Any
) -> Iterator[str]:
    """As much of the text as fits in so many lines: for a tree, its top levels."""
    if "fit_lines" in options_of(fitted, "text"):
        options["fit_lines"] = lines
    shown = export(fitted, "text", **options).splitlines()
    yield from shown[:lines]
    if len(shown) > lines or any(line.endswith(" ...") for line in shown):
        yield from ("", f"This is the top of the model. {rest}")


def _writer(fitted: Fitted, format: str) -> Any:
    own = WRITERS[type(fitted.model).__name__]
    formats = {name: f"tallyml.export.{writer}" for name, writer in own.items()} | PAGE
    if format not in formats:
        raise TallyError(f"There is no format {format!r} for this model. Choose one of {listed(formats, 20)}.")
    return resolve_name(formats[format])
