import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tallyml.base.errors import TallyError
from tallyml.base.text import aligned, counted
from tallyml.cli import console
from tallyml.cli.flags import MeasureFlags
from tallyml.cli.options import AsJson, Data, Labels, Reading, check_output, columns_in, labels_of, option

if TYPE_CHECKING:
    from tallyml.models.quality import Quality

MOST_LABELS_SHOWN = 40


def quality(
    data: Data,
    /,
    *,
    labels: Labels = None,
    columns: Annotated[list[str] | None, option("The features, with commas between. Default: all.")] = None,
    worst: Annotated[int, option("How many of the worst-fitting rows to list.")] = 10,
    row_scores: Annotated[Path | None, option("A .csv, .parquet or .xlsx file for every row's misfit.")] = None,
    report: Annotated[Path | None, option("An .html file for a page of the findings, which stands alone.")] = None,
    as_json: AsJson = False,
    flags: MeasureFlags = MeasureFlags(),
    reading: Reading = Reading(),
) -> None:
    """Judge multi-label data: which labels can be learned, which rows look wrong, MLdQM and label statistics."""
    if report and row_scores and report.resolve() == row_scores.resolve():
        raise TallyError(f"--report and --row-scores both name {report}. Give each a file of its own.")
    for output in (row_scores, report):
        check_output(output, data)
    table = reading.open(data)
    for output in (row_scores, report):
        check_output(output, [*table.paths, *(labels or [])])
    import polars as pl

    from tallyml.data.writers import write_table
    from tallyml.models import quality as job

    def write(parts: Iterator[Any]) -> None:
        count = write_table((pl.DataFrame({"row": rows + 1, "misfit": own}) for rows, own in parts), str(row_scores))
        console.say(f"Wrote {count:,} rows to {row_scores}.")

    found = job.quality(
        table,
        labels_of(table, labels) or None,
        worst=worst,
        row_scores=None if row_scores is None else write,
        columns=None if columns is None else columns_in(table, columns),
        n_jobs=reading.threads,
        memory_limit=reading.memory,
        **{name: value for name, value in vars(flags).items() if value not in (None, "none")},
    )
    if as_json:
        console.write_json(_facts(found))
    else:
        console.write_lines(_lines(found))
    if report is not None:
        found.report(report)
        console.say(f"Wrote {report}.")


def _facts(found: Quality) -> dict[str, Any]:
    skill, value, labels = found.learnability, found.mldqm, found.by_label()
    return {
        "rows": found.rows,
        "learnable": skill.learnable,
        "skill": skill.skill,
        "sample_rows": skill.rows,
        "mldqm": value.value,
        "method": value.method,
        "interval": value.interval,
        "confidence": value.confidence,
        "baseline": found.baseline,
        **{name: own for name, own in vars(found.statistics).items() if name not in ("counts", "irlbl")},
        "labels": labels,
        "never_occur": [label["name"] for label in labels if not label["rows"]],
        "worst_rows": [asdict(suspect) | {"row": suspect.row + 1} for suspect in found.suspects],
    }


def _lines(found: Quality) -> Iterator[str]:
    skill, value, statistics, labels = found.learnability, found.mldqm, found.statistics, found.by_label()
    sample = "all rows" if skill.rows == found.rows else f"a sample of {skill.rows:,} rows"
    yield f"{counted(found.rows, 'row')}, {counted(len(labels), 'label')}"
    yield ""
    yield (
        f"{'Learnable' if skill.learnable else 'Not learnable by nearest neighbours'}: skill {skill.skill:.3f}, "
        f"with {skill.label_learnable.sum():,} of {len(labels):,} labels predicted better than by their priors."
    )
    yield f"Skill is 0 for the prior and 1 for no error. Cross-validated, by {skill.neighbors} neighbours in {sample}."
    yield ""
    yield from _label_table([label for label in labels if label["rows"]])
    if never := [label["name"] for label in labels if not label["rows"]]:
        yield f"Never occur: {_some(never)}"
    yield ""
    how = {"exact": "exact", "dimsum": "DIMSUM estimate, too low on average"}.get(value.method, "sampled")
    if value.interval:
        how += f", {value.confidence or 0:.4g} confidence interval {value.interval[0]:.4f} to {value.interval[1]:.4f}"
    yield f"MLdQM {value.value:.6f} ({how}); with shuffled labels {found.baseline:.6f}."
    yield "MLdQM does not say whether the labels can be learned, and does not compare data sets."
    yield ""
    yield (
        f"Cardinality {statistics.cardinality:.3f}, density {statistics.density:.3f}, "
        f"{'' if statistics.distinct_sets_exact else 'about '}{statistics.distinct_sets:,} distinct label sets, "
        f"MeanIR {_number(statistics.mean_ir, 4)}, SCUMBLE {statistics.scumble:.6f}."
    )
    if found.suspects:
        yield ""
        yield f"Rows whose labels fit their features worst, of {sample}:"
        rows = [(str(s.row + 1), f"{s.misfit:.3f}", _some(s.labels), _some(s.neighbors)) for s in found.suspects]
        yield from aligned([("row", "misfit", "its labels", "its neighbours' labels"), *rows], right=[0, 1])
        if not skill.learnable:
            yield "As neighbours predict these labels poorly, this list is no evidence of wrong labels."


def _label_table(labels: list[dict[str, Any]]) -> Iterator[str]:
    ranked = sorted(labels, key=lambda label: math.inf if label["skill"] is None else -label["skill"])
    rows = [
        (
            own["name"],
            _number(own["skill"], 3),
            "yes" if own["learnable"] else "no",
            f"{own['rows']:,}",
            f"{own['irlbl']:.2f}",
        )
        for own in ranked
    ]
    half, hidden = MOST_LABELS_SHOWN // 2, len(rows) - MOST_LABELS_SHOWN
    shown = [*rows[:half], ("...", "", "", "", ""), *rows[-half:]] if hidden > 0 else rows
    yield from aligned([("label", "skill", "learnable", "rows", "IRLbl"), *shown], right=[1, 3, 4])
    if hidden > 0:
        yield f"--json lists the {hidden:,} between."


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _some(labels: list[Any]) -> str:
    return ", ".join([*map(str, labels[:5]), *["..."] * (len(labels) > 5)]) or "-"
