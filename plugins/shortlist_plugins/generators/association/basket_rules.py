"""Rules S ⇒ T over baskets: their thresholds, how they score a history, and their tables."""

import math
from fractions import Fraction
from itertools import pairwise
from typing import TypedDict

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from shortlist_engine.api import (
    Catalogue,
    Floats,
    InvalidInput,
    Rows,
    Run,
    Scores,
    Settings,
    Table,
    entries,
    sum_rows,
)
from shortlist_plugins.generators.association.itemsets import Tree, contained, frequent, rules

_ANY_SIZE = 1000
_USUAL_ITEMSETS = 50_000
_USUAL_CONFIDENCE = 0.1


class Thresholds(Settings):
    support: float | None = Field(None, gt=0, le=1)
    """The least share of baskets that hold an itemset. By default about 0.001, moved to suit the data."""
    confidence: float | None = Field(None, ge=0, le=1)
    """The least P(T | S) of a rule S ⇒ T. By default 0.1, or 0 if no rule reaches that."""
    max_antecedent: int | None = Field(None, ge=1, le=_ANY_SIZE)
    """The most items in S. By default any number if `support` is set, else 2."""
    max_consequent: int | None = Field(None, ge=1, le=_ANY_SIZE)
    """The most items in T. By default any number if `support` is set, else 1."""
    limit: int = Field(2_000_000, ge=1, le=100_000_000)
    """Mining stops with advice past so many itemsets, or so many rules."""

    @property
    def given(self) -> bool:
        return (self.support, self.confidence, self.max_antecedent, self.max_consequent) != (None,) * 4


class RulesState(TypedDict):
    tree: dict[str, Rows]  # the fields of the `Tree` of frequent itemsets
    items: Rows  # the frequent items, by rank
    rules: Rows  # (rules, 3) the nodes of S, T and S ∪ T
    ranks: Rows  # (items + 1,) each item's rank, or -1
    confidences: sp.csr_array  # (nodes, items)


