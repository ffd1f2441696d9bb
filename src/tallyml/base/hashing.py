"""Randomness that depends on its input alone, and so not on the engine."""

from typing import Any

import numpy as np


def scramble(bits: Any) -> Any:
    """Well-mixed bits from any uint64 values: the output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
