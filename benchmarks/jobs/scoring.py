"""The jobs' scorer. It shares no code with the product."""

from collections.abc import Iterable, Sequence
from math import log2
from pathlib import Path
from statistics import fmean

from benchmarks.jobs.protocols import Case
from shortlist import Slate

RESULTS = Path(__file__).parents[1] / "results/jobs.json"


def score(rankings: Iterable[Sequence[str]], cases: list[Case], k: int) -> dict[str, float]:
    """Means over all cases."""
    each = []
    for ranking, case in zip(rankings, cases, strict=True):
        if len(set(ranking)) < len(ranking):
            raise ValueError("a ranking holds an item twice")
        ranks = [rank for rank, item in enumerate(ranking[:k], 1) if item in case.truth]
        best = range(1, min(len(case.truth), k) + 1)
        each.append(
            (
                bool(ranks),
                len(ranks) / len(case.truth),
                1 / ranks[0] if ranks else 0,
                _gain(ranks) / _gain(best),
            )
        )
    return {
        name: round(fmean(values), 4)
        for name, values in zip(("hit_rate", "recall", "mrr", "ndcg"), zip(*each, strict=True), strict=True)
    }


def calibration(slates: list[Slate], cases: list[Case]) -> dict[str, dict[str, float]]:
    """For served repeats and new items: their mean `probability`, and the share that were taken."""
    served: dict[str, list[tuple[float, bool]]] = {}
    for slate, case in zip(slates, cases, strict=True):
        for item in slate:
            if item.probability is not None:
                kind = "repeats" if item.id in case.own else "new"
                served.setdefault(kind, []).append((item.probability, item.id in case.truth))
    return {
        kind: {
            "items": len(pairs),
            "predicted": round(fmean(chance for chance, _ in pairs), 4),
            "observed": round(fmean(taken for _, taken in pairs), 4),
        }
        for kind, pairs in sorted(served.items())
    }


def _gain(ranks: Iterable[int]) -> float:
    return sum(1 / log2(rank + 1) for rank in ranks)
