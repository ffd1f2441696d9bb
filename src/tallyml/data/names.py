"""Column names, kept so that the million made-up ones of a wide matrix cost nothing."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

ABSENT = -1
NUMBERED = re.compile(r"x(0|[1-9][0-9]{0,17})")


def numbered_names(count: int) -> list[str]:
    """Names for columns that have none."""
    return list(Names(numbered=count))


class Names(Sequence[str]):
    """Distinct names in order: so many `numbered` ones (x0, x1, ...), then the `given` ones."""

    def __init__(self, given: Iterable[str] = (), numbered: int = 0) -> None:
        self.given, self.numbered = list(given), numbered

    @classmethod
    def of(cls, names: Iterable[str]) -> Names:
        return names if type(names) is cls else cls(names)

    def __reduce__(self) -> Any:
        return Names, (self.given, self.numbered)

    def __len__(self) -> int:
        return self.numbered + len(self.given)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[own] for own in at]
        return f"x{at}" if at < self.numbered else self.given[at - self.numbered]

    def __iter__(self) -> Iterator[str]:
        return chain((f"x{index}" for index in range(self.numbered)), self.given)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.position(name) != ABSENT

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Names) and self.numbered == other.numbered:
            return self.given == other.given
        return isinstance(other, Names | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Names({self.given!r}, numbered={self.numbered})"

    @cached_property
    def _given_at(self) -> dict[str, int]:
        return dict(zip(self.given, range(self.numbered, len(self)), strict=True))

    def position(self, name: str) -> int:
        """Where a name stands, or `ABSENT`."""
        if self.numbered and (made_up := NUMBERED.fullmatch(name)) and int(made_up[1]) < self.numbered:
            return int(made_up[1])
        return self._given_at.get(name, ABSENT)

    def positions(self, names: Iterable[str]) -> NDArray[np.int64]:
        """The `position` of each."""
        names = Names.of(names)
        if not self:
            return np.full(len(names), ABSENT)
        if names.numbered == self.numbered and names.given == self.given[: len(names.given)]:
            return np.arange(len(names))
        shared = min(self.numbered, names.numbered)
        rest = names.given if shared == names.numbered else names[shared:]
        found = map(self.position, rest) if self.numbered else map(self._given_at.get, rest, repeat(ABSENT))
        return np.concatenate([np.arange(shared), np.fromiter(found, np.int64, len(rest))])

    def take(self, indices: NDArray[Any]) -> Names:
        """Those at some rising positions."""
        if len(indices) == len(self):
            return self
        numbered = indices[: np.searchsorted(indices, self.numbered)]
        run = int(np.count_nonzero(numbered == np.arange(len(numbered))))
        given = map(self.given.__getitem__, (indices[len(numbered) :] - self.numbered).tolist())
        return Names(chain((f"x{index}" for index in numbered[run:].tolist()), given), run)

    def without(self, names: Collection[str]) -> Names:
        if self.numbered and any(0 <= self.position(name) < self.numbered for name in names):
            return Names(name for name in self if name not in names)
        return Names([name for name in self.given if name not in names], self.numbered) if names else self

    def plus(self, name: str) -> Names:
        return Names([*self.given, name], self.numbered)
