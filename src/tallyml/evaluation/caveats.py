"""What a reader must know, so as not to misread an evaluation's figures."""

import os
from collections.abc import Iterable, Iterator

from tallyml.base.errors import listed
from tallyml.base.text import counted
from tallyml.evaluation.results import Evaluation

NOTABLE_AUC = 0.05


def caveats(found: Evaluation) -> Iterator[str]:
    baseline = found.models[-1]
    if found.unseen:
        yield (
            f"Some tested rows have a {'label' if found.multilabel else 'class'} that their model never saw, and so "
            f"could not predict: {listed(found.unseen)} ({counted(sum(found.unseen.values()), 'row')})."
        )
    if not found.multilabel and found.best_guess > baseline.accuracy:
        yield (
            f"The baseline is right for only {baseline.accuracy:.1%}, though {found.best_guess:.1%} of the tested rows "
            "are of one class: in its training rows another was the commonest. Judge the models by the higher figure."
        )
    if abs(baseline.auc - 0.5) > NOTABLE_AUC:
        yield (
            f"The baseline's ROC AUC is {baseline.auc:.3f} and not 0.5, as the splits differ in their classes' shares "
            "and their scores are ranked together. That can shift the other models' ranking measures too."
        )


def for_sending(notices: Iterable[str], paths: list[str]) -> list[str]:
    """A report is sent to others, so it names files and not where they lie."""
    shown = list(dict.fromkeys(notices))
    for path in paths:
        shown = [notice.replace(path, os.path.basename(path)) for notice in shown]
    return shown
