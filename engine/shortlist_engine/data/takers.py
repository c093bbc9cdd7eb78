"""For each item, the users who liked it: the histories, transposed."""

import numpy as np

from shortlist_engine.data.query import History
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Rows, kernel

_LIFT = 1.1  # how many times more often than by chance two items must be taken together


class Takers:
    def __init__(self, histories: History, starts: Rows, n_items: int) -> None:
        self._starts, self._users = _transposed(starts, histories.items, histories.strengths, n_items)
        self._bounds = np.array(starts)  # (users + 1,) of each user's history
        self._usual = len(self._users) / (np.count_nonzero(np.diff(self._starts)) or 1)

    def of(self, item: int) -> Rows:
        """Ascending. An item newer than the histories has none."""
        if item + 1 >= len(self._starts):
            return NO_ROWS
        return self._users[self._starts[item] : self._starts[item + 1]]

    def popular(self, item: int) -> bool:
        """Whether several users liked it, and no fewer than like the average item that anyone does."""
        return len(self.of(item)) >= max(2, self._usual)

    def related(self, first: int, second: int, but: int = -1) -> bool:
        """Whether several users, apart from the user `but`, liked both, and more than chance would have."""
        few, many = sorted((self.of(first), self.of(second)), key=len)
        share = len(many) / (len(self._users) or 1)
        both, others, expected, variance = _shared(few, many, but, self._bounds, share)
        lifted = both == len(few) or both * (len(self._bounds) - 1) >= _LIFT * len(few) * len(many)
        # Two wholesalers who take everything link nothing; but half of each item's takers always do.
        return others >= 2 and lifted and (both >= expected + 2 * variance**0.5 or 2 * both >= len(many))


@kernel
def _transposed(starts: Rows, items: Rows, strengths: Floats, n_items: int) -> tuple[Rows, Rows]:
    bounds = np.zeros(n_items + 2, np.int32)
    for at in range(len(items)):
        bounds[items[at] + 2] += strengths[at] > 0
    bounds = bounds.cumsum().astype(np.int32)
    users = np.empty(bounds[-1], np.int32)
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            if strengths[at] > 0:
                users[bounds[items[at] + 1]] = user
                bounds[items[at] + 1] += 1
    return bounds[:-1], users


@kernel
def _shared(few: Rows, many: Rows, but: int, bounds: Rows, share: float) -> tuple[int, int, float, float]:
    """How many are in both; how many of those are not `but`; and the first count's mean and variance if
    each of `few` drew their other items at random, with the chance `share` of the second item at each draw.
    """
    both, others, expected, variance, at = 0, 0, 0.0, 0.0, 0
    for user in few:
        while at < len(many) and many[at] < user:
            at += 1
        if at < len(many) and many[at] == user:
            both, others = both + 1, others + (user != but)
        chance = 1 - (1 - share) ** (bounds[user + 1] - bounds[user] - 1)
        expected, variance = expected + chance, variance + chance * (1 - chance)
    return both, others, expected, variance
