"""Fuzz a reader: `python -m fuzz.readers arff|names|libsvm|json|csv -max_total_time=60`. It needs atheris.

A file must give a table or a TallyError, and the same table in small chunks as in one. With NUMBA_DISABLE_JIT=1 the
kernels run as plain Python: NumPy then checks each index, and their branches guide the search too.
"""

import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

HEADER = b"@relation 'r: -C 1'\n@attribute a {x,'y z',\"\\'\"}\n@attribute b numeric\n"
OTHERS = b"@attribute 'c d' string % text\n@attribute e date 'yyyy-MM-dd HH:mm Z'\n"
SEEDS = {
    "arff": [
        HEADER + b"@data\nx,1.5e3\n'y z', ? % why\n'\\'',-.12345678901234567890,{2.5}\r\n{1 4}\n",
        HEADER + b"@data\n{0 'y z',1 2}, {3}\n{}\n{1 NaN, 0 ?}\nx,1\n",
        HEADER + b"@data\nx\t1\n'y z'  2 {0}\n",
        HEADER + OTHERS + b"@data\nx,1,'a\\n\\u00e9','2024-01-31 01:00 UTC'\n{2 t,3 ?}\n",
        HEADER + OTHERS + b"@data\n{2 t,3 '2024-01-31 01:00 +0100'}\n{0 x}\n",
    ],
    # The .names file, a zero byte, and the .data file.
    "names": [
        b"yes, no. | classes\na: continuous.\nb: x, y\\, z,\n w.\nc: ignore.\n\0" + b"1.5, x, 7, yes.\n?,y\\, z,a,no\n",
        b"b.\na: date.\nb: discrete 3.\nc: label.\nd: timestamp.\n\0" + b"2024/01/31,u,k,2024-01-31 01:00:00\n|c\n",
    ],
    "libsvm": [b"# c\n+1 qid:3 1:0.5  3:2 # why\n\n-1\n2.5\t2:1e-3 0:nan 7:0.12345678901234567890\r\n"],
    "json": [b'[{"a": 1, "b": "x\\",]"},\n {"a": 2.5, "c": [1, {}]}]', b'{"a": null, "b": true}\n{"a": "1,5"}\n'],
    "csv": [b'a,b,c\n1,"x,""y""",2024-01-31\n,,\nNA,"z\n",1/31/24\nTotal,,\n', b"t\n\na;b\n1,5;$2\n(3);4\r\n"],
}
SUFFIXES = {"names": "data", "libsvm": "svm"}
KERNELS = ("entries", "arff_kernel", "libsvm_kernel", "json_array")
MOST_COLUMNS = 1000


def table_in(path: Path, block: int) -> dict | None:
    from tallyml.base.errors import TallyError
    from tallyml.data.readers import read_table
    from tests.readers.helpers import ClusterLike, batches_of, columns_of

    try:
        table = read_table(path)
        if len(table.names) > MOST_COLUMNS:
            return None
        batches_of(table, keep=table.names, engine=ClusterLike(block))
        return columns_of(table, engine=ClusterLike(block))
    except TallyError:
        return None


def check(reader: str, folder: Path, content: bytes) -> None:
    if reader == "names":
        names, _, content = content.partition(b"\0")
        (folder / "table.names").write_bytes(names)
    path = folder / f"table.{SUFFIXES.get(reader, reader)}"
    path.write_bytes(content)
    whole = table_in(path, 2**16)
    if whole is not None and reader != "csv":  # There, a chunk of a few bytes may start within a quoted cell.
        assert table_in(path, 40) == whole


def main() -> None:
    import atheris

    # Numba cannot compile instrumented code.
    kernels = [f"tallyml.data.readers.{name}" for name in KERNELS if not os.environ.get("NUMBA_DISABLE_JIT")]
    with atheris.instrument_imports(include=["tallyml"], exclude=kernels):
        import tallyml.data.readers.arff
        import tallyml.data.readers.json_array
        import tallyml.data.readers.libsvm  # noqa: F401
    from tallyml.base.errors import Notice

    warnings.simplefilter("error")
    warnings.simplefilter("ignore", Notice)
    reader = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS[reader]):
            (corpus / str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-timeout=20", str(corpus)], partial(check, reader, Path(scratch)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
