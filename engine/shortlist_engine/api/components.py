"""The three kinds of plugin. Instances serve many threads at once, so only `follow` changes one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, get_args, get_origin, runtime_checkable

import numpy as np
from typing_extensions import TypeVar

from shortlist_engine.api.candidates import Breakdown, Candidates, Examples, Ruling
from shortlist_engine.config.settings import Settings
from shortlist_engine.data.catalogue import Catalogue, CatalogueUpdate
from shortlist_engine.data.dataset import Dataset
from shortlist_engine.data.feed import Interactions
from shortlist_engine.data.query import Query
from shortlist_engine.data.scores import Scores
from shortlist_engine.index.vectors import VectorIndex
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Rows
from shortlist_engine.kernels.run import Run, State

API_VERSION = 1

# A component that names no types, as in `class Mine(Generator)`, is not checked against any.
_Config = TypeVar("_Config", bound=Settings, default=Any)
_Params = TypeVar("_Params", bound=Settings, default=Any)
_State = TypeVar("_State", bound=Mapping[str, object], default=Any)

Choices = Mapping[str, Sequence[object]]  # values to try, by the name of a setting
Table = Mapping[str, Sequence[object]]  # columns by name


class Cost(NamedTuple):
    """Roughly how many µs each of a generator's steps takes, for a history of 30 items and 150 candidates.

    Training weighs this against what the generator adds. The defaults are those of a sum of sparse rows.
    """

    score: float = 1.0
    top: float = 20.0  # of 100
    at: float = 10.0
    detail: float = 20.0


class Component(ABC, Generic[_Config, _Params, _State]):
    """`fit` makes a state, the engine stores it, and `__init__` builds the component that serves.

    It is generic over its config, its request parameters and its state, which may be a `TypedDict`:
    `class Mine(Generator[MyConfig, MyParams, MyState])`. That also sets `Config` and `Params`.
    """

    name: ClassVar[str]
    api_version: ClassVar[int] = API_VERSION
    default: ClassVar[bool] = False  # fitted even when the config does not name it
    # Where `shortlist tune` searches: a setting's (low, high), or a list of its values.
    space: ClassVar[Mapping[str, tuple[float, float] | Sequence[object]]] = {}

    # The config's settings, and those that a request may give. A parameter that a request leaves out
    # takes the value of the setting of the same name, so `Config` often extends `Params`.
    Config: ClassVar[type[Settings]] = Settings
    Params: ClassVar[type[Settings]] = Settings

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for base in vars(cls).get("__orig_bases__", ()):
            if issubclass(get_origin(base) or object, Component):
                for member, given in zip(("Config", "Params"), get_args(base), strict=False):
                    if member not in vars(cls) and isinstance(given, type) and issubclass(given, Settings):
                        setattr(cls, member, given)

    def __init__(self, state: _State, config: _Config) -> None:
        self.state, self.config = state, config

    @classmethod
    def unfit(cls, data: Dataset, config: _Config) -> str | None:
        """Why this data cannot train the component, such as "no item has attributes"; or None."""
        return None

    @classmethod
    def choices(cls, data: Dataset, config: _Config) -> Choices:
        """Values that suit this data, for settings that the config leaves open.

        The first is the rule of thumb. A generator's others are tried on a validation split, at one fit each.
        """
        return {}


class Generator(Component[_Config, _Params, _State]):
    """Proposes candidates, and scores any item."""

    personal: ClassVar[bool] = True  # False if everyone gets the same answer
    # False if it serves only pages about an item or a cart. It is then fitted once, on all events, and
    # neither the default pipeline nor the rankers use it.
    for_users: ClassVar[bool] = True
    cold_start: ClassVar[bool] = False  # True if it finds items with no events, so the default always asks it
    repeats: ClassVar[bool] = False  # True if it proposes only the user's own items
    details: ClassVar[tuple[str, ...]] = ()  # the names of the rows that `detail` gives
    cost: ClassVar[Cost] = Cost()
    # How a shop would put it. {items} becomes the history items that led to the recommendation.
    reason: ClassVar[str] = "Because you were interested in {items}."
    # True if `reason` says that the same people took {items} and this one. The engine then names only items
    # for which the events bear that out.
    collaborative: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, config: _Config, run: Run) -> _State: ...

    @abstractmethod
    def score(self, query: Query, params: _Params) -> Scores:
        """Do the work that depends on the query. With nothing to go on, return `NO_SCORES`."""

    def explain(self, query: Query, scores: Scores, items: Rows, params: _Params) -> Floats:
        """(items, history) how much each of `query.items` adds to each item's score in `scores`.

        By default, what the score loses without it, for the 20 that weigh most.
        """
        credit = np.zeros((len(items), len(query.items)), np.float32)
        whole = scores.at(items)
        for at in np.argsort(query.weights, kind="stable")[-20:] if self.personal else ():
            rest = query.with_items(np.delete(query.items, at), np.delete(query.weights, at))
            credit[:, at] = whole - self.score(rest, params).at(items)
        return credit

    def reason_for(self, query: Query, item: int, params: _Params) -> str | None:
        """The sentence for one item, or None if the data bears none out. By default, `reason`."""
        return self.reason

    def may_name(self, cause: int, item: int) -> bool:
        """Whether the sentence for `item` is true with the history item `cause` as its {items}."""
        return True

    def detail(self, query: Query, scores: Scores, items: Rows, params: _Params) -> Floats:
        """(details, items) what else the rankers should know of a request's candidates, beside the scores."""
        return np.empty((0, len(items)), np.float32)

    def update(self, change: CatalogueUpdate) -> Self:
        """A copy that knows of items added or changed since training.

        A generator that leaves this alone never finds such new items in `query.items`.
        """
        return self

    def follow(self, events: Interactions) -> None:
        """Take in everyone's latest events, within about a second of their being written.

        This is the one method that may change the instance, though never `state`. Calls come one at a time,
        while other threads score. Training replays events through it too, so how they are divided among the
        calls must not matter. Their items may be newer than the training.
        """


