"""Templates become a page that stands alone, or a fragment for a notebook."""

import base64
import hashlib
import math
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tallyml.base.text import counted
from tallyml.base.version import __version__
from tallyml.data.vocabulary import spell
from tallyml.export.lettering import legible, percent
from tallyml.export.pictures import COLOURS

UNKNOWN = "\N{EN DASH}"


def page(template: str, **values: Any) -> str:
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _filled(template, layout="page.html", notebook=False, script=script, script_hash=digest, **values)


def fragment(template: str, **values: Any) -> str:
    return _filled(template, layout="fragment.html", notebook=True, **values)


def _filled(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(style=_asset("style.css"), **values)


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: legible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.filters |= {"share": share, "number": number, "whole": whole, "counted": counted, "spell": spell}
    environment.globals |= {"version": __version__, "colours": COLOURS}
    return environment


def known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def share(value: float | None, digits: int = 1) -> str:
    return percent(value or 0, digits) if known(value) else UNKNOWN


def number(value: float | None, digits: int = 3) -> str:
    return f"{value:z,.{digits}f}".replace("-", "\N{MINUS SIGN}") if known(value) else UNKNOWN


def whole(value: float | None) -> str:
    return number(value, 0)
