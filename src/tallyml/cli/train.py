import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tallyml.base.errors import notify
from tallyml.base.text import counted
from tallyml.cli import console
from tallyml.cli.flags import LearnerFlags, given_flags, params_of
from tallyml.cli.options import (
    AsJson,
    ClassWeights,
    Columns,
    Data,
    Labels,
    Reading,
    Target,
    Weight,
    check_output,
    class_weights_of,
    columns_in,
    is_multilabel,
    labels_of,
    option,
    target_of,
)
from tallyml.models.registry import DEFAULT, LEARNERS
from tallyml.multilabel.options import as_multilabel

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
    columns: Columns = None,
    weight: Weight = None,
    class_weight: ClassWeights = None,
    as_json: AsJson = False,
    flags: LearnerFlags = LearnerFlags(),
    reading: Reading = Reading(),
) -> None:
    """Learn a model from a table."""
    params = params_of([model], given_flags([model], flags, reading.missing))[model]
    check_output(output, data)
    started = time.perf_counter()
    table = reading.open(data)
    check_output(output, table.paths)
    from tallyml.data.dataset import Roles
    from tallyml.models import advice, file, training

    chosen = None if columns is None else columns_in(table, columns)
    if is_multilabel(table, [model], labels, target, weight, class_weight):
        from tallyml.models import multilabel
        from tallyml.models.labels import label_source

        source = label_source(table, labels_of(table, labels) or None)
        fitted = multilabel.train(
            as_multilabel(params), table, source, chosen, table.categorical, reading.threads, reading.memory
        )
    else:
        roles = Roles(target_of(table, target), chosen, table.categorical, weight, class_weights_of(class_weight))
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


def _out_of_bag(fitted: Fitted) -> dict[str, float]:
    score = getattr(fitted.model, "oob_score", None)
    return {} if score is None else {"oob_score": score}


def _summary(name: str, fitted: Fitted) -> Iterator[str]:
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