class Ranker(Component[_Config, _Params, _State]):
    """Gives the candidates new scores. Those newer than the training have rows past the trained ones."""

    learned: ClassVar[bool] = True  # False if `fit` needs no examples; it is then given an empty set

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, examples: Examples, config: _Config, run: Run) -> _State: ...

    @abstractmethod
    def rank(self, query: Query, candidates: Candidates, params: _Params) -> Floats:
        """(n,) a score for each candidate."""

    def explain(self, query: Query, candidates: Candidates, positions: Rows, params: _Params) -> Breakdown:
        """Split the scores of the candidates at `positions`. By default, into the change that it made."""
        change = (self.rank(query, candidates, params) - candidates.scores)[positions]
        return Breakdown([self.name], change[:, None], carry=1.0)

    def probability(self, scores: Floats) -> Floats | None:
        """The chance that an item with each of its own scores is taken, if the ranker can tell."""
        return None


class Rule(Component[_Config, _Params, State]):
    """Reorders, boosts or drops ranked candidates. It is not trained: its state is empty."""

    leads: ClassVar[bool] = False  # True to run before the others, so that they know of what it fixes

    def propose(self, query: Query, catalogue: Catalogue, params: _Params) -> Rows:
        """Items to add to the candidates, such as pinned ones. The engine drops any that are not eligible."""
        return NO_ROWS

    @abstractmethod
    def apply(self, query: Query, candidates: Candidates, params: _Params) -> Ruling: ...


@runtime_checkable
class RatingPredictor(Protocol):
    """A generator with this method can answer PredictRatings."""

    def predict_ratings(self, query: Query, items: Rows) -> Floats: ...


@runtime_checkable
class UserMatcher(Protocol):
    """A generator with this method can answer FindSimilarUsers."""

    def similar_users(self, query: Query, k: int) -> tuple[Rows, Floats]:
        """Up to k other users' rows and similarities, most similar first."""


@runtime_checkable
class VectorSource(Protocol):
    """A generator with this method is exported many users at a time, when it answers alone."""

    def query_vectors(self, queries: Sequence[Query], params: Settings) -> tuple[VectorIndex, Floats]:
        """An index and (queries, dimensions), such that each `score` is `index.scores` of its row.

        A query whose row is all zeros is given to `score`.
        """


@runtime_checkable
class TableSource(Protocol):
    """A generator with this method offers tables, such as "rules", to `shortlist export`."""

    def table(self, name: str, catalogue: Catalogue) -> Table | None:
        """Columns by name, or None if it has no such table."""
