"""The parameters of Naive Bayes. Importing them compiles nothing, and loads no library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tallyml.base.errors import TallyError, listed
from tallyml.base.params import Params, Spec, param

DISTRIBUTIONS = ("categorical", "gaussian", "multinomial")
CATEGORICAL, GAUSSIAN, MULTINOMIAL = range(3)


@dataclass(frozen=True)
class NaiveBayes(Params):
    """Naive Bayes, with categorical, Gaussian and multinomial columns in one model."""

    alpha: float = param(1.0, float, "Added to each count of a category or a word.", low=0, above_low=True)
    distributions: str | dict[str, str] | None = field(
        default=None,
        metadata={
            "flag": Spec(str),
            "help": "gaussian, multinomial or categorical: one for all columns of numbers, or one by column, as in "
            "'age=gaussian,visits=multinomial'. Default: gaussian, but multinomial for non-negative sparse input.",
        },
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.distributions
        if isinstance(given, str) and "=" in given:
            given = {name: value.strip() for name, _, value in (pair.rpartition("=") for pair in given.split(","))}
        if given is None:
            return
        for name, value in given.items() if isinstance(given, Mapping) else [("", given)]:
            if not isinstance(name, str):
                raise TallyError(f"distributions holds {name!r}. Give a column's name: x0, x1 and so on for an array.")
            if not (isinstance(value, str) and value in DISTRIBUTIONS):
                raise TallyError(f"A distribution must be one of {listed(DISTRIBUTIONS)}, not {value!r}.")
        object.__setattr__(self, "distributions", given if isinstance(given, str) else dict(given))

    def categorical(self, names: Sequence[str]) -> list[str]:
        if isinstance(self.distributions, dict):
            return [name for name, value in self.distributions.items() if value == "categorical"]
        return list(names) if self.distributions == "categorical" else []
