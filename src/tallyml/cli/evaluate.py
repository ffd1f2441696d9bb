from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tallyml.base.errors import TallyError
from tallyml.cli import console
from tallyml.cli.flags import LearnerFlags, SplitFlags, given_flags, params_of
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
from tallyml.evaluation.options import DEFAULT_MODELS, DEFAULT_MULTILABEL_MODELS, Candidate, Splitting
from tallyml.models.registry import LEARNERS
from tallyml.multilabel.options import as_multilabel


def evaluate(
    data: Data,
    /,
    *,
    target: Target = None,
    labels: Labels = None,
    model: Annotated[
        list[str] | None,
        option(f"Any of {', '.join(LEARNERS)}; repeat it for more. Default: {', '.join(DEFAULT_MODELS)}."),
    ] = None,
    test: Annotated[list[str] | None, option("Learn from all the data, and test on this.", group="Splitting")] = None,
    split_by: Annotated[
        str | None, option("A column of times or groups, which is then not learned from.", group="Splitting")
    ] = None,
    positive: Annotated[
        str | None, option("The class for AUC, average precision and lift. Default: the rarer of two, or the mean.")
    ] = None,
    report: Annotated[Path | None, option("An HTML file for a page with the figures, curves and trees.")] = None,
    scores: Annotated[Path | None, option("A .csv, .parquet or .xlsx file for every tested row's scores.")] = None,
    keep: Annotated[list[str] | None, option("Columns to copy to the scores, with commas between.")] = None,
    columns: Columns = None,
    weight: Weight = None,
    class_weight: ClassWeights = None,
    as_json: AsJson = False,
    splitting: SplitFlags = SplitFlags(),
    flags: LearnerFlags = LearnerFlags(),
    reading: Reading = Reading(),
) -> None:
    """Compare models on rows that they did not learn from."""
    options = Splitting(**{name: value for name, value in vars(splitting).items() if value is not None})
    options.check(split_by, test is not None)
    names = list(dict.fromkeys(name.strip() for text in model or () for name in text.split(",")))
    parameters = given_flags(names or DEFAULT_MODELS, flags, reading.missing)
    if report and scores and report.resolve() == scores.resolve():
        raise TallyError("--report and --scores name the same file. Give each its own.")
    table = reading.open(data)
    tested = None if test is None else replace(reading, categorical=None, ignore=None).open(test)
    for output in (report, scores):
        check_output(output, [*table.paths, *(tested.paths if tested else ())])
    from tallyml.evaluation import job, tasks, text

    several = is_multilabel(table, names, labels, target, weight, class_weight)
    params = params_of(names or (DEFAULT_MULTILABEL_MODELS if several else DEFAULT_MODELS), parameters)
    chosen = None if columns is None else columns_in(table, columns)
    roles = (chosen, table.categorical, class_weights_of(class_weight), not names)
    models = [Candidate(name, as_multilabel(own) if several else own, *roles) for name, own in params.items()]
    task: tasks.Task
    if several:
        from tallyml.evaluation.multilabel import SeveralLabels
        from tallyml.models.labels import label_source

        task = SeveralLabels(table, given := label_source(table, labels_of(table, labels) or None))
    else:
        task = tasks.OneClass(table, *(given := (target_of(table, target), weight)))  # type: ignore[assignment]
    request = job.Request(
        table=table,
        task=task,
        models=models,
        options=options,
        split_by=split_by,
        test=(tested, given) if tested else None,
        positive=positive,
        refit=report is not None,
        scores=scores,
        keep=list(dict.fromkeys(columns_in(tested or table, keep))),
    )
    found = job.evaluate(request, reading.threads, reading.memory)
    if as_json:
        console.write_json(text.as_json(found))
    else:
        console.write_lines(text.lines(found))
    if report is not None:
        found.report(report)
    for path in filter(None, (scores, report)):
        console.say(f"Wrote {path}.")
