"""Reading a whole table into plain lists."""

import datetime
import pickle
from pathlib import Path

import numpy as np

from tallyml.data.batch import Dates, Labels, Numbers
from tallyml.data.dataset import Roles
from tallyml.data.readers import read_table
from tallyml.engines.local import LocalEngine
from tallyml.models import file as model_file
from tallyml.models.prediction import Scorer
from tallyml.models.registry import LEARNERS
from tallyml.models.training import train

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"


def shipped(value):
    return pickle.loads(pickle.dumps(value))


class ClusterLike(LocalEngine):
    """Has blocks of any size, and sends parts and functions through pickle as a cluster would."""

    def __init__(self, block=2**20):
        super().__init__(threads=2, memory=2**28)
        self.block = block
        self.parts = 0

    @property
    def block_bytes(self):
        return self.block

    def read(self, parts, unpack):
        self.parts = len(parts)
        blocks = super().read([shipped(part) for part in parts], shipped(unpack))
        plain_map = blocks.map
        blocks.map = lambda change: plain_map(shipped(change))
        return blocks


def plain(cells):
    if isinstance(cells, Labels):
        values = cells.listed()
        assert len(set(values)) == len(values)
        return [None if code < 0 else values[code] for code in cells.codes.tolist()]
    values = cells.values.tolist()
    if isinstance(cells, Dates):
        values = cells.values.astype(f"datetime64[{cells.unit}]").astype("datetime64[us]").tolist()
    return [None if gap else value for value, gap in zip(values, cells.gaps(), strict=True)]


def batches_of(table, wanted=None, keep=(), engine=None):
    with engine or ClusterLike() as engine:
        batches = list(table.scan(engine, wanted or dict.fromkeys(table.names), keep).stream(""))
    places = [batch.place for batch in batches]
    assert places == sorted(set(places))
    return batches


def columns_of(table, wanted=None, engine=None):
    columns = {name: [] for name in wanted or table.names}
    position = {name: index for index, name in enumerate(table.matrix_names)}
    for batch in batches_of(table, wanted, engine=engine):
        matrix = batch.matrix.toarray() if position else None
        for name, column in columns.items():
            if name not in position:
                column += plain(batch.columns[name])
                continue
            values = plain(Numbers(np.asarray(matrix[:, position[name]])))
            declared = table.declared.get(name)
            column += [declared[int(at)] if declared and at is not None else at for at in values]
    return columns


def read(source, wanted=None, block=2**20, **options):
    return columns_of(read_table(source, **options), wanted, ClusterLike(block))


def fitted(source, **options):
    """A tree that has learned `y` by heart, and has been saved and loaded."""
    trained = train(LEARNERS["mrid4"].params(purity=1), read_table(source, **options), Roles("y"), 1, None)
    return model_file.from_bytes(model_file.to_bytes(trained), "model").model


def predicted(model, source, block=2**20, **options):
    table = read_table(source, **options)
    scorer = Scorer(model, table, False)
    batches = batches_of(scorer.as_trained(table), scorer.wanted, engine=ClusterLike(block))
    return [model.schema.classes[code] for batch in batches for code in scorer(batch).scores.classes]


def day(*parts):
    return datetime.datetime(*parts)
