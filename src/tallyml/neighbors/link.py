"""Where the training rows of a model are, if they are too many for it to hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tallyml.base.errors import TallyError
from tallyml.data.dataset import Dataset, Roles
from tallyml.data.table import Table
from tallyml.data.vocabulary import plain

TEXT = (str, type(None))
LISTS = ("source", "missing", "categorical", "ignore")
READING: dict[str, Any] = {"header": (bool, type(None)), "sheet": (int, *TEXT), "fold_case": int}
"""The types of the arguments of `read_table`."""
READING |= dict.fromkeys(("separator", "encoding", "format", "decimal", "date_format"), TEXT)
READING |= dict.fromkeys(LISTS, (list, tuple))


@dataclass
class Link:
    roles: Roles
    reading: dict[str, Any] | None
    """For files, the arguments of `read_table`."""
    frame: Table | None = None
    """Otherwise, the Spark frame."""
    spark: Any = None
    """The session that the model was trained on. A loaded model has none."""

    @classmethod
    def to(cls, data: Dataset) -> Link:
        table = data.table
        if table.reading is None:
            return cls(data.roles, None, table, table.spark)
        reading = table.reading | {"categorical": list(table.categorical), "ignore": list(table.ignored)}
        return cls(data.roles, reading, None, table.spark)

    def __reduce__(self) -> Any:
        return Link.from_json, (self.to_json(),)

    def __str__(self) -> str:
        return "a Spark frame" if self.reading is None else ", ".join(self.reading["source"][:3])

    def open(self) -> Table:
        from tallyml.data.readers import read_table

        return self.frame or read_table(**self.reading or {}, spark=self.spark)

    def to_json(self) -> dict[str, Any]:
        if self.reading is None:
            raise TallyError(
                "This kNN model has too many rows to hold, and its Spark frame ends with the session, so it cannot be "
                "saved. Write the frame as Parquet, and train on tallyml.read_table(path, spark=spark)."
            )
        roles, weights = self.roles, self.roles.class_weight
        return {
            "reading": self.reading,
            "target": roles.target,
            "columns": None if roles.columns is None else list(roles.columns),
            "categorical": list(roles.categorical),
            "weight": roles.weight,
            # Only these decide which rows count.
            "left_out": [plain(k) for k in weights if not weights[k]] if isinstance(weights, Mapping) else [],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Link:
        reading, weights = dict(saved["reading"]), dict.fromkeys(saved["left_out"], 0.0)
        names = [[saved["target"]], saved["categorical"], [] if saved["columns"] is None else saved["columns"]]
        if not (
            set(reading) == set(READING)
            and all(isinstance(value, READING[name]) for name, value in reading.items())
            and all(map(_are_texts, [*names, *(reading[name] for name in LISTS)]))
            and isinstance(saved["weight"], TEXT)
        ):
            raise ValueError("it does not say how to read its rows")
        return cls(Roles(saved["target"], saved["columns"], saved["categorical"], saved["weight"], weights), reading)


def _are_texts(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(text, str) for text in values)
