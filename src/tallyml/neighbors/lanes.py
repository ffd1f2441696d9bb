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

from __future__ import annotations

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

    units, found = spread(builder.fptrunc(unit, FLOAT)), [WORD(0)] * count
    totals = [cgutils.alloca_once(builder, vector) for _ in range(count)]
    for strip in range(0, PANEL, lanes):
        begin = WORD(0)
        for total in totals:
            builder.store(read(starts, WORD(strip)), total)
        for run in range(4):
            end = builder.load(builder.gep(ends, [WORD(run)]))
            with cgutils.for_range(builder, end, begin) as loop:
                x = read(panel, builder.add(builder.mul(loop.index, WORD(PANEL)), WORD(strip)))
                row = builder.gep(queries, [builder.mul(loop.index, WORD(GROUP))])
                for i, total in enumerate(totals):
                    q = spread(builder.load(builder.gep(row, [WORD(i)])))
                    builder.store(added(run, builder.load(total), x, q), total)
            begin = end
        for i, total in enumerate(totals):
            limit = spread(builder.load(builder.gep(limits, [WORD(i)])))
            bits = builder.bitcast(builder.fcmp_ordered("<=", builder.load(total), limit), ir.IntType(lanes))
            found[i] = builder.or_(found[i], builder.shl(builder.zext(bits, WORD), WORD(strip)))
        union = reduce(builder.or_, found)
        with builder.if_then(builder.icmp_unsigned("!=", union, WORD(0)), likely=False):
            for i, total in enumerate(totals):
                builder.store(builder.load(total), vector_at(sums, WORD(i * PANEL + strip)), align=4)
    for i, mask in enumerate(found):
        builder.store(mask, builder.gep(masks, [WORD(i)]))
    return union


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
