"""Finding files, on disk or in an object store, and opening them."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote, urlencode

from tallyml.base.errors import TallyError, listed, notify

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")
# Files that lie beside data and describe it.
COMPANION_SUFFIXES = (".names", ".xml", ".md", ".crc", ".pdf", ".html")
PROSE_SUFFIXES = ("", ".txt", ".rst")
DOCUMENT = re.compile("readme|licen[sc]e", re.IGNORECASE)
PACKING = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
WILDCARD = re.compile(r"[*?\[]")
HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    name: str
    """As the user would write it."""
    path: str
    """Absolute, or the path within `store`."""
    size: int
    store: Any = None
    """The PyArrow file system of a file that is not on this machine's disk."""
    partition: tuple[tuple[str, str | None], ...] = ()
    """The `column=value` folders that it lies in."""

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        """The suffix that tells the format: `.csv` for `a.CSV.gz`."""
        return os.path.splitext(_unpacked_name(self.path))[1].lower()

    def beside(self, suffix: str) -> File | None:
        """The file of the same stem with another suffix, if there is one."""
        name, path = (_unpacked_name(text)[: -len(self.suffix) or None] + suffix for text in (self.name, self.path))
        if self.store is None:
            return File(name, path, os.path.getsize(path)) if os.path.isfile(path) else None
        info = self.store.get_file_info(path)
        return File(name, path, info.size, self.store) if info.is_file else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as stored."""
        with (
            _reading(self.name),
            open(self.path, "rb") if self.store is None else self.store.open_input_file(self.path) as stream,
        ):
            yield stream

    @cached_property
    def packing(self) -> str | None:
        with self.open() as stream:
            found = PACKING.match(stream.read(10))
        return found.lastgroup if found else None

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The bytes with any compression undone."""
        packing = self.packing
        with self.open() as stream:
            if packing is None:
                yield stream
                return
            openers: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open, "zstd": _zstd}
            with openers[packing](stream) as plain:
                yield plain


def _zstd(stream: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


def _unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(PACKED_SUFFIXES) else name


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise TallyError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


def find_files(sources: Iterable[str]) -> list[File]:
    """The files that paths, URLs, folders and patterns stand for: each once, in sorted order."""
    found: dict[str, File] = {}
    for source in sources:
        with _reading(source):
            files = _in_store(source) if URL.match(source) else _on_disk(source)
        if not files:
            raise TallyError(f"There is no data file at {source}.")
        found |= {file.path: file for file in files}
    if not found:
        raise TallyError("No data file was named.")
    files = [found[path] for path in sorted(found)]
    # Jobs that write a folder leave an empty file for an empty partition.
    filled = [file for file in files if file.size]
    if not filled:
        raise TallyError(f"{files[0]} is empty.")
    return filled


def local_paths(files: list[File]) -> list[str]:
    """The paths on this machine's disk that reading these files may open."""
    local = [file for file in files if file.store is None]
    other_half = {".data": ".names", ".test": ".names", ".names": ".data"}
    beside = [file.beside(other_half[file.suffix]) for file in local if file.suffix in other_half]
    return [file.path for file in [*local, *beside] if file]


def lasting_name(source: str) -> str:
    """A source as it can be saved: absolute, and without the credentials in a URL or its query."""
    if not URL.match(source):
        return os.path.abspath(os.path.expanduser(source))
    return re.sub(r"(?<=://)[^/]*@|\?\w+=.*", "", source)


def _on_disk(source: str) -> list[File]:
    def file(name: str) -> File:
        return File(name, os.path.abspath(name), os.path.getsize(name))

    source = os.path.expanduser(source)
    if os.path.isfile(source):
        return [file(source)]
    if os.path.isdir(source):
        root, matches = source, [source]
    elif os.path.exists(source):
        raise TallyError(f"{source} is a pipe or a device, which can be read only once. Save it as a file.")
    else:
        root, matches = os.path.dirname(WILDCARD.split(source)[0]), glob.glob(source, recursive=True)
    names = [
        name
        for match in matches
        for name in (glob.glob(f"{glob.escape(match)}/**", recursive=True) if os.path.isdir(match) else [match])
        if os.path.isfile(name)
    ]
    return _data_below(os.path.abspath(root), map(file, names))


def _in_store(url: str) -> list[File]:
    scheme, _, rest = url.partition("://")
    if scheme == "file":
        return _on_disk(unquote(rest))
    if scheme in ("http", "https", "ftp"):
        raise TallyError(f"{url} is a web address. Download the file first.")
    from pyarrow import ArrowException, fs

    rest, mark, query = rest.rpartition("?") if re.search(r"\?\w+=", rest) else (rest, "", "")
    authority, _, key = rest.partition("/")
    scheme = "s3" if scheme == "s3a" else scheme
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if scheme == "s3" and endpoint and not query:
        # Said outright, so that nobody asks Amazon for the region of a bucket that lies elsewhere.
        secure, _, host = endpoint.rpartition("://")
        mark, query = "?", urlencode({"endpoint_override": host, "scheme": secure or "https"})
    try:
        store, path = fs.FileSystem.from_uri(f"{scheme}://{authority}/{quote(key)}{mark}{query}")
    except ArrowException as error:
        raise TallyError(f"Cannot read {url}: {error}.") from error
    path = path.rstrip("/")
    # Messages show the address without any credentials that it holds.
    shown = f"{scheme}://{authority.rpartition('@')[2]}/"
    within = len(path) - len(key.rstrip("/"))

    def file(info: Any) -> File:
        return File(shown + info.path[within:].lstrip("/"), info.path, info.size, store)

    if (info := store.get_file_info(path)).is_file:
        return [file(info)]
    root = WILDCARD.split(path)[0].rpartition("/")[0] if WILDCARD.search(path) else path
    listing = store.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
    pattern = path.split("/")
    return _data_below(
        root, (file(info) for info in listing if info.is_file and _matches(info.path.split("/"), pattern))
    )


def _matches(path: list[str], pattern: list[str]) -> bool:
    """Whether a path, or a folder that it lies in, fits a pattern."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return _matches(path, pattern[1:]) or _matches(path[1:], pattern)
    return fnmatchcase(path[0], pattern[0]) and _matches(path[1:], pattern[1:])


def _data_below(root: str, files: Iterable[File]) -> list[File]:
    """The files that hold data, with their partitions."""
    chosen, doubtful = [], []
    for file in files:
        *folders, name = Path(file.path).relative_to(root).parts
        # `_SUCCESS`, `_temporary/` and Excel's `~$book.xlsx` are their writers' own.
        private = any(part.startswith((".", "_", "~$")) and "=" not in part for part in [*folders, name])
        document = DOCUMENT.match(name) and file.suffix in PROSE_SUFFIXES
        if private or document or file.suffix in COMPANION_SUFFIXES:
            if "_delta_log" in folders:
                raise TallyError(
                    f"{root} is a Delta table, whose folder also holds deleted rows. "
                    "Read it with Spark and pass the frame."
                )
            underscored = name.startswith("_") and file.suffix not in ("", *COMPANION_SUFFIXES)
            if underscored or (document and not DOCUMENT.fullmatch(name.partition(".")[0])):
                doubtful.append(name)
            continue
        pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
        partition = [(unquote(key), None if value == HIVE_GAP else unquote(value)) for key, value in pairs]
        chosen.append(replace(file, partition=tuple(partition)))
    if doubtful:
        notify(f"Passed over in {root} for their names: {listed(sorted(doubtful))}. To read one, give its path.")
    return chosen
