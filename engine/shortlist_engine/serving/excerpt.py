"""The writes since a snapshot, frozen, for work that must see one state throughout or has no store."""

from typing import NamedTuple, Self

from shortlist_engine.api import Query
from shortlist_engine.data.records import CatalogueChanges, EventBatch, UserChanges
from shortlist_engine.pipeline.history import NOTHING_NEW, query_for
from shortlist_engine.pipeline.model import Model
from shortlist_engine.serving import feed
from shortlist_engine.store import Store


class Excerpt(NamedTuple):
    catalogue: CatalogueChanges
    first_users: dict[str, UserChanges]
    events: EventBatch

    @classmethod
    def read(cls, store: Store, trained: int) -> Self:
        events = feed.news(store, trained, store.sequence())
        catalogue = store.catalogue_changes(trained, trained)
        users = set().union(*catalogue.first_users.values())
        return cls(catalogue, {user: store.fresh(user, trained) for user in users}, events)

    def applied(self, model: Model) -> Model:
        def query_of(model: Model, user: str) -> Query:
            return query_for(model, user, NOTHING_NEW.plus(model, user, self.first_users[user]))

        model = model.updated(self.catalogue, query_of).informed()
        feed.feed(model, self.events)
        return model
