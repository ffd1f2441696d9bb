"""Running Python on the executors, and bringing back what went wrong there."""

import json
import os
import pickle
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tallyml.base.errors import TallyError
from tallyml.base.version import __version__
from tallyml.engines.spark.cells import from_cells, pickled

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Work = Callable[[Iterator[Any]], Iterator[Any]]
"""Takes the Arrow batches of a partition, and yields those of the result."""

# Spark passes on only the text of a task's error, within text of its own.
MARK = "tallyml says "
MARKED = re.compile(rf'{MARK}("(?:[^"\\\n]|\\.)*")')


def mapped(frame: DataFrame, work: Work, schema: Any) -> DataFrame:
    """`frame.mapInArrow`, with errors that say what to do."""
    # Spark shares one cache among equal plans. The random end, which unpickling ignores, keeps each job's its own.
    payload, version, mark = pickled(work) + os.urandom(8), __version__, MARK

    # This travels as code, and so runs even where tallyml is not installed.
    def task(batches: Iterator[Any]) -> Iterator[Any]:
        remedy = (
            f"Install tallyml[spark]=={version} for the Python that they run, "
            "or name another Python in PYSPARK_PYTHON or spark.pyspark.python."
        )
        # Polars would start a thread for each of the machine's cores, in every task.
        os.environ.setdefault("POLARS_MAX_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))
        try:
            from tallyml.base import errors
            from tallyml.base.version import __version__ as found

            if found != version:
                message = f"The Spark executors have tallyml {found}, and the driver {version}. {remedy}"
            else:
                try:
                    yield from pickle.loads(payload)(batches)
                    return
                except errors.TallyError as error:
                    message = str(error)
        except ModuleNotFoundError as error:
            message = f"The Spark executors cannot import {str(error.name).partition('.')[0]}. {remedy}"
        raise RuntimeError(mark + json.dumps(message))

    return frame.mapInArrow(task, schema)


@contextmanager
def own_errors() -> Iterator[None]:
    """Around an action: what a task had to say to the user is raised as a `TallyError` again."""
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)  # Polars has the system resume a wait that Ctrl-C interrupts.
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        if _follows_interrupt(error, earlier):  # Ctrl-C cancels the job, and PySpark reports that as its failure.
            raise KeyboardInterrupt from None
        if found := MARKED.search(str(error)):
            raise TallyError(json.loads(found[1])) from None
        raise


def _follows_interrupt(error: BaseException | None, earlier: BaseException | None) -> bool:
    while error is not None and error is not earlier:
        if isinstance(error, KeyboardInterrupt):
            return True
        error = error.__context__
    return False


def collected(cells: DataFrame) -> Iterator[tuple[int, Any]]:
    """Run the job, and bring its keyed results to the driver."""
    with own_errors():
        return from_cells(cells.toArrow().to_batches())
