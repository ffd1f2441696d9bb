"""How many nats it takes to write down a tree, and the classes of the rows at its leaves.

A leaf codes its rows' classes one after another, each by the counts so far plus a prior count. With half a
row for each class that is the Krichevsky-Trofimov code. Smaller priors make pure leaves cheaper, which
suits tables with little noise or many classes, so the tree takes whichever prior gives the shortest total.

Counts are first scaled to the independent rows that they stand for: a row of weight 10 is no surer than any other.
"""

import math

from tallyml.base.jit import step
from tallyml.base.struct import F64, I64

N_PRIORS = 5


def naming_price(n_columns: int) -> float:
    """What any split costs: one bit to say that it is one, and its column."""
    return math.log(2 * n_columns)


@step
def subset_price(categories: int, size: int) -> float:
    """One of all the ways to halve the categories; or, where that is shorter, its size and then its members."""
    any_half = (categories - 1) * math.log(2) + math.log1p(-(0.5 ** (categories - 1.0)))
    if categories <= 8:
        return any_half
    members = math.lgamma(categories + 1.0) - math.lgamma(size + 1.0) - math.lgamma(categories - size + 1.0)
    return min(any_half, math.log(2.0 * categories) + members)


@step
def label_length(counts: I64, n_classes: int, scales: F64, prior: int) -> float:
    """Prior 0 is Krichevsky and Trofimov's. The others share 1, 1/4, 1/16 or 1/64 of a row among the classes."""
    each = 0.5 if prior == 0 else 0.25 ** (prior - 1) / n_classes
    rows = length = 0.0
    for label in range(n_classes):
        if counts[label]:
            rows += counts[label] * scales[label]
            length -= math.lgamma(counts[label] * scales[label] + each) - math.lgamma(each)
    return length + math.lgamma(rows + each * n_classes) - math.lgamma(each * n_classes)
