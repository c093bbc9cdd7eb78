"""Training examples: part of a user's history, and the items to predict from it."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from shortlist_engine.api import Dataset, Floats, InvalidInput, Rows, kernel
from shortlist_plugins.generators.two_tower.kernels import Bags, renumber
from shortlist_plugins.generators.two_tower.settings import TwoTowerConfig

_HEADS = 6
_NEXT = np.array([1, 0.4, 0.16], np.float32)  # in order: the weights of the next item and of those after it
_OTHERS = np.ones(8, np.float32)  # with no order: up to so many targets,
_TARGETED = 0.25  # which are this share of the user's items
_SKIPPED = 0.1  # the share of a history that an example goes without
_LONGEST_STRUCK = 1000
_UNSIGNED = 0.2  # the share of examples that go without the user's attributes, as a guest's do
_NEWCOMERS = 0.1  # and without the history, where there are attributes to go on


class Batch(NamedTuple):
    """Items are numbered within the batch, the negatives first; so are the rows of the table."""

    rows: Rows  # the rows of the table that it uses
    items: Bags  # of rows: each item's id and features
    users: Bags  # of rows: each example's user's features
    histories: Bags  # of items: a bag for each example and span
    targets: Bags  # of items: a bag for each example, weighted by their shares of the loss
    heads: Rows  # (examples,)
    counts: Floats  # (negatives,) how many items of the catalogue each stands for
    taken: tuple[Rows, Rows, Rows, Rows]  # for `strike`: what a user has taken is no negative for them


def head_names(data: Dataset, config: TwoTowerConfig) -> list[str]:
    counts = np.bincount(data.events.types, minlength=len(data.types))
    valid = [data.types[at] for at in np.argsort(-counts, kind="stable") if data.type_weights[at] > 0]
    for name in config.heads or ():
        if name.lower() not in valid:
            raise InvalidInput(f"heads: {name!r} is no event type that shows interest; valid: {valid}")
    return sorted({name.lower() for name in config.heads or valid[:_HEADS]})


def spans(data: Dataset, config: TwoTowerConfig) -> Rows:
    """(history,) the span of each position, latest first. Spans widen with age; unordered data has one."""
    ages = np.arange(config.history) * data.ordered
    return np.unique((np.log1p(ages) * 2.2).astype(int), return_inverse=True)[1].astype(np.int32)


class BatchSampler:
    """Draws training batches. `items` and `users` hold each one's rows of the embedding table."""

    def __init__(
        self,
        data: Dataset,
        config: TwoTowerConfig,
        heads: list[str],
        items: sp.csr_array,
        users: sp.csr_array,
    ) -> None:
        self._config, self._items, self._users = config, items, users
        self._sequences, self._ordered, self.spans = data.sequences, data.ordered, spans(data, config)
        bounds = self._sequences.indptr
        lengths = np.diff(bounds)
        self._owners = np.repeat(np.arange(data.n_users, dtype=np.int32), lengths)
        self._kinds = _kinds(data, heads, self._owners)

        entries = np.arange(len(self._owners), dtype=np.int32)
        alone = entries == bounds[self._owners] if data.ordered else lengths[self._owners] == 1
        useful = ~alone | (np.diff(users.indptr) > 0)[self._owners]
        by_head = [entries[useful & (self._kinds >> head & 1 > 0)] for head in range(len(heads))]
        self._entries = np.concatenate(by_head)
        self._heads = np.repeat(np.arange(len(heads), dtype=np.int32), [len(each) for each in by_head])
        # Neither the heaviest users nor the commonest event type may drown the rest. The latest count most.
        crowd = bounds[self._owners + 1] - entries if data.ordered else lengths[self._owners]
        chances = (crowd[self._entries] + 10.0) ** -0.5 * np.bincount(self._heads)[self._heads] ** -0.5
        self._chances = np.cumsum(chances / chances.sum())

        # An item with no events is no negative, or the towers would learn that new items are never taken.
        takers = np.bincount(self._sequences.indices)
        self._known = np.flatnonzero(takers).astype(np.int32)
        shares = takers[self._known] ** 0.5
        self._shares = np.cumsum(shares / shares.sum())
        self._worth = (shares.sum() / shares / config.negatives).astype(np.float32)

    def __len__(self) -> int:
        """The examples of an epoch. With no order, each has several targets, so fewer are needed."""
        return len(self._entries) if self._ordered else math.ceil(len(self._entries) * _TARGETED)

    def epoch(self, size: int, random: np.random.Generator) -> NDArray[np.int64]:
        return random.permutation(_spread(self._chances, size, random))

    def batch(self, examples: NDArray[np.int64], random: np.random.Generator) -> Batch:
        entries, heads, size = self._entries[examples], self._heads[examples], len(examples)
        owners, sequences = self._owners[entries], self._sequences
        firsts, lasts = sequences.indptr[owners], sequences.indptr[owners + 1]
        users, luck = self._users[owners], random.random(size)
        users.data *= np.repeat((luck > _UNSIGNED) | (firsts == entries), np.diff(users.indptr))
        windows = np.where((luck > 1 - _NEWCOMERS) & (np.diff(users.indptr) > 0), 0, len(self.spans))

        histories = _room(size * (self.spans[-1] + 1), size * len(self.spans))
        ahead = _NEXT if self._ordered else _OTHERS
        targets = _room(size, size * len(ahead))
        _draw(
            np.column_stack([firsts, entries, lasts, heads, windows]),
            sequences.indices,
            sequences.data,
            self._kinds,
            self.spans,
            ahead,
            self._ordered,
            int(random.integers(2**62)),
            *histories,
            *targets,
        )
        negatives, counts = self._negatives(random)
        lists = [negatives, histories.rows[: histories.bounds[-1]], targets.rows[: targets.bounds[-1]]]
        distinct, (_, history_items, target_items) = _numbered(lists)

        items = self._items[distinct]
        nameless = (random.random(len(distinct)) < self._config.id_dropout) & (np.diff(items.indptr) > 1)
        items.data[items.indptr[:-1][nameless]] = 0
        rows, (item_rows, user_rows) = _numbered([items.indices, users.indices])
        ends = np.minimum(entries + len(ahead), lasts) if self._ordered else lasts
        return Batch(
            rows,
            Bags(items.indptr, item_rows, items.data),
            Bags(users.indptr, user_rows, users.data),
            histories._replace(rows=history_items),
            Bags(targets.bounds, target_items, targets.weights[: len(target_items)]),
            heads,
            counts,
            (
                np.maximum(firsts, entries - _LONGEST_STRUCK),
                np.minimum(ends, entries + _LONGEST_STRUCK),
                sequences.indices,
                negatives,
            ),
        )

    def _negatives(self, random: np.random.Generator) -> tuple[Rows, Floats]:
        """Dividing a sampled item's odds by its chance is the log-frequency correction."""
        if len(self._known) <= self._config.negatives:
            return self._known, np.ones(len(self._known), np.float32)
        drawn, times = np.unique(_spread(self._shares, self._config.negatives, random), return_counts=True)
        return self._known[drawn], self._worth[drawn] * times.astype(np.float32)


