"""Writing a file so that a failure leaves the earlier one whole, and nothing else behind."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tallyml.base.errors import TallyError

_temporaries: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    try:
        if _is_device(path):
            with open(path, "wb") as file:
                yield file
            return
        check_writable(path)
        final = Path(os.path.realpath(path))
        # At up to four bytes a letter, the name stays under the usual limit of 255.
        with _temporary(final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.part")) as draft:
            with draft.open("xb") as file:
                if final.exists():
                    shutil.copymode(final, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from error


def check_writable(path: str | os.PathLike[str]) -> None:
    """Before the work. A rename would also get past a file's own protection."""
    final = Path(os.path.realpath(path))
    for what, place in {"it": final, "its folder": final.parent}.items():
        if os.path.exists(place) and not os.access(place, os.W_OK) and not _is_device(path):
            raise _unwritable(path, f"{what} is read-only")


def _is_device(path: str | os.PathLike[str]) -> bool:
    """A device or pipe, such as /dev/stdout, must be written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _unwritable(path: str | os.PathLike[str], reason: object) -> TallyError:
    return TallyError(
        f"Cannot write {os.fspath(path)}: {reason}. Choose a file in a folder that exists, can be written to "
        "and has room."
    )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder in TMPDIR, which goes away with the block."""
    with _temporary(Path(tempfile.mkdtemp(prefix="tallyml-"))) as folder:
        try:
            yield folder
        except OSError as error:
            if shutil.disk_usage(folder).free < 2**20:  # Otherwise it was some other disk.
                raise TallyError(
                    f"Cannot keep a scratch file in {folder.parent}: {error.strerror}. "
                    "Free some space, or set TMPDIR to a larger disk."
                ) from error
            raise


def remove_temporaries() -> None:
    """For a process that must end before its blocks do."""
    for path in _temporaries.copy():
        _remove(path)


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    _temporaries.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _temporaries.discard(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
