"""Drawing candidates from the generators, fusing them, and filling up with the fallback."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Catalogue, DenseScores, Eligible, Floats, Rows, kernel
from shortlist_engine.kernels.arrays import NO_FLOATS, NO_ROWS, empty_slots, find_slot
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.registry.instances import FALLBACK

_DAMPING = 20  # an item at rank r of a generator gets 1 / (_DAMPING + r)
_FEW = 50


class Pool(NamedTuple):
    items: Rows  # (n,)
    scores: Floats  # (n,) one generator's own, or the fusion of several
    sources: NDArray[np.int64]  # (n,) bit i is set if names[i] proposed the item
    names: tuple[str, ...]
    lists: Mapping[str, Rows]  # what each generator proposed, best first

    def sources_of(self, positions: Rows) -> list[list[str]]:
        bits = self.sources[positions].tolist()
        names = {each: [name for i, name in enumerate(self.names) if each >> i & 1] for each in set(bits)}
        return [names[each] for each in bits]

    def ranks(self, items: Rows, absent: float) -> Floats:
        """(items, lists) each item's place in each generator's list, from 0."""
        ranks = np.full((len(items), len(self.lists)), absent, np.float32)
        for column, proposed in enumerate(self.lists.values()):
            rows, places = (items[:, None] == proposed).nonzero()
            ranks[rows, column] = places
        return ranks

    def parts(self, positions: Rows) -> Floats:
        """(positions, names) each source's part of the score."""
        parts = np.zeros((len(positions), len(self.names)), np.float32)
        items = self.items[positions]
        if len(self.lists) > 1:
            parts[:, : len(self.lists)] = 1 / (_DAMPING + 1 + self.ranks(items, np.inf))
        # The rest belongs to the item's first source: a lone generator, the fallback or a rule.
        first = np.log2(np.maximum(self.sources[positions] & -self.sources[positions], 1)).astype(int)
        parts[np.arange(len(items)), first] += self.scores[positions] - parts.sum(axis=1)
        return parts

    def plus(self, name: str, items: Rows, scores: Floats | None = None) -> "Pool":
        """Add items that it does not hold. Without scores, they come after all that it does."""
        if scores is None:
            scores = np.full(len(items), self.scores.min(initial=0), np.float32)
        names = self.names if name in self.names else (*self.names, name)
        return Pool(
            np.concatenate([self.items, items]),
            np.concatenate([self.scores, scores]),
            np.concatenate([self.sources, np.full(len(items), 1 << names.index(name))]),
            names,
            self.lists,
        )

    def including(self, items: Rows) -> "Pool":
        return self.plus(FALLBACK, np.setdiff1d(items, self.items)) if len(items) else self


def draw(
    cache: ScoreCache,
    depths: Mapping[str, int],
    catalogue: Catalogue,
    eligible: Eligible,
    least: int = 0,
    fill: bool = True,
) -> Pool:
    """The generators' candidates, which the fallback fills up to the greatest depth or to `least`."""
    # Where one generator proposes repeats, the rest find the same new items with and without them.
    new = eligible.without(cache.query.seen) if proposes_repeats(cache, depths) else eligible
    pool = _fused(cache, depths, eligible, new)
    if not fill:
        return pool
    size = max(least, *depths.values())
    if new.count < eligible.count:
        repeats = np.count_nonzero(~new.mask[pool.items])
        pool = _filled(pool, min(size, new.count) + int(repeats), cache, catalogue, new)
    return _filled(pool, min(size, eligible.count), cache, catalogue, eligible)


def proposes_repeats(cache: ScoreCache, depths: Mapping[str, int]) -> bool:
    return any(depth and cache.generators[name].component.repeats for name, depth in depths.items())


def is_fallback(pool: Pool, cache: ScoreCache) -> bool:
    """Whether the history has no say in the answer: no generator that reads it or is live found anything."""
    stages = [cache.generators[name] for name in pool.lists]
    if len(cache.query.items):
        stages = [each for each in stages if each.component.personal or each.follows] or stages
    else:
        stages = [each for each in stages if each.component.personal]
    return not any(len(pool.lists[each.name]) for each in stages)


def _fused(cache: ScoreCache, depths: Mapping[str, int], eligible: Eligible, new: Eligible) -> Pool:
    """Fuse by reciprocal rank, since generators' scores have unrelated scales.

    A generator of depth 0 is a reserve: it is asked only when the others find next to nothing.
    """

    def top(name: str, depth: int) -> tuple[Rows, Floats]:
        if not cache.generators[name].component.repeats:
            return cache.top(name, depth, new)
        return (NO_ROWS, NO_FLOATS) if new is eligible and depths[name] else cache.top(name, depth, eligible)

    tops = {name: top(name, depth) for name, depth in depths.items() if depth}
    if len(tops) < len(depths) and sum(len(items) for items, _ in tops.values()) < min(_FEW, eligible.count):
        tops |= {name: top(name, _FEW) for name, depth in depths.items() if not depth}
    lists = {name: items for name, (items, _) in tops.items()}
    if len(tops) == 1:
        [(items, scores)] = tops.values()
        return Pool(items, scores, np.ones(len(items), np.int64), tuple(tops), lists)
    lengths = np.array([len(items) for items in lists.values()])
    return Pool(*_fuse(np.concatenate(list(lists.values())), lengths), tuple(tops), lists)


def _filled(pool: Pool, size: int, cache: ScoreCache, catalogue: Catalogue, eligible: Eligible) -> Pool:
    """Bring the pool up to `size` with what everyone likes, and last with whatever is eligible."""
    if len(pool.items) >= size:
        return pool
    for name, stage in cache.generators.items():
        if not stage.component.personal and len(pool.items) < size:
            items, scores = cache.top(name, size - len(pool.items), eligible.without(pool.items))
            pool = pool.plus(FALLBACK, items, None if len(pool.items) else scores)
    if len(pool.items) < size:
        items, scores = DenseScores(catalogue.popularity).top(
            size - len(pool.items), eligible.without(pool.items)
        )
        pool = pool.plus(FALLBACK, items, None if len(pool.items) else scores)
    return pool


@kernel
def _fuse(proposed: Rows, lengths: NDArray[np.int64]) -> tuple[Rows, Floats, NDArray[np.int64]]:
    """score = Σ over generators of 1 / (damping + rank). `proposed` is their lists, end to end."""
    slots = empty_slots(2 * len(proposed))
    places = np.empty(len(slots), np.int32)
    items = np.empty(len(proposed), np.int32)
    scores, sources = np.zeros(len(proposed), np.float32), np.zeros(len(proposed), np.int64)
    count, start = 0, 0
    for source, length in enumerate(lengths):
        for rank in range(length):
            item = proposed[start + rank]
            at = find_slot(slots, item)
            if slots[at] < 0:
                slots[at], places[at], items[count] = item, count, item
                count += 1
            scores[places[at]] += 1 / (_DAMPING + 1 + rank)
            sources[places[at]] |= 1 << source
        start += length
    return items[:count], scores[:count], sources[:count]
