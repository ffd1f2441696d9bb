"""Parameter dataclasses as groups of flags, and the flags that were given as parameters again."""

import re
from collections.abc import Sequence
from dataclasses import Field, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tallyml.base.errors import TallyError, listed
from tallyml.base.params import Params, Spec, spec_of
from tallyml.cli.options import option
from tallyml.evaluation.options import Splitting
from tallyml.models.registry import LEARNERS, SINGLE_LABEL
from tallyml.multilabel.options import Measuring


def _flag(parameter: Field[Any], spec: Spec, of_learner: bool = True) -> Any:
    users = [name for name, learner in LEARNERS.items() if parameter.name in learner.params.__dataclass_fields__]
    text = parameter.metadata["help"]
    text += "" if parameter.default is None else f" Default: {str(parameter.default).lower()}."
    text += f" For {', '.join(users)}." * (of_learner and len(users) < len(LEARNERS))
    kind: Any = Literal[tuple(str(choice).lower() for choice in spec.choices)] if spec.choices else spec.kind
    negative = "--no-" + parameter.name.replace("_", "-") if kind is bool else ()
    return parameter.name, Annotated[kind | None, option(text, negative=negative)], field(default=None)


def _flag_spec(parameter: Field[Any]) -> Spec | None:
    """A parameter that is no plain value may still have a form as text."""
    return spec_of(parameter) or parameter.metadata.get("flag")


def _learner_flags() -> Any:
    """A flag for each parameter of any learner."""
    parameters = {p.name: p for learner in LEARNERS.values() for p in fields(learner.params)}
    parameters |= {p.name: p for name in SINGLE_LABEL for p in fields(LEARNERS[name].params)}  # Theirs is the help.
    del parameters["missing"]  # The reading flag of that name serves C4.5 too.
    flags = [_flag(parameter, spec) for parameter in parameters.values() if (spec := _flag_spec(parameter))]
    for name in ("estimator", "max_features"):
        flags.append(
            (
                name,
                Annotated[str | None, option(parameters[name].metadata["help"] + " For bagging.")],
                field(default=None),
            )
        )
    return _group("LearnerFlags", "Model", flags)


def _group(name: str, title: str, flags: list[Any]) -> Any:
    group = make_dataclass(name, flags, frozen=True)
    group.__module__ = __name__
    return Parameter(name="*", group=title)(group)


if TYPE_CHECKING:
    LearnerFlags = Any
    MeasureFlags = Any
    SplitFlags = Any
else:
    LearnerFlags = _learner_flags()
    MeasureFlags = _group("MeasureFlags", "MLdQM", [_flag(p, spec_of(p), False) for p in fields(Measuring)])
    SplitFlags = _group("SplitFlags", "Splitting", [_flag(p, spec_of(p), False) for p in fields(Splitting)])


def given_flags(models: Sequence[str], flags: LearnerFlags, missing: list[str] | None) -> dict[str, Any]:
    """Takes C4.5's parameter out of `missing`, the values of --missing."""
    for model in models:
        _learner(model)
    given = {name: value for name, value in vars(flags).items() if value is not None}
    for rule in ("fractional", "branch"):
        if missing and rule in missing and {"c45", "bagging"} & set(models):
            given["missing"] = rule
            missing.remove(rule)
    if re.fullmatch(r"\d*\.?\d+", most := given.get("max_features", "")):
        given["max_features"] = int(most) if most.isdigit() else float(most)
    return given


def params_of(models: Sequence[str], given: dict[str, Any]) -> dict[str, Params]:
    """Each model takes the flags that are its parameters."""
    if foreign := set(given).difference(*(_parameters(model, given) for model in models)):
        raise TallyError(
            f"--{min(foreign).replace('_', '-')} is no parameter of {' or '.join(models)}. "
            "Drop it, or choose another --model."
        )
    return {model: _params(model, given) for model in models}


def _learner(model: str) -> type[Params]:
    if model not in LEARNERS:
        raise TallyError(f"There is no model {model!r}. Choose one of {listed(LEARNERS, 20)}.")
    return LEARNERS[model].params


def _inner(model: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The learner inside a model, and the flags that are left for it."""
    own = _learner(model).__dataclass_fields__
    others = {name: value for name, value in given.items() if name not in own}
    return (given.get("estimator", "c45" if model == "bagging" else "tree"), others) if "estimator" in own else None


def _parameters(model: str, given: dict[str, Any]) -> set[str]:
    inner = _inner(model, given)
    return set(_learner(model).__dataclass_fields__) | (_parameters(*inner) if inner else set())


def _params(model: str, given: dict[str, Any]) -> Params:
    params, inner = _learner(model), _inner(model, given)
    own = {
        name: None if value == "none" else value for name, value in given.items() if name in params.__dataclass_fields__
    }
    if inner and ("estimator" in own or _parameters(*inner) & set(inner[1])):
        own["estimator"] = _params(*inner)
    return params(**own)