class BasketRules:
    """score(j) = Σ confidence(S ⇒ j) · the mean weight of S, over the rules whose S is in the history."""

    def __init__(self, state: RulesState) -> None:
        self._tree, self._items, self._rules = Tree(**state["tree"]), state["items"], state["rules"]
        self._ranks, self._confidences = state["ranks"], state["confidences"]

    @staticmethod
    def fit(baskets: sp.csr_array, config: Thresholds, run: Run) -> RulesState:
        before = config.max_antecedent or (_ANY_SIZE if config.support else 2)
        after = config.max_consequent or (_ANY_SIZE if config.support else 1)
        tree, items = (_at_support if config.support else _at_useful_support)(baskets, before + after, config)
        for confidence in (_USUAL_CONFIDENCE, 0) if config.confidence is None else (config.confidence,):
            found = rules(tree, _exactly(confidence), before, after, config.limit)
            if found is None:
                raise _too_many("rules", "`confidence` or `support`", config)
            if len(found):
                break
        assert found is not None
        run.notes.update(itemsets=len(tree.counts) - 1, rules=len(found))

        # S ⇒ T implies S ⇒ j for each j in T, so the rules with one consequent are enough to score by.
        s, t, whole = found[found[:, 1] <= len(items)].T
        cells = (tree.counts[whole] / tree.counts[s]).astype(np.float32), (s, items[t - 1])
        ranks = np.full(baskets.shape[1] + 1, -1, np.int32)  # The last stands for all newer items.
        ranks[items] = np.arange(len(items))
        confidences = sp.csr_array(cells, (len(tree.counts), baskets.shape[1]))
        return {
            "tree": tree._asdict(),
            "items": items,
            "rules": found,
            "ranks": ranks,
            "confidences": confidences,
        }

    def score(self, history: Rows, weights: Floats) -> Scores:
        return sum_rows(self._confidences, *self._antecedents(history, weights))

    def explain(self, history: Rows, weights: Floats, items: Rows) -> Floats:
        """(items, history) each rule's part of the score, shared among S by weight."""
        nodes, _ = self._antecedents(history, weights)
        members = self._members(nodes)[:, np.minimum(history, len(self._ranks) - 1)]
        parts = entries(self._confidences, nodes, items) / members.sum(axis=1)[:, None]
        return ((members.T @ parts).T * weights).astype(np.float32)

    def table(self, name: str, catalogue: Catalogue) -> Table | None:
        counts = self._tree.counts.astype(np.float64)
        if name == "itemsets":
            nodes = np.argsort(-counts, kind="stable")[1:].astype(np.int32)
            return {
                "items": self._written(nodes, catalogue),
                "support": (counts[nodes] / counts[0]).tolist(),
                "baskets": self._tree.counts[nodes].tolist(),
            }
        if name != "rules":
            return None
        s, t, whole = counts[self._rules.T]
        measures = {
            "support": whole / counts[0],
            "confidence": whole / s,
            "lift": whole * counts[0] / (s * t),
        }
        order = np.lexsort((-whole, -measures["lift"]))
        return {
            "antecedent": self._written(self._rules[order, 0], catalogue),
            "consequent": self._written(self._rules[order, 1], catalogue),
            **{column: values[order].tolist() for column, values in measures.items()},
        }

    def _antecedents(self, history: Rows, weights: Floats) -> tuple[Rows, Floats]:
        ranks = self._ranks.take(history, mode="clip")
        order = ranks.argsort()[np.count_nonzero(ranks < 0) :]
        return contained(self._tree, ranks[order], weights[order])

    def _members(self, nodes: Rows) -> sp.csr_array:
        """(nodes, items + 1) ones at the items of each itemset."""
        rows, columns = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        left, shape = np.arange(len(nodes), dtype=np.int32), (len(nodes), len(self._ranks))
        while len(nodes):
            rows.append(left)
            columns.append(self._items[self._tree.ranks[nodes]])
            nodes = self._tree.parents[nodes]
            left, nodes = left[nodes > 0], nodes[nodes > 0]
        cells = np.concatenate(rows), np.concatenate(columns)
        return sp.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)

    def _written(self, nodes: Rows, catalogue: Catalogue) -> list[str]:
        """Each itemset as "a|b", the way that files write a list."""
        members = self._members(nodes)
        item_ids = catalogue.ids.take(members.indices)
        return ["|".join(item_ids[a:b]) for a, b in pairwise(members.indptr.tolist())]


def _exactly(share: float) -> Fraction:
    """The fraction that was meant, since 0.28 · 25 is a little over 7 in floating point."""
    return Fraction(share).limit_denominator(10**9)


def _at_support(baskets: sp.csr_array, longest: int, config: Thresholds) -> tuple[Tree, Rows]:
    least = max(math.ceil(_exactly(config.support or 0) * baskets.shape[0]), 1)
    if mined := frequent(baskets, least, longest, config.limit):
        return mined
    raise _too_many("frequent itemsets", "`support`", config)


def _at_useful_support(baskets: sp.csr_array, longest: int, config: Thresholds) -> tuple[Tree, Rows]:
    """Halve the support until there is a pair, then double it until the itemsets are few enough."""
    least, limit = max(math.ceil(baskets.shape[0] / 1000), 5), min(_USUAL_ITEMSETS, config.limit)
    mined = frequent(baskets, least, longest, limit)
    while mined and not mined[0].parents.any() and least > 1:
        least //= 2
        mined = frequent(baskets, least, longest, limit)
    while not mined:
        least *= 2
        mined = frequent(baskets, least, longest, limit)
    if mined[0].parents.any() or not baskets.nnz:
        return mined
    # A few large baskets can give too many itemsets at one support and none at the next. Pair some of one.
    some = baskets[[np.diff(baskets.indptr).argmax()]].indices[: math.isqrt(limit)]
    kept = baskets.copy()
    kept.data = np.isin(kept.indices, some)
    kept.eliminate_zeros()
    return frequent(kept, 1, 2, limit) or mined


def _too_many(what: str, threshold: str, config: Thresholds) -> InvalidInput:
    return InvalidInput(
        f"mining stopped at {config.limit:,} {what}: raise {threshold}, or cap the size of a rule with "
        "`max_antecedent` and `max_consequent`. If you want that many, raise `limit`"
    )
