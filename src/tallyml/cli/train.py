import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tallyml.base.errors import TallyError, notify
from tallyml.base.text import counted
from tallyml.cli import console
from tallyml.cli.options import (
    AsJson,
    Data,
    Labels,
    LearnerFlags,
    Reading,
    Target,
    check_output,
    columns_in,
    labels_of,
    option,
    params_of,
    target_of,
)
from tallyml.models.registry import DEFAULT, LEARNERS
from tallyml.multilabel.options import BinaryRelevance, MultiLabelParams

if TYPE_CHECKING:
    from tallyml.models.fitted import Fitted


def train(
    data: Data,
    /,
    *,
    target: Target = None,
    labels: Labels = None,
    model: Annotated[str, option(f"One of {', '.join(LEARNERS)}.")] = DEFAULT,
    output: Annotated[Path | None, option("Where to save the model.", "--output", "-o")] = None,
    columns: Annotated[
        list[str] | None, option("The columns to learn from, with commas between. Default: all.")
    ] = None,
    weight: Annotated[str | None, option("A column of row weights.")] = None,
    class_weight: Annotated[
        list[str] | None, option("'balanced', or CLASS=WEIGHT; repeat it for more classes.")
    ] = None,
    as_json: AsJson = False,
    flags: LearnerFlags = LearnerFlags(),
    reading: Reading = Reading(),
) -> None:
    """Learn a model from a table."""
    params = params_of(model, flags, reading.missing)
    check_output(output, data)
    started = time.perf_counter()
    table = reading.open(data)
    check_output(output, table.paths)
    from tallyml.data.dataset import Roles
    from tallyml.models import advice, file, training

    chosen = None if columns is None else columns_in(table, columns)
    if labels is not None or LEARNERS[model].multilabel or (table.labels and target is None):
        if (target, weight, class_weight) != (None, None, None):
            raise TallyError("Multi-label data takes no --target, --weight or --class-weight. Name it with --labels.")
        from tallyml.models import multilabel
        from tallyml.models.labels import label_source

        params = params if isinstance(params, MultiLabelParams) else BinaryRelevance(params)
        source = label_source(table, labels_of(table, labels) or None)
        fitted = multilabel.train(params, table, source, chosen, table.categorical, reading.threads, reading.memory)
    else:
        roles = Roles(target_of(table, target), chosen, table.categorical, weight, _class_weights(class_weight))
        fitted = training.train(params, table, roles, reading.threads, reading.memory)
    if output is not None:
        file.save(fitted, output)
    for remark in advice.advice(fitted.model):
        notify(remark)
    if as_json:
        facts = {"model": model, "target": fitted.model.schema.target, "rows": fitted.rows}
        console.write_json(
            facts
            | {"fingerprint": fitted.fingerprint, "passes": fitted.passes}
            | fitted.model.sizes()
            | _out_of_bag(fitted)
        )
    else:
        console.write_lines(_summary(model, fitted))
    kept = "Not saved: -o MODEL would save it." if output is None else f"Saved to {output}."
    console.say(f"Took {time.perf_counter() - started:.1f} s. {kept}")


def _class_weights(given: list[str] | None) -> dict[str, float] | str | None:
    if given is None:
        return None
    if given == ["balanced"]:
        return "balanced"
    try:
        return {label: float(weight) for label, weight in (text.rsplit("=", 1) for text in given)}
    except ValueError:
        raise TallyError("--class-weight takes 'balanced', or CLASS=WEIGHT such as yes=5.") from None


def _out_of_bag(fitted: "Fitted") -> dict[str, float]:
    score = getattr(fitted.model, "oob_score", None)
    return {} if score is None else {"oob_score": score}


def _summary(name: str, fitted: "Fitted") -> Iterator[str]:
    from tallyml.export import preview

    schema = fitted.model.schema
    yield (
        f"{name} for {schema.target!r}: {counted(fitted.rows, 'row')}, {counted(len(schema.features), 'column')}, "
        f"{counted(len(schema.classes), *(['label'] if schema.multilabel else ['class', 'classes']))}"
    )
    sizes = [f"{what} {count:,}" for what, count in fitted.model.sizes().items()]
    sizes += [f"out-of-bag accuracy {score:.1%}" for score in _out_of_bag(fitted).values()]
    yield ", ".join([*sizes, f"fingerprint {fitted.fingerprint}"])
    yield ""
    yield from preview(fitted)
