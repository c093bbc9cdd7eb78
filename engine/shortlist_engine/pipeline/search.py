"""Search's part in a request: only matches are eligible, and the pipeline orders the equally relevant."""

from collections.abc import Collection, Mapping

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Attributes, Catalogue, Eligible
from shortlist_engine.errors import InvalidInput
from shortlist_engine.index.text import Matches, TextIndex
from shortlist_engine.pipeline import pool
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.outcome import Outcome, RuleStep
from shortlist_engine.pipeline.pool import Pool
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.registry.instances import FALLBACK

SEARCH = "search"  # among the sources of every match


def find(model: Model, text: str, within: Collection[str] | None) -> Matches:
    """The items that match a text; failing that, the one whose id it is."""
    limits.check("the length of the text", len(text), limits.SEARCH_LENGTH)
    if not text.strip():
        raise InvalidInput("the text is empty; give words to search for, or leave it out")
    catalogue = model.catalogue
    items, relevance = model.indexes.text(catalogue).search(text, within)
    if not len(items) and (item := catalogue.ids.find(text.strip())) >= 0:
        return Matches(np.array([item], np.int32), np.ones(1, np.int32))
    known = items.searchsorted(np.int32(len(catalogue)))
    return Matches(items[:known], relevance[:known])


def prepare(model: Model, wanted: bool) -> None:
    """Load the kernels and, only if it is `wanted`, build the index. Else the first search builds it."""
    if wanted:
        model.indexes.text(model.catalogue)
    row, empty = np.zeros(1, np.int32), Attributes(0, {})
    old = empty.updated(1, row, [{"title": "old"}], {"title": "text"})
    new = old.updated(1, row, [{"title": "title"}], {"title": "text"})
    TextIndex(old, "title").updated(new, "title").search("titel")


def draw(
    matches: Matches, cache: ScoreCache, depths: Mapping[str, int], catalogue: Catalogue, eligible: Eligible
) -> Pool:
    """The most relevant matches. The generators choose among those of the last level that has a place."""
    passing = eligible.mask[matches.items]
    items, relevance = matches.items[passing], matches.relevance[passing]
    as_relevant = np.bincount(relevance)[::-1].cumsum()  # how many are at each level or above, top first
    least = np.count_nonzero(as_relevant >= max(depths.values())) - 1
    drawn = pool.draw(cache, depths, catalogue, eligible.without(items[relevance < least]))
    rest = np.setdiff1d(items[relevance > least], drawn.items, assume_unique=True)
    return drawn.plus(FALLBACK, rest[np.argsort(-catalogue.popularity[rest], kind="stable")])


def put_relevance_first(outcome: Outcome, matches: Matches, eligible: Eligible) -> None:
    """Lift each level of relevance clear of the one below, and keep the order within it."""
    outcome.pool = _labelled(outcome.pool)
    outcome.matches = eligible.count if outcome.plan.fill else len(outcome.order)
    if len(outcome.order):
        levels = np.unique(matches.of(outcome.pool.items), return_inverse=True)[1]
        boosts = (levels * (2 * np.ptp(outcome.scores) or 1)).astype(np.float32)
        outcome.scores = outcome.scores + boosts
        outcome.order = outcome.order[np.argsort(-levels[outcome.order], kind="stable")]
        outcome.ruled.append(RuleStep("relevance", outcome.order, boosts))


def _labelled(drawn: Pool) -> Pool:
    """The pool with search as a source of every item. No match is filler."""
    names = [SEARCH if name == FALLBACK else name for name in drawn.names]
    names += [] if SEARCH in names else [SEARCH]
    return drawn._replace(names=tuple(names), sources=drawn.sources | 1 << names.index(SEARCH))
