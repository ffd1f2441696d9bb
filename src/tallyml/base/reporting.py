"""Results that can be a page. The module that draws it is named and not imported, since it is built on them."""

import os
from pkgutil import resolve_name
from typing import ClassVar

from tallyml.base.files import replacing


class Reported:
    _pages: ClassVar[str]
    """The module with its `as_html` and `for_notebook`."""

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        page = resolve_name(self._pages).as_html(self)
        with replacing(path) as file:
            file.write(page.encode())

    def _repr_html_(self) -> str:
        return resolve_name(self._pages).for_notebook(self)  # type: ignore[no-any-return]
