"""The pairs of items that share baskets more often than chance would have it, and their features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist_engine.api import Floats, Rows, Run, kernel
from shortlist_plugins.generators.complements.baskets import Baskets
from shortlist_plugins.shared.selection import strongest

# With no later baskets to learn from, a pair scores its confidence: together / the anchor's count.
PRIOR = {
    "constant": 0.0,
    "together": 1.0,
    "together lately": 0.0,
    "buyers": 0.0,
    "few buyers": 0.0,
    "anchor": -1.0,
    "anchor lately": 0.0,
    "anchor's basket size": 0.0,
    "item": 0.0,
    "item lately": 0.0,
    "item just now": 0.0,
}
_UNSEEN = 10  # imagined baskets of other items, so that a pair that fills a few baskets has a lift


class Pairs(NamedTuple):
    """Pairs of an anchor and an item, by anchor."""

    anchors: Rows
    items: Rows
    counts: Floats  # (pairs, 4) together, together lately, baskets, buyers
    totals: Floats  # (items, 5) as the first three; then just now, and the mean size of its baskets

    def predict(self, coefficients: NDArray[np.float64]) -> Floats:
        """(pairs,) exp(features · coefficients), a block at a time."""
        blocks = (slice(at, at + 2**18) for at in range(0, len(self.items) + 1, 2**18))
        return np.concatenate(
            [np.exp(self.features(each) @ coefficients) for each in blocks], dtype=np.float32
        )

    def features(self, which: slice = slice(None)) -> Floats:
        """(pairs, features) in the order of `PRIOR`."""
        counts, anchor, item = (
            self.counts[which],
            self.totals[self.anchors[which]],
            self.totals[self.items[which]],
        )
        logged: list[np.ndarray] = [
            counts[:, [0, 1, 3]],
            1 / counts[:, 3],
            anchor[:, [0, 1, 4]],
            item[:, [0, 1, 3]],
        ]
        return np.column_stack([np.ones(len(counts), np.float32), np.log1p(np.column_stack(logged))])


def count_pairs(baskets: Baskets, anchors: Rows, k: int, least_lift: float, run: Run) -> Pairs:
    """Each anchor's k commonest companions, of those that have the lift and two or more buyers.

    A basket of n items weighs 1 / √n. "Lately" halves it every third of the median age, and "just now" every
    fifteenth, so the time scales are the data's own.
    """
    sizes, ages = baskets.sizes.astype(np.float32), baskets.ages - baskets.ages.min()
    ages /= np.median(ages) or np.inf

    def fading(halvings: int) -> Floats:
        weights = np.exp2(-halvings * ages) / np.sqrt(sizes)
        return weights / np.average(weights, weights=sizes)

    ever, lately = fading(0), fading(3)
    totals = np.column_stack(
        [baskets.items.T @ each for each in (ever, lately, np.ones_like(sizes), fading(15), sizes)]
    )
    totals[:, 4] /= np.maximum(totals[:, 2], 1)

    several = baskets.select(sizes > 1)
    weights = np.column_stack([ever[sizes > 1], lately[sizes > 1]])
    chosen = several.items.T.tocsr()[anchors]
    parts = ((anchors[rows], chosen[rows]) for rows in run.blocks(chosen))
    blocks = ((own, totals[own, 2], part.indptr, part.indices) for own, part in parts)
    places = totals[:, 2] * (totals[:, 4] - 1)  # beside an item, in all its baskets
    shares = np.column_stack([totals[:, 2] / (len(sizes) + _UNSEEN), places / (places.sum() + _UNSEEN)])
    scales = (totals[:, 0] + 5) ** -0.15
    shared = (
        several.items.indptr,
        several.items.indices,
        several.users,
        weights,
        shares,
        scales,
        least_lift,
        k,
    )
    lengths, items, counts = map(np.concatenate, zip(*run.map(_count, blocks, *shared), strict=True))
    return Pairs(anchors.repeat(lengths), items, counts, totals)


@kernel
def _count(
    anchors: Rows,
    held: Floats,
    starts: Rows,
    holders: Rows,
    bounds: Rows,
    contents: Rows,
    users: Rows,
    weights: Floats,
    shares: Floats,
    scales: Floats,
    least_lift: float,
    k: int,
) -> tuple[Rows, Rows, Floats]:
    """counts(i, j) = Σ weights[basket] over the baskets that hold both, and how many users those have.

    `held` is how many baskets hold each anchor, with those in which it is alone. `shares` are each item's of
    the baskets and of the places in them. A pair must beat what either predicts, since items that are only
    found in large baskets meet by chance.
    """
    room, lengths = 0, np.empty(len(anchors), np.int32)
    for row in range(len(anchors)):
        reach = 0
        for basket in holders[starts[row] : starts[row + 1]]:
            reach += bounds[basket + 1] - bounds[basket]
        room += min(k, reach // 2)
    items, counts, end = np.empty(room, np.int32), np.empty((room, 4), np.float32), 0
    sums, last_user = np.zeros((len(shares), 4), np.float32), np.full(len(shares), -1, np.int32)
    touched = np.empty(len(shares) + 1, np.int32)
    for row, anchor in enumerate(anchors):
        n, places = 0, 0
        for basket in holders[starts[row] : starts[row + 1]]:
            places += bounds[basket + 1] - bounds[basket] - 1
            user, ever, lately = users[basket], weights[basket, 0], weights[basket, 1]
            for at in range(bounds[basket], bounds[basket + 1]):
                item = np.uint32(contents[at])
                touched[n] = item
                n += last_user[item] < 0
                sums[item, 0] += ever
                sums[item, 1] += lately
                sums[item, 2] += 1
                sums[item, 3] += last_user[item] != user
                last_user[item] = user
        worth = np.zeros(n, np.float32)
        for at in range(n):
            other = touched[at]
            expected = max(held[row] * shares[other, 0], places * shares[other, 1])
            if other != anchor and sums[other, 3] > 1 and sums[other, 2] > least_lift * expected:
                worth[at] = (sums[other, 0] + sums[other, 1]) * scales[other]
        best = strongest(touched[:n].copy(), worth, k)[0]
        lengths[row] = len(best)
        for other in best:
            items[end] = other
            for column in range(4):
                counts[end, column] = sums[other, column]
            end += 1
        for other in touched[:n]:
            last_user[other] = -1
            for column in range(4):
                sums[other, column] = 0
    return lengths, items[:end], counts[:end]
