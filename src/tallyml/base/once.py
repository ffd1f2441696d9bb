"""A cached property for what is costly, and is first wanted by all of a job's threads at the same moment."""

import os
import sys
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Any

_UNDER_WAY: dict[tuple[int, str], RLock] = {}
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_UNDER_WAY.clear)  # The threads that hold these locks stay with the parent.


class once[T](cached_property[T]):
    """One thread works it out while the others wait. With `cached_property`, each would."""

    if not TYPE_CHECKING:  # The inherited signatures are right.

        def __get__(self, instance: Any, owner: type[Any] | None = None) -> Any:
            key = id(instance), self.attrname
            try:
                with _UNDER_WAY.setdefault(key, RLock()):
                    return super().__get__(instance, owner)
            finally:
                _UNDER_WAY.pop(key, None)
