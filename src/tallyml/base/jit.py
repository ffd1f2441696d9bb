"""The one way that kernels are compiled.

Kernels take scalars, arrays and `Struct`s, release the GIL and allocate nothing: Python owns every
buffer, so no reference is counted in a hot loop. With NUMBA_DISABLE_JIT=1 they run as plain Python,
where NumPy checks every index.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from tallyml.base import progress
from tallyml.base.kernel_cache import KernelCache

# Numba compiles a step anew for each literal that it is called with. These make a literal a plain value.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)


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


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    return cast(F, numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that Python calls, though never while a module loads: compiled on first use and kept on disk."""
    compiled: Any = _compile(function)
    if compiled is not function:
        compiled._cache = KernelCache(function)
        # LLVM works for seconds on end, and a KeyboardInterrupt within Numba may be lost or leave it half set up.
        compiled._compile_for_args = partial(progress.aside, compiled._compile_for_args)
    return cast(F, compiled)


def step[F: Callable[..., Any]](function: F) -> F:
    """A function that only kernels call. It is cached as a part of them."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=_StepCompiler)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A step in a hot loop."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=_StepCompiler, forceinline=True)
