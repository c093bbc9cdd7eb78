import numpy as np
import polars as pl
from pytest import approx

from shortlist_engine.api import Eligible
from shortlist_engine.config import EventsConfig
from shortlist_engine.data.build import with_events
from shortlist_engine.data.splits import at_random
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.friends import Friends
from shortlist_plugins.generators.popular import Popular
from tests.plugins.generators.fitted import Fitted, sequences


def test_friends_vote_by_the_weight_of_the_link():
    links = [("new", "u0", 2), ("new", "u1", 1), ("u2", "new", 1)]
    model = Fitted(Friends, dataset(sequences("AB", "BC", "D"), links=links), damping=0)
    assert model.scores(model.user("new")) == approx({"B": 3, "A": 2, "C": 1})
    assert list(model.scores(model.user("new"), friends=1)) == ["A", "B"]
    assert model.scores(model.user("u0")) == {}


def test_it_needs_links():
    assert "import links" in Friends.unfit(dataset("u:A"), Friends.Config())


def test_friends_beat_popularity_on_lastfm(real_data):
    plays, links = (
        pl.read_csv(real_data / f"lastfm-hetrec2011/user_{name}.dat", separator="\t", infer_schema=False)
        for name in ("artists", "friends")
    )
    data = dataset([(u, i, None, None, float(n)) for u, i, n in plays.rows()], links=links.rows())
    held = at_random(data, 0.2, 0)
    earlier, later = (with_events(data, data.events.select(part), EventsConfig()) for part in (~held, held))
    everything = Eligible(np.ones(data.n_items, bool))

    def hits(plugin):
        model, total = Fitted(plugin, earlier), 0
        for user, wanted in enumerate(np.split(later.likes.indices, later.likes.indptr[1:-1])):
            query = earlier.query(user)
            items, _ = model.generator.score(query, model.config).top(10, everything.without(query.items))
            total += len(set(items) & set(wanted))
        return total

    assert hits(Friends) > 1.3 * hits(Popular) > 0
