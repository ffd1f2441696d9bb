"""What a user should be told about a model that they have just trained."""

from collections.abc import Iterator

import numpy as np

from tallyml.base.errors import listed
from tallyml.data.model import Model
from tallyml.trees.model import TreeModel

MANY_CLASSES = 10


def advice(model: Model) -> Iterator[str]:
    if not isinstance(model, TreeModel):
        return
    tree, schema = model.tree, model.schema
    predicted, present = model.node_classes[tree.n_children == 0], np.flatnonzero(tree.counts[0])
    never = [schema.classes[label] for label in np.setdiff1d(present, predicted)]
    if 2 * len(never) > len(present) >= MANY_CLASSES:
        yield (
            f"This tree predicts only {len(present) - len(never):,} of the {len(present):,} classes. Unless you "
            "limited its size, they have too few rows for it, as is common with text. Try `--model bayes` or `c45`."
        )
    elif never:
        yield (
            f"No leaf predicts {listed(never)}, though its probability may still rank rows well. For the likeliest "
            "rows use `predict --positive CLASS --top N`, or set your own cut with `--positive CLASS --threshold P`."
        )
    shares = model.importances()
    if len(shares) > 1 and shares.max() > 0.5:
        yield (
            f"The column {schema.features[shares.argmax()].name!r} carries {shares.max():.0%} of this tree. Is it "
            "known at the time of prediction? If it is filled in later, leave it out with --ignore."
        )
