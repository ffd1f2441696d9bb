"""The sieve's inner loop: float32 sums for a *panel* of 64 points and a few queries, compared with limits.

This is a matrix product's inner kernel with the comparison fused in, so that no sum leaves the registers. It
is written in LLVM's portable vectors because Numba would not keep them there. Through BLAS, writing the
products out and reading them back costs as much again at 28 columns.

A panel is laid out as dimensions by points, and queries as dimensions by `GROUP`. Dimensions come in runs:

    before ends[0]   add x * q
    before ends[1]   add (x - q)^2, or `unit` if either is NaN
    before ends[2]   add |x - q|, or `unit` if either is NaN
    before ends[3]   add `unit` unless x == q
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL = 64
GROUP = 6
"""With AVX-512, 6 queries by 64 points fill 24 of the 32 registers."""
FLOAT, WORD, INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)

Sift = Callable[[Any, Any, Any, Any, Any, float, Any, Any], int]
"""Takes a panel, its points' starting sums, queries, their limits, `ends`, `unit`, and room for masks and sums.

Returns whether any sum is within its query's limit. If so, each query's mask has a bit for such points,
and its `PANEL` sums hold theirs.
"""


def _emit(count: int, context: Any, builder: Any, arguments: Any) -> Any:
    panel, starts, queries, limits, ends, unit, masks, sums = arguments
    lanes = PANEL if "+avx512f" in context.codegen().magic_tuple()[2] else PANEL // 4
    vector = ir.VectorType(FLOAT, lanes)

    def call(name: str, *values: Any) -> Any:
        kind = ir.FunctionType(vector, [vector] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{lanes}f32"), values)

    def item(pointer: Any, at: int) -> Any:
        return builder.load(builder.gep(pointer, [WORD(at)]))

    def vector_at(pointer: Any, at: Any) -> Any:
        return builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer())

    def read(pointer: Any, at: Any) -> Any:
        return builder.load(vector_at(pointer, at), align=4)

    def spread(value: Any) -> Any:
        first = builder.insert_element(vector(ir.Undefined), value, INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INDEX, lanes)(None))

    def added(run: int, total: Any, x: Any, q: Any) -> Any:
        if run == 0:
            return call("fmuladd", x, q, total)
        if run == 3:
            return builder.select(builder.fcmp_unordered("!=", x, q), builder.fadd(total, units), total)
        apart = builder.fsub(x, q)
        part = builder.fmul(apart, apart) if run == 1 else call("fabs", apart)
        return builder.fadd(total, builder.select(builder.fcmp_unordered("uno", apart, apart), units, part))

    def as_word(flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes)), WORD)

    def sift_strip(strip: Any, runs: int) -> None:
        for total in totals:
            builder.store(read(starts, strip), total)
        for run in range(runs):
            with cgutils.for_range(builder, bounds[run + 1], bounds[run]) as loop:
                x = read(panel, builder.add(builder.mul(loop.index, WORD(PANEL)), strip))
                row = builder.gep(queries, [builder.mul(loop.index, WORD(GROUP))])
                for i, total in enumerate(totals):
                    builder.store(added(run, builder.load(total), x, spread(item(row, i))), total)
        own = list(map(builder.load, totals))
        within = [builder.fcmp_ordered("<=", total, spread(item(limits, i))) for i, total in enumerate(own)]
        with builder.if_then(builder.icmp_unsigned("!=", as_word(reduce(builder.or_, within)), WORD(0)), likely=False):
            builder.store(WORD(1), found)
            for i, (total, flags) in enumerate(zip(own, within, strict=True)):
                builder.store(total, vector_at(sums, builder.add(strip, WORD(i * PANEL))), align=4)
                mask = builder.or_(item(masks, i), builder.shl(as_word(flags), strip))
                builder.store(mask, builder.gep(masks, [WORD(i)]))

    units, found = spread(builder.fptrunc(unit, FLOAT)), cgutils.alloca_once(builder, WORD)
    totals = [cgutils.alloca_once(builder, vector) for _ in range(count)]
    bounds = [WORD(0), *(item(ends, run) for run in range(4))]
    for flag in [found, *(builder.gep(masks, [WORD(i)]) for i in range(count))]:
        builder.store(WORD(0), flag)
    # Products alone get a loop of their own. Beside the other runs, 16 registers would not hold their sums.
    with builder.if_else(builder.icmp_signed("==", bounds[1], bounds[4])) as branches:
        for branch, runs in zip(branches, (1, 4), strict=True):
            with branch, cgutils.for_range_slice(builder, WORD(0), WORD(PANEL), WORD(lanes)) as (strip, _):
                sift_strip(strip, runs)
    return builder.load(found)


def _sifter(count: int) -> Sift:
    def plain(panel: Any, starts: Any, queries: Any, limits: Any, ends: Any, unit: float, masks: Any, sums: Any) -> int:
        x = panel[: ends[3] * PANEL].reshape(-1, PANEL)
        for i in range(count):
            q = queries[i::GROUP][: ends[3], None]
            forms = [x * q, np.nan_to_num((x - q) ** 2, nan=unit), np.nan_to_num(abs(x - q), nan=unit), (x != q) * unit]
            parts = [form[begin:end] for form, begin, end in zip(forms, [0, *ends[:3]], ends[:4], strict=True)]
            sums[i * PANEL : (i + 1) * PANEL] = own = starts[:PANEL] + np.vstack(parts).sum(axis=0, dtype=np.float32)
            masks[i] = np.packbits(own <= limits[i], bitorder="little").view("<i8")[0]
        return int(masks[:count].any())

    def typed(
        context: Any, panel: Any, starts: Any, queries: Any, limits: Any, ends: Any, unit: Any, masks: Any, sums: Any
    ) -> Any:
        signature = types.int64(panel, starts, queries, limits, ends, types.float64, masks, sums)
        return signature, lambda context, builder, _, arguments: _emit(count, context, builder, arguments)

    return plain if numba.config.DISABLE_JIT else intrinsic(typed)


sift_group, sift_one = _sifter(GROUP), _sifter(1)
