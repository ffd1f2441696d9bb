"""Several files as one table, on disk and in an object store."""

import gzip
import io

import polars as pl
import pytest

from tallyml.base.errors import Notice, TallyError
from tallyml.cli.main import run
from tallyml.cli.options import target_of
from tallyml.data.readers import read_table
from tests.readers.helpers import fitted, predicted, read


def test_files_go_in_sorted_order_and_columns_by_name(file, tmp_path):
    paths = [file("B ;a\ny;2\n", "d/2.csv"), file(gzip.compress(b"a,b\n1,x\n"), "d/1.csv.gz")]
    for other in ("_SUCCESS", ".1.csv.crc", "README.txt", "_temporary/3.csv"):
        file("not,data\n", f"d/{other}")
    file("", "d/0.csv")
    for source in (paths, tmp_path / "d", f"{tmp_path}/d/*.csv*", f"{tmp_path}/**/[12].*"):
        assert read(source) == {"a": [1, 2], "b": ["x", "y"]}


def test_a_kind_is_inferred_from_all_files(file):
    paths = [file("n,code\n1,01\n", "1.csv"), file("n,code\n2.5,a\n3,b\n", "2.csv")]
    assert read(paths) == {"n": [1, 2.5, 3], "code": ["01", "a", "b"]}


def test_files_that_disagree_are_named(file):
    first = file("a,b\n1,2\n", "1.csv")
    with pytest.raises(TallyError, match=r"2.csv differ from those of .*1.csv: it lacks 'b' and also has 'c'"):
        read_table([first, file("a,c\n1,2\n", "2.csv")])
    with pytest.raises(TallyError, match=r"1.csv is csv but .*3.jsonl is json"):
        read_table([first, file('{"a": 1}', "3.jsonl")])


def test_partition_folders_are_columns(file, tmp_path):
    file("a\n1\n", "year=2023/city=S%C3%A3o/p.csv")
    file("a\n2\n", "year=2024/city=__HIVE_DEFAULT_PARTITION__/p.csv")
    assert read(tmp_path) == {"a": [1, 2], "year": [2023, 2024], "city": ["São", None]}


def test_a_name_with_brackets_is_no_pattern(file):
    path = file("a\n1\n", "x [1]/t[a].CSV")
    assert read(path) == read(path.parent) == {"a": [1]}


def test_a_table_outlives_the_working_directory(file, monkeypatch):
    monkeypatch.chdir(file("a\n1\n").parent)
    assert read_table("table.csv").sheets[0].file.path == str(file("a\n1\n"))


def test_what_cannot_be_read_is_refused(file, tmp_path):
    with pytest.raises(TallyError, match=r"no data file at .*absent.csv"):
        read_table(tmp_path / "absent.csv")
    file("{}", "delta/_delta_log/0.json")
    with pytest.raises(TallyError, match="Delta table"):
        read_table(tmp_path / "delta")


@pytest.mark.parametrize(
    "option",
    [
        {"separator": "ab"},
        {"encoding": "klingon"},
        {"decimal": ";"},
        {"format": "doc"},
        {"date_format": "DD/MM"},
    ],
)
def test_a_wrong_option_is_named(file, option):
    with pytest.raises(TallyError, match="--" + next(iter(option)).replace("_", "-")):
        read_table(file("a\n1\n"), **option)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """Puts objects into a bucket of an S3 server on this machine."""
    boto3 = pytest.importorskip("boto3")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = boto3.client("s3")
    client.create_bucket(Bucket="tables")
    yield lambda key, body: client.put_object(Bucket="tables", Key=key, Body=body)
    server.stop()


def test_objects_are_read_like_files(bucket):
    text = ("n\n" + "".join(f"{n}\n" for n in range(3000))).encode()
    bucket("text/a b.csv", text)
    bucket("text/c.csv.gz", gzip.compress(text))
    bucket("text/deep/d.csv", b"n\nten\n" + b"1\n" * 200)
    for year in (2023, 2024):
        buffer = io.BytesIO()
        pl.DataFrame({"x": [year / 2]}).write_parquet(buffer)
        bucket(f"hive/year={year}/part.parquet", buffer.getvalue())
    assert read("s3://tables/text/a b.csv", block=2000) == {"n": list(range(3000))}
    assert read("s3://tables/text/*.csv*") == {"n": list(range(3000)) * 2}
    assert read("s3://tables/hive/") == {"x": [1011.5, 1012], "year": [2023, 2024]}
    with pytest.raises(TallyError, match=r"s3://tables/text/deep/d.csv, line 2"):
        read("s3://tables/text")
    with pytest.raises(TallyError, match="no data file at s3://tables/absent"):
        read("s3://tables/absent")


def test_each_separator_has_its_own_decimal_mark(file):
    file("x,y\n1.200,a\n0.5,a\n", "data/a.csv")
    folder = file("x;y\n800,5;b\n1.200;b\n", "data/b.csv").parent
    assert read(folder)["x"] == [1.2, 0.5, 800.5, 1200]
    file("x,y\n1.200,a\n", "data/a.csv")
    assert read(folder)["x"] == [1.2, 800.5, 1200]
    assert predicted(fitted(folder), folder) == ["a", "b", "b"]


def test_data_may_be_named_like_documentation(file):
    file("x\n1\n", "data/license_holders.csv")
    file("Some prose.", "data/LICENSE.txt")
    file("x\n3\n", "data/_old.csv")
    folder = file("x\n2\n", "data/readme_views.txt").parent
    with pytest.warns(Notice, match="Passed over") as notices:
        assert read(folder) == read(folder / "*") == {"x": [1]}
    assert "_old.csv" in str(notices[0].message)
    assert "LICENSE" not in str(notices[0].message)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_default_target_is_no_partition_index_or_ignored_column(tmp_path, suffix):
    (tmp_path / "year=2024").mkdir()
    frame = pl.DataFrame({"x": [1], "y": [2], "note": [3], "__index_level_0__": [4]})
    getattr(frame, f"write_{suffix}")(tmp_path / "year=2024" / f"a.{suffix}")
    with pytest.warns(Notice, match="'y'"):
        assert target_of(read_table(tmp_path, ignore="note"), None) == "y"


@pytest.mark.parametrize("source", ["data", "data/*.csv"])
def test_an_output_may_not_replace_a_file_of_a_folder(file, tmp_path, capsys, source):
    path, model = file("x,y\n1,a\n2,b\n", "data/a.csv"), str(tmp_path / "m.tally")
    assert run(["train", str(path), "-o", model]) == 0
    for command in (["train"], ["predict", model]):
        assert run([*command, str(tmp_path / source), "-o", str(path)]) != 0
        assert "would replace an input" in " ".join(capsys.readouterr().err.split())
    assert path.read_text() == "x,y\n1,a\n2,b\n"
