"""The one way that kernels are compiled.

Kernels take scalars, arrays and `Struct`s, release the GIL and allocate nothing: Python owns every
buffer, so no reference is counted in a hot loop. With NUMBA_DISABLE_JIT=1 they run as plain Python,
where NumPy checks every index.
"""

import copy
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from tallyml.base import progress

F = TypeVar("F", bound=Callable[..., Any])


# Numba compiles a step anew for each literal that it is called with. These make a literal a plain value.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)


@cache
def _kernel_sources() -> str:
    """A digest of all kernel code. Numba alone misses an edit to a callee in another file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"numba" in text or b"base.jit" in text or b"base.struct" in text)
    ).hexdigest()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, dropped when any kernel changes. A fault in it costs time and nothing else."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._cache_file._source_stamp = _kernel_sources()
        try:
            found = super().load_overload(signature, context)
        except Exception:
            found = None
        if found is None:
            for tell in progress.compile_listeners:
                tell()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            return


class _StepLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Left as it is, to be linked into kernels.

    Numba would optimise a step with all that it calls, and make machine code of it, only to do both again for
    each caller. That more than doubles the wait on a first run.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        # With no machine code, there is nowhere to note its Python environment, which steps never use.
        codegen = copy.copy(self._codegen)
        codegen.set_env = lambda *_: None
        return codegen


class _StepCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


def _compile(function: F, **options: Any) -> F:
    return cast(F, numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)(function))


def kernel(function: F) -> F:
    """A function that Python calls: compiled on first use and kept on disk."""
    compiled: Any = _compile(function)
    if compiled is not function and Path(__file__).is_file():
        try:
            compiled._cache = _Cache(function)
        except RuntimeError:  # No folder can be written to, so every process compiles.
            return cast(F, compiled)
    return cast(F, compiled)


def step(function: F) -> F:
    """A function that only kernels call. It is cached as a part of them."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=_StepCompiler)


def inline(function: F) -> F:
    """A step in a hot loop."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=_StepCompiler, forceinline=True)
