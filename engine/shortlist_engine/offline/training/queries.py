"""Queries from the earlier events, with the later events as their right answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import scipy.sparse as sp

from shortlist_engine.api import Eligible, Floats, Query, Rows, Run, entries
from shortlist_engine.data.splits import Split
from shortlist_engine.pipeline.eligibility import Constraints
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.run import run

K = 20

_Result = TypeVar("_Result")
_DISCOUNTS = 1 / np.log2(np.arange(2, K + 2))


@dataclass(frozen=True)
class HoldoutQueries:
    split: Split
    users: Rows  # those with both a history and a right answer, shuffled
    threads: int

    @classmethod
    def of(cls, split: Split, seed: int, threads: int) -> Self:
        both = (np.diff(split.truth.indptr) > 0) & (np.diff(split.earlier.sequences.indptr) > 0)
        return cls(
            split, np.random.default_rng(seed).permutation(np.flatnonzero(both)).astype(np.int32), threads
        )

    def __getitem__(self, part: slice) -> Self:
        return replace(self, users=self.users[part])

    def __len__(self) -> int:
        return len(self.users)

    def each(self, model: Model, ask: Callable[[Query, Eligible], _Result]) -> list[_Result]:
        """Ask something of every query. Hidden items are eligible, as they were on offer at the time."""
        everything = Eligible(np.ones(len(model.catalogue), bool))

        def block(users: Rows) -> list[_Result]:
            queries = map(model.histories.query, users.tolist())
            return [
                ask(query, everything.without(Constraints(model.availability, query).dropped()))
                for query in queries
            ]

        blocks = [(users,) for users in np.array_split(self.users, 16)]
        return [result for results in Run(threads=self.threads).map(block, blocks) for result in results]

    def ndcg(self, model: Model, plan: Plan) -> Floats:
        """(users,) NDCG@20 of a pipeline."""
        found = self.each(
            model,
            lambda query, eligible: self.gain(query.user, run(model, plan, query, eligible, K).top()[0]),
        )
        return np.array(found, np.float32)

    def gain(self, user: int, ranked: Rows) -> float:
        truth = self.split.truth
        hits = row(truth, user, ranked[:K]) > 0
        return float(
            _DISCOUNTS[: len(hits)] @ hits / _DISCOUNTS[: truth.indptr[user + 1] - truth.indptr[user]].sum()
        )


def row(matrix: sp.csr_array, user: int, items: Rows) -> Floats:
    return entries(matrix, np.array([user], np.int32), items)[0]
