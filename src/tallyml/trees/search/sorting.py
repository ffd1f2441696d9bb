"""A stable sort of keys with their positions, for kernels, which cannot allocate."""

import numpy as np

from tallyml.base.intrinsics import bit_length
from tallyml.base.jit import inline, step
from tallyml.base.struct import I32, I64, Struct

MOST_BITS = 11
SHORT = 24


class Sorter(Struct):
    key: I64
    index: I32
    spare_key: I64
    spare_index: I32
    bucket: I32
    stack: I32


def new_sorter(size: int) -> Sorter:
    key, spare_key = np.empty((2, size), np.int64)
    index, spare_index = np.empty((2, size), np.int32)
    bucket, stack = np.empty(2**MOST_BITS + 2, np.int32), np.empty(2 * (size // SHORT + 2), np.int32)
    return Sorter(key=key, index=index, spare_key=spare_key, spare_index=spare_index, bucket=bucket, stack=stack)


@inline
def shift_for(low: int, high: int, bits: int) -> int:
    """The least shift for which `(high >> shift) - (low >> shift)` has at most so many bits."""
    shift = max(0, bit_length((high >> 1) - (low >> 1)) - bits)  # Halved, as the difference may overflow.
    while (high >> shift) - (low >> shift) >> bits:
        shift += 1
    return shift


@step
def sort(sorter: Sorter, size: int) -> None:
    """Spread long runs over buckets by their leading bits, then finish by insertion."""
    key, index, bucket, stack = sorter.key, sorter.index, sorter.bucket, sorter.stack
    stack[0], stack[1], top = 0, size, 2 * (size > SHORT)
    while top:
        top -= 2
        start, stop = stack[top], stack[top + 1]
        low = high = key[start]
        for i in range(start, stop):
            low, high = min(low, key[i]), max(high, key[i])
            sorter.spare_key[i], sorter.spare_index[i] = key[i], index[i]
        shift = shift_for(low, high, min(bit_length(stop - start), MOST_BITS))
        base, buckets = low >> shift, (high >> shift) - (low >> shift) + 1
        for b in range(buckets + 1):
            bucket[b] = 0
        for i in range(start, stop):
            bucket[(key[i] >> shift) - base + 1] += 1
        bucket[0] = start
        for b in range(buckets):
            if shift and bucket[b + 1] > SHORT:
                stack[top], stack[top + 1] = bucket[b], bucket[b] + bucket[b + 1]
                top += 2
            bucket[b + 1] += bucket[b]
        for i in range(start, stop):
            b = (sorter.spare_key[i] >> shift) - base
            key[bucket[b]], index[bucket[b]] = sorter.spare_key[i], sorter.spare_index[i]
            bucket[b] += 1
    for i in range(1, size):
        moving, its_index, j = key[i], index[i], i
        while j and key[j - 1] > moving:
            key[j], index[j] = key[j - 1], index[j - 1]
            j -= 1
        key[j], index[j] = moving, its_index
