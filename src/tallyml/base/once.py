"""A cached property for what is costly, and is first wanted by all of a job's threads at the same moment."""

from collections.abc import Callable
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Any


class once[T](cached_property[T]):
    """One thread works it out while the others wait. With `cached_property`, each would."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self._lock = RLock()

    if not TYPE_CHECKING:  # The inherited signatures are right.

        def __get__(self, instance: Any, owner: type[Any] | None = None) -> Any:
            with self._lock:
                return super().__get__(instance, owner)