def _kinds(data: Dataset, heads: list[str], owners: Rows) -> Rows:
    """For each entry of `data.sequences`, a bit for each head that has an event of that user and item."""
    if len(data.types) == 1:
        return np.ones(len(owners), np.int32)
    events, kinds = data.liked_events, np.zeros(len(owners), np.int32)
    keys = owners.astype(np.int64) * data.n_items + data.sequences.indices
    order = np.argsort(keys)
    entries = order[keys[order].searchsorted(events.users.astype(np.int64) * data.n_items + events.items)]
    for head, name in enumerate(heads):
        kinds[entries[events.types == data.types.index(name)]] |= 1 << head
    return kinds


def _spread(cumulative: NDArray[np.float64], size: int, random: np.random.Generator) -> NDArray[np.int64]:
    """One draw from each of `size` equal slices of a distribution, which varies less than free draws do."""
    return cumulative[:-1].searchsorted((np.arange(size) + random.random(size)) / size)


def _room(bags: int, entries: int) -> Bags:
    return Bags(np.zeros(bags + 1, np.int32), np.empty(entries, np.int32), np.empty(entries, np.float32))


def _numbered(lists: list[Rows]) -> tuple[Rows, list[Rows]]:
    """The distinct rows of the lists, and the lists as places among them."""
    rows = np.concatenate(lists, dtype=np.int32)
    return renumber(rows), np.split(rows, np.cumsum([len(each) for each in lists[:-1]]))


@kernel
def _draw(
    examples: NDArray[np.int64],
    items: Rows,
    strengths: Floats,
    kinds: Rows,
    spans: Rows,
    ahead: Floats,
    ordered: bool,
    luck: int,
    bounds: Rows,
    history: Rows,
    weights: Floats,
    target_bounds: Rows,
    targets: Rows,
    shares: Floats,
) -> None:
    """Fill the bags. In order, the past predicts the next few; else the other entries are dealt at random.

    `luck` is the state of a linear congruential generator (Knuth's constants).
    """
    width, filled, aimed = spans[-1] + 1, 0, 0
    for i in range(len(examples)):
        first, entry, last = examples[i, 0], examples[i, 1], examples[i, 2]
        head, window = examples[i, 3], examples[i, 4]
        for step in range(min(len(ahead), last - entry) if ordered else 1):
            if kinds[entry + step] >> head & 1:
                targets[aimed], shares[aimed] = items[entry + step], ahead[step] * strengths[entry + step]
                aimed += 1
        at, age = entry, 0
        for _ in range(entry - first if ordered else last - first - 1):
            if age == window:
                break
            at = at - 1 if at > first else last - 1
            luck = luck * 6364136223846793005 + 1442695040888963407
            chance = (luck >> 40 & 0xFFFFFF) / 0x1000000
            spare = not ordered and aimed - target_bounds[i] < len(ahead) and kinds[at] >> head & 1
            if spare and age and chance > 1 - _TARGETED:
                targets[aimed], shares[aimed] = items[at], strengths[at]
                aimed += 1
            elif chance >= _SKIPPED or not age:
                history[filled], weights[filled] = items[at], strengths[at]
                filled += 1
                bounds[i * width + spans[age] + 1] = filled
                age += 1
        for bag in range(i * width, (i + 1) * width):
            bounds[bag + 1] = max(bounds[bag + 1], bounds[bag])
        target_bounds[i + 1] = aimed
