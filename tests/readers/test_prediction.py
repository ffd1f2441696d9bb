"""A model reads later files as it read its own, and gives each row a prediction."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import tallyml as tm
from tallyml.base.errors import Notice, TallyError
from tests.readers.helpers import fitted, predicted

BLOCKS = [2**10, 2**20]
GERMAN = "x;y\n2,5;small\n900;small\n1.200,5;large\n"
AMERICAN = "x,y\n01/20/2024,early\n02/20/2024,late\n"


@pytest.mark.parametrize("block", BLOCKS)
def test_a_model_predicts_its_own_file(file, block):
    path = file("x\ty\n" + "1.200\ta\n950\tb\n" * 1000 + "1.300,5\ta\n")
    assert predicted(fitted(path), path, block) == ["a", "b"] * 1000 + ["a"]


@pytest.mark.parametrize("estimator", [tm.MRID4Classifier(purity=1), tm.KNNClassifier(n_neighbors=1)])
def test_a_score_reads_as_a_prediction_does(file, estimator):
    assert estimator.fit(file(GERMAN), "y").score(file("x,y\n1.300,large\n"), "y") == 1


@pytest.mark.parametrize("decimal", [None, ","])
def test_the_decimal_mark_is_remembered_and_a_flag_wins(file, decimal):
    model, query = fitted(file(GERMAN), decimal=decimal), file("x\n1.300\n", "query.csv")
    assert predicted(model, query) == ["large"]
    assert predicted(model, query, decimal=".") == ["small"]


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("above", [1, 2000])
def test_a_column_that_proves_another_mark_is_read_so_with_a_notice(file, block, above):
    model = fitted(file(GERMAN))
    with pytest.warns(Notice, match="'x' is read with a decimal point.*not as in training"):
        assert predicted(model, file("x\n" + "1.300\n" * above + "0.5\n"), block) == ["small"] * (above + 1)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_late_cell_that_contradicts_the_way_is_refused(file, block):
    model = fitted(file(GERMAN))
    with pytest.raises(TallyError, match=r"line 1,303.*--decimal"):
        predicted(model, file("x;z\n" + "1;a\n" * 300 + "1.300;a\n" + "1;a\n" * 1000 + "0.5;a\n"), block)


@pytest.mark.parametrize("date_format", [None, "%m/%d/%Y"])
def test_the_order_of_dates_is_remembered(file, date_format):
    model = fitted(file(AMERICAN), date_format=date_format)
    assert predicted(model, file("x,other\n03/01/2024,25/01/2024\n"), header=True) == ["late"]
    assert predicted(model, file("x\n03/01/2024\n")) == ["late"]
    assert predicted(model, file("x\n03/01/2024\n"), date_format="%d/%m/%Y") == ["early"]


def test_gap_markers_are_remembered_for_any_input(file, tmp_path):
    path = file("x,y\n-999,gap\n1,low\n9,high\n")
    model = tm.MRID4Classifier(purity=1).fit(tm.read_table(path, missing=[-999, "unk"]), "y")
    frame = pl.read_csv(path)
    frame.write_parquet(tmp_path / "a.parquet")
    arff = file("@relation r\n@attribute x numeric\n@data\nunk\n1\n9\n", "a.arff")
    values = np.array([[-999.0], [1], [9]])
    for data in (path, frame, tmp_path / "a.parquet", arff, values, csr_array(values)):
        assert model.predict(data).tolist() == ["gap", "low", "high"]


def test_conventions_are_no_part_of_the_fingerprint(file):
    frame = pl.DataFrame({"x": [2.5, 900, 1200.5], "y": ["small", "small", "large"]})
    first, second = (tm.MRID4Classifier().fit(data, "y") for data in (file(GERMAN), frame))
    assert first.fingerprint_ == second.fingerprint_


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
@pytest.mark.parametrize("decimal_first", [False, True])
def test_a_long_integer_is_exact_beside_a_decimal(file, name, decimal_first):
    model = fitted(file(f"x,y\n{2**53},a\n{2**53 + 1},b\n"))
    step = -1 if decimal_first else 1
    values = [2**53 + 1, 2**53, 1.5][::step]
    rows = [f'{{"x": {value}}}' for value in values]
    texts = {"a.csv": "\n".join(map(str, ["x", *values])), "a.jsonl": "\n".join(rows), "a.json": f"[{','.join(rows)}]"}
    assert predicted(model, file(texts[name], name)) == ["b", "a", "a"][::step]


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(
    ("header", "low", "empty"), [("x,z", "1,2", ","), ("x,z", "1,2", '"",""'), ("x", "1", '""'), ("x", "1", "")]
)
def test_a_row_of_empty_cells_gets_a_prediction(file, block, header, low, empty):
    model = fitted(file("x,y\n,gap\n1,low\n9,high\n"))
    assert predicted(model, file(f"{header}\n" + f"{empty}\n{low}\n" * 600), block) == ["gap", "low"] * 600


def test_rows_that_are_skipped_are_reported(file):
    model = fitted(file("u,v,y\n1,1,low\n9,9,high\n"))
    with pytest.warns(Notice, match="blank lines"):
        assert predicted(model, file("u,v\n1,1\n\n9,9\n")) == ["low", "high"]
    with pytest.warns(Notice, match="more of the header"):
        assert predicted(model, file("u,v\nkg,cm\n1,1\n9,9\n")) == ["low", "high"]


@pytest.mark.filterwarnings("error:.*more of the header")
@pytest.mark.parametrize("options", [{"missing": "unk"}, {"categorical": ["u", "v"]}])
def test_a_first_row_of_words_that_the_model_knows_is_data(file, options):
    model = fitted(file("u,v,y\n1,1,low\nunk,unk,gap\n9,9,high\n"), **options)
    assert predicted(model, file("u,v\nunk,unk\n1,1\n9,9\n")) == ["gap", "low", "high"]


def test_a_model_of_several_labels_remembers_too(file):
    learner = tm.BinaryRelevanceClassifier(estimator=tm.MRID4Classifier(purity=1))
    model = learner.fit(file("x;a;b\n2,5;1;0\n900;1;0\n1.200,5;0;1\n"), ["a", "b"])
    query = file("x,a,b\n1.300,0,1\n", "query.csv")
    assert model.predict(query).tolist() == [[0, 1]]
    assert model.score(query, ["a", "b"]) == 1
