"""How many nats it takes to write down a tree, and the classes of the rows at its leaves.

A leaf codes its rows' classes one after another, each by the counts so far plus a prior count. With half a
row for each class that is the Krichevsky-Trofimov code. Smaller priors make pure leaves cheaper, which
suits tables with little noise or many classes, so the tree takes whichever prior gives the shortest total.
"""

import math

from tallyml.base.jit import step
from tallyml.base.struct import I64

N_PRIORS = 5


def naming_price(n_columns: int) -> float:
    """What any split costs: one bit to say that it is one, and its column."""
    return math.log(2 * n_columns)


@step
def label_length(counts: I64, n_classes: int, scale: float, prior: int) -> float:
    """Prior 0 is Krichevsky and Trofimov's. The others share 1, 1/4, 1/16 or 1/64 of a row among the classes."""
    each = 0.5 if prior == 0 else 0.25 ** (prior - 1) / n_classes
    rows = length = 0.0
    for label in range(n_classes):
        if counts[label]:
            rows += counts[label] * scale
            length -= math.lgamma(counts[label] * scale + each) - math.lgamma(each)
    return length + math.lgamma(rows + each * n_classes) - math.lgamma(each * n_classes)
