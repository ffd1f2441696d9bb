"""A learner's parameters are one dataclass. Every face takes its names, defaults, help and checks from it."""

import math
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError, listed


@dataclass(frozen=True)
class Spec:
    kind: type
    choices: tuple[Any, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    above_low: bool = False

    def accepts(self, value: Any) -> bool:
        if self.choices:
            return isinstance(value, str | None) and value in self.choices
        if self.kind is bool or isinstance(value, bool | np.bool_):
            return self.kind is bool and isinstance(value, bool | np.bool_)
        if not isinstance(value, Integral if self.kind is int else Real):
            return False
        number = float(value)
        return math.isfinite(number) and self.low <= number <= self.high and not (self.above_low and number == self.low)

    def __str__(self) -> str:
        if self.choices or self.kind is bool:
            return "one of " + listed(self.choices or (True, False), 10)
        low = f"above {self.low:g}" if self.above_low else f"of at least {self.low:g}"
        return f"a {'whole ' * (self.kind is int)}number {low}" + f" and at most {self.high:g}" * (self.high < math.inf)


def param(default: Any, kind: type, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(kind, **limits), "help": help})


def spec_of(parameter: Field[Any]) -> Spec | None:
    """None for a parameter that is no plain value, and that its class checks itself."""
    return parameter.metadata.get("spec")


@dataclass(frozen=True)
class Params:
    def __post_init__(self) -> None:
        for parameter in fields(self):
            spec, value = spec_of(parameter), getattr(self, parameter.name)
            if spec is None or (value is None and parameter.default is None):
                continue
            if not spec.accepts(value):
                raise TallyError(f"{parameter.name} must be {spec}, not {value!r}.")
            object.__setattr__(self, parameter.name, None if value is None else spec.kind(value))

    def categorical(self, names: Sequence[str]) -> list[str]:
        """Those of a table's columns that these parameters declare to be categorical."""
        return []
