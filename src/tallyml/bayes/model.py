"""The fitted model: the statistics as they were counted, so that more rows can be added to them."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.once import once
from tallyml.base.ranking import Ranking
from tallyml.bayes.evidence import rank_dense, rank_sparse
from tallyml.bayes.learners import CATEGORICAL, GAUSSIAN, MULTINOMIAL
from tallyml.bayes.moments import Floats, Moments, ratio
from tallyml.bayes.scoring import FINE, TILE, WORST, Terms, score_dense, score_sparse
from tallyml.data.batch import Kind
from tallyml.data.block import Block, spread
from tallyml.data.keys import values_of
from tallyml.data.model import Model, Scores, State
from tallyml.data.numbers import infinite
from tallyml.data.schema import Schema

VARIANCE_FLOOR = 1e-9
"""As a share of the column's own variance, so that no result depends on a unit."""
FAR = 1e3


class Plan:
    """Which features follow which distribution, and where their statistics lie."""

    def __init__(self, schema: Schema, distributions: NDArray[np.int8]) -> None:
        self.schema, self.distributions = schema, distributions
        groups = [np.flatnonzero(distributions == kind) for kind in (CATEGORICAL, GAUSSIAN, MULTINOMIAL)]
        self.categorical, self.gaussian, self.multinomial = groups
        self.place = np.zeros(len(distributions), np.int64)
        """Each feature's position among those of its distribution."""
        for group in groups:
            self.place[group] = np.arange(len(group))
        self.sizes = np.array([len(schema.features[i].categories) for i in self.categorical.tolist()], np.int64)
        self.first_category = np.append(0, np.cumsum(self.sizes))

    def by_column(self, by_category: NDArray[Any]) -> NDArray[Any]:
        """Sums over each categorical column's categories, repeated for each of them."""
        return np.repeat(np.add.reduceat(by_category, self.first_category[:-1], axis=-1), self.sizes, axis=-1)


