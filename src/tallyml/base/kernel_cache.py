"""Compiled kernels, kept on disk. A fault here costs time and nothing else.

Numba's own cache misses an edit to a callee or a constant in another file. It also numbers its files in an index,
so that two processes which compile at once can pair one signature with another's code. Here each signature has one
file, written whole, which starts with a seal: a hash of the rest of it and of all the source that it was made from.
"""

import hashlib
import pickle
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from tallyml.base import IMPORTED_AT, progress
from tallyml.base.errors import TallyError
from tallyml.base.files import replacing

ROOT = Path(__file__).parents[2]
IMPORT = re.compile(rb"^(?:from (tallyml[\w.]*) )?import (\([^)]*|.*)", re.MULTILINE)
SEAL_SIZE = 32


class KernelCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load all its compiler's tables, which takes a third of a second.
        for path in self._paths(signature, context):
            with suppress(OSError):
                content = path.read_bytes()
                if content[:SEAL_SIZE] == self._seal(path, content[SEAL_SIZE:]):
                    return CompileResult._rebuild(context, *pickle.loads(content[SEAL_SIZE:]))
        for tell in progress.compile_listeners:
            tell()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses mean nothing in another process.
            return
        code = dumps(compiled._reduce())
        for path in self._paths(signature, compiled.target_context):
            with suppress(OSError, TallyError):
                content = self._seal(path, code) + code
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(content)
                return

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        """All are read, so that a cache which was filled before its folder became read-only still serves."""
        module = self._function.__module__
        variant = _short_hash(signature, context.codegen().magic_tuple(), sys.implementation.cache_tag)
        name, own = f"{module}.{self._function.__name__}.{variant}.kernel", f"tallyml-{_short_hash(ROOT)}"
        folders = [Path(numba.config.CACHE_DIR, own)] if numba.config.CACHE_DIR else []
        folders += [Path(self._function.__code__.co_filename).with_name("__pycache__")]
        users = Path(user_cache_dir("numba", False), own)
        folders += [users] if users.is_absolute() else []  # A user with no home gets "~", in the working folder.
        return [folder / name for folder in folders]

    def _seal(self, path: Path, code: bytes) -> bytes:
        tools = f"{path.name} {numba.__version__} {llvmlite.__version__} {np.__version__}"
        return hashlib.sha256(tools.encode() + _sources(self._function.__module__) + code).digest()


def _short_hash(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


@cache
def _sources(module: str) -> bytes:
    """The digests of a module and of all that it imports, at any remove. Raises OSError if there are none to trust."""
    digests: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _source(name)
            waiting += imported
    return b"".join(digests.values())


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A module's digest, and those of tallyml's modules that it imports at its top level."""
    path = Path(sys.modules[module].__file__ or "")
    text = path.read_bytes()
    if IMPORTED_AT < path.stat().st_ctime <= time.time():
        raise OSError(f"{path} has changed, as in an upgrade, and this process may be running the earlier one.")
    names = []
    for package, listed in IMPORT.findall(text):
        names += [package, *(package + b"." + name if package else name for name in re.findall(rb"[\w.]+", listed))]
    own = [name.decode() for name in names if name.startswith(b"tallyml")]
    return hashlib.sha256(text).digest(), [name for name in own if name in sys.modules]
