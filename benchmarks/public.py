"""Public tables as pandas frames, with their kinds settled as tallyml's readers settle them."""

from pathlib import Path

import numpy as np
import pandas as pd

import tallyml as tm
from tallyml.data.batch import Labels
from tallyml.data.selection import Layout
from tallyml.engines.local import LocalEngine

TABLES = {
    "student-dropout": "tables/student-dropout/data.csv",
    "Telco churn": "tables/Telco-Customer-Churn.csv",
    "adult": "tables/adult/adult.data",
    "covertype": "tables/covertype/covtype.data.gz",
}


def load(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The columns but the last, and the last."""
    table = tm.read_table(path)
    layout, parts = Layout(table), []
    with LocalEngine() as engine:
        for batch in table.scan(engine, dict.fromkeys(table.names)).stream("Reading"):
            parts.append(pd.DataFrame({name: _plain(layout.cells(batch, name)) for name in table.names}))
    frame = pd.concat(parts, ignore_index=True).drop(columns="customerID", errors="ignore")
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


def _plain(cells):
    if isinstance(cells, Labels):
        return np.array([*map(str, cells.listed()), None], object)[cells.codes]
    return np.where(cells.gaps(), np.nan, cells.values) if cells.gaps().any() else cells.values