@dataclass(eq=False)
class BayesModel(Model):
    """Weights count rows. Every table has a row for each class."""

    measures = True

    plan: Plan
    alpha: float
    class_weights: Floats
    counts: Floats
    """By category, the categorical columns end to end."""
    tallied: Moments
    sums: Floats
    """By multinomial column."""

    def __post_init__(self) -> None:
        self.schema = self.plan.schema
        self.moments = moments = self.tallied.with_shared_origins()
        floor = VARIANCE_FLOOR * moments.pooled()[1]
        varies = np.ptp(np.where(moments.weight > 0, moments.mean, moments.mean.max(axis=0)), axis=0) != 0
        sound = np.isfinite(floor) & np.isfinite(moments.origin) & ((floor > 0) | ~varies)
        for index in [*self.plan.gaussian[~sound], *self.plan.multinomial[~(self.sums < WORST).all(axis=0)]]:
            raise infinite(self.schema.features[index].name)

    def __reduce__(self) -> Any:
        return BayesModel, (self.plan, self.alpha, self.class_weights, self.counts, self.tallied, self.sums)

    @cached_property
    def used(self) -> NDArray[np.int64]:
        return np.arange(len(self.schema.features))

    @cached_property
    def priors(self) -> Floats:
        return self.class_weights / self.class_weights.sum()

    @cached_property
    def category_probabilities(self) -> Floats:
        return (self.counts + self.alpha) / self.plan.by_column(self.counts + self.alpha)  # type: ignore[no-any-return]

    @cached_property
    def word_probabilities(self) -> Floats:
        shares = self.sums + self.alpha
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def bells(self) -> tuple[Floats, Floats]:
        """The means, from the origins, and the deviations. A class with no known value gets the whole column's."""
        moments, (mean, variance) = self.moments, self.moments.pooled()
        own = np.maximum(ratio(moments.squares, moments.weight), VARIANCE_FLOOR * variance)
        return np.where(moments.weight > 0, moments.mean, mean), np.sqrt(np.where(moments.weight > 0, own, variance))

    @cached_property
    def skipped(self) -> NDArray[np.bool_]:
        """By feature: whether it was constant, and so says nothing."""
        plan, constant = self.plan, np.zeros(len(self.used), bool)
        constant[plan.gaussian] = ~self.bells[1].all(axis=0)
        constant[plan.categorical] = plan.by_column(self.counts.any(axis=0).astype(int))[plan.first_category[:-1]] < 2
        return constant

    @once
    @np.errstate(all="ignore")
    def _terms(self) -> Terms:
        plan, prior, width = self.plan, np.log(self.priors), len(self.plan.distributions)
        only_words, sizes = len(plan.multinomial) == width, np.ones(width, np.int64)
        sizes[plan.gaussian], sizes[plan.categorical] = 3, plan.sizes
        first = np.arange(width) if only_words else sizes.cumsum() - sizes
        slots, zeros = np.empty((sizes.sum(), len(prior))), prior
        origin, is_far = np.zeros(width), np.zeros(width, bool)
        if len(plan.multinomial):
            slots[slice(None) if only_words else first[plan.multinomial]] = _logs(self.word_probabilities).T
        if len(plan.categorical):
            telling = ~self.skipped[plan.categorical].repeat(plan.sizes)
            slots[spread(first[plan.categorical], plan.sizes)] = (_logs(self.category_probabilities) * telling).T
            zeros = zeros + slots[first[plan.categorical]].sum(axis=0)
        if len(plan.gaussian):
            (mean, deviation), at = self.bells, first[plan.gaussian]
            bell = np.where(deviation.all(axis=0), [mean, 0.5**0.5 / deviation, -np.log(deviation)], 0)
            slots[at], slots[at + 1], slots[at + 2] = mean, sharpness, height = bell.transpose(0, 2, 1)
            origin[plan.gaussian] = self.moments.origin
            costs = ((-self.moments.origin[:, None] - mean) * sharpness) ** 2
            is_far[plan.gaussian] = far = (costs > FAR).any(axis=1)
            zeros = zeros + (height - costs)[~far].sum(axis=0)
        far = is_far.nonzero()[0]
        return Terms(
            n_classes=len(prior),
            distribution=plan.distributions,
            origin=origin,
            first_slot=first,
            slots=slots,
            prior=prior,
            zeros=zeros,
            is_far=is_far,
            far=far,
            n_far=len(far),
            only_words=only_words,
        )

    def score(self, block: Block, probabilities: bool) -> Scores:
        return self._score(self._terms, block, probabilities)

    def rivals(self, block: Block, classes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each row's likeliest class but the given one, even where all their probabilities round to zero."""
        if len(self.priors) <= 2:
            return len(self.priors) - 1 - classes
        terms = copy(self._terms)
        terms.in_logs = 1
        logs = self._score(terms, block, True).probabilities
        assert logs is not None
        logs[np.arange(block.rows), classes] = -np.inf
        return logs.argmax(axis=1)

    def rank_columns(self, block: Block, ours: NDArray[np.int64], others: NDArray[np.int64], ranking: Ranking) -> None:
        """By what they add to the log of the odds of our class against the other."""
        given = self._terms, values_of(block), ours, others, ranking
        if block.sparse is None:
            rank_dense(*given, np.empty(TILE))
        else:
            telling = np.flatnonzero((self.plan.distributions != MULTINOMIAL) & ~self.skipped)
            rank_sparse(*given, np.require(block.sparse.data, np.float64, ["C", "W"]), telling)

    def _score(self, terms: Terms, block: Block, probabilities: bool) -> Scores:
        n_classes, values = len(self.priors), values_of(block)
        classes, table = np.empty(block.rows, np.int32), np.empty((block.rows * probabilities, n_classes))
        outputs = classes, table.ravel(), np.empty((n_classes + 1) * TILE)
        if block.sparse is None:
            column, value = score_dense(terms, values, *outputs)
        else:
            column, value = score_sparse(terms, values, np.require(block.sparse.data, np.float64, ["C", "W"]), *outputs)
        if column != FINE:
            raise (infinite if np.isinf(value) else negative)(self.schema.features[column].name)
        return Scores(classes, table if probabilities else None)

    def sizes(self) -> dict[str, int]:
        names = ("categorical", "gaussian", "multinomial")
        return {name: len(getattr(self.plan, name)) for name in names if len(getattr(self.plan, name))}

    def state(self) -> State:
        tables = {"class_weights": self.class_weights, "counts": self.counts, "sums": self.sums}
        return State(
            {"alpha": self.alpha}, {"distributions": self.plan.distributions} | tables | self.tallied._asdict()
        )

    @classmethod
    def restore(cls, schema: Schema, state: State) -> Self:
        distributions, alpha = state.arrays["distributions"], float(state.values["alpha"])
        categorical = schema.features.of_kind(Kind.CATEGORICAL)
        if not np.array_equal(distributions == CATEGORICAL, categorical) or not np.isin(distributions, range(3)).all():
            raise ValueError("its distributions do not fit its columns")
        plan, n = Plan(schema, distributions.astype(np.int8)), len(schema.classes)
        shapes = dict.fromkeys(Moments._fields, (n, len(plan.gaussian))) | {
            "origin": (n, len(plan.gaussian))[-state.arrays["origin"].ndim :],  # The classes may share them.
            "class_weights": (n,),
            "counts": (n, plan.first_category[-1]),
            "sums": (n, len(plan.multinomial)),
        }
        arrays = {name: state.arrays[name].astype(np.float64, copy=False) for name in shapes}
        for name, array in arrays.items():
            signed = name in ("origin", "mean")
            if array.shape != shapes[name] or not (np.isfinite(array) & (signed | (array >= 0))).all():
                raise ValueError(f"its {name} are out of shape or range")
        if not (0 < alpha < np.inf and 0 < arrays["class_weights"].sum() < np.inf and plan.sizes.all()):
            raise ValueError("it has no rows, no smoothing or a column with no category")
        moments = Moments(*(arrays[name] for name in Moments._fields))
        return cls(plan, alpha, arrays["class_weights"], arrays["counts"], moments, arrays["sums"])


def _logs(probabilities: Floats) -> Floats:
    logs = np.maximum(probabilities, 5e-324)  # A tiny alpha may leave a probability of zero.
    return np.log(logs, out=logs)


def negative(name: str) -> TallyError:
    return TallyError(
        f"Column {name!r} holds a negative value, but is multinomial and so must count something. "
        "Correct the value, or train with distributions='gaussian'."
    )
