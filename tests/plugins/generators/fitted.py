"""A generator fitted in the test's own process, and asked by ids."""

import numpy as np

from shortlist_engine.api import Eligible, Query, Run
from shortlist_engine.snapshots.state import checked


class Fitted:
    def __init__(self, plugin, data, **settings):
        self.data, self.ids, self.config = data, data.catalogue.ids, plugin.Config(**settings)
        self.generator = plugin(checked(plugin.fit(data, self.config, Run(threads=2))), self.config)

    def user(self, user_id):
        return self.data.query(self.data.user_ids.find(user_id))

    def guest(self, history=(), **rest):
        return Query(self.ids.rows(list(history)), np.ones(len(history), np.float32), **rest)

    def scores(self, query, **params):
        """The unseen items that it proposes and their scores, best first."""
        eligible = Eligible(np.ones(len(self.ids), bool)).without(query.items)
        items, scores = self.generator.score(query, self.config.model_copy(update=params)).top(1000, eligible)
        return dict(zip(self.ids.take(items), scores.tolist(), strict=True))

    def credit(self, query):
        """(items, history) the explanation of every item, after checking that it adds up to the score."""
        items, scores = np.arange(len(self.ids), dtype=np.int32), self.generator.score(query, self.config)
        credit = self.generator.explain(query, scores, items, self.config)
        assert credit.shape == (len(items), len(query.items))
        np.testing.assert_allclose(credit.sum(axis=1), scores.at(items), rtol=1e-4, atol=1e-6)
        return credit


def sequences(*lines):
    """Events in which u0 took the letters of the first line in order, u1 those of the second, and so on."""
    return " ".join(f"u{user}:{item}" for user, line in enumerate(lines) for item in line)
