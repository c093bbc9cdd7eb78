"""The conformance suite of each kind of plugin. A test subclasses one and sets `plugin`."""

import json
import pickle
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar
from unittest import SkipTest

import numpy as np

from shortlist_engine.api import Action, Dataset, Eligible, Floats, Generator, Interactions, Ranker, Run
from shortlist_engine.pipeline.request import PipelineChoice
from shortlist_engine.pipeline.run import run
from shortlist_engine.testing.conformance import Conformance
from shortlist_engine.testing.data import dataset
from shortlist_engine.testing.world import World


class _Trained(Conformance):
    def test_a_refit_with_the_same_seed_is_the_same_whatever_was_fitted_in_between(self) -> None:
        self.trained_on(self.planted(seed=1, users=60)).close()
        with self.trained_on(self.world) as again:
            self.assert_same_answers(again, "after training again")

    def test_the_search_space_names_settings(self) -> None:
        strays = self.plugin.space.keys() - self.plugin.Config.model_fields.keys()
        assert not strays, f"{strays} are in `space` and not in `Config`"


class GeneratorConformance(_Trained):
    role = "generator"
    plugin: ClassVar[type[Generator]]
    learns: ClassVar[bool] = True  # False if it is personal, and yet not meant to find a user's taste

    def test_it_finds_the_planted_tastes(self) -> None:
        if not (self.learns and self.plugin.personal):
            raise SkipTest("it is not meant to learn tastes")
        if self.plugin.repeats:
            raise SkipTest("it proposes only what the user has had")
        right = [
            self.world.items[item.id]["category"] == attributes["club"] and self.plugin.name in item.sources
            for user, attributes in list(self.world.users.items())[:30]
            for item in self.harness.rank(user=user, k=5)
        ]
        assert np.mean(right) > 0.33, f"{np.mean(right):.0%} of its items suit the user; chance gives 11%"

    def test_top_gives_the_best_eligible_items_with_the_scores_that_at_gives(self) -> None:
        model = self.harness.engine.live.read("").model
        stage, items = model.generators[self.plugin.name], np.arange(len(model.catalogue), dtype=np.int32)
        for user, step in enumerate((1, 1, 2, 2, 7, 7)):
            scores, mask = stage.component.score(model.histories.query(user), stage.params), items % step == 0
            (best, values), everything = scores.top(10, Eligible(mask)), scores.at(items)
            noise = 1e-4 * np.abs(everything).max()
            assert np.allclose(everything[best], values, 0, noise), "`at` and `top` give different scores"
            assert (np.diff(values) <= 0).all(), "`top` is not best first"
            assert np.allclose(scores.at(items[::-3].copy()), everything[::-3], 0, noise), (
                "`at` scores an item by which others it is given"
            )
            mask[best] = False
            passed_over = everything[mask & (everything != 0)].max(initial=-np.inf)
            assert passed_over <= values.min(initial=np.inf) + noise, "`top` passes over a better item"

    def test_follow_does_not_depend_on_how_events_are_divided_and_leaves_the_state_as_it_was(self) -> None:
        if self.plugin.follow is Generator.follow:
            return  # Most generators do not follow events, and their authors need not be told so.
        data, random = dataset(**vars(self.world)), np.random.default_rng(0)
        stage = self.harness.engine.live.read("").model.generators[self.plugin.name]
        state, config = stage.component.state, stage.component.config
        before, items = pickle.dumps(state), np.arange(data.n_items + 3, dtype=np.int32)  # three are new
        users, taken = random.integers(30, size=300), random.choice(items[-25:], 300)
        views = np.full(300, Action.VIEW, np.int32)
        events = Interactions(users, taken, views, data.now + 60.0 * np.arange(1, 301))
        query = data.query(0).with_items(items[-6:-3], np.ones(3, np.float32))
        query.now = float(events.times[-1])

        def scores_after(*ends: int) -> Floats:
            generator = self.plugin(state, config)
            for start, end in pairwise((0, *ends)):
                generator.follow(events.select(slice(start, end)))
            return generator.score(query, stage.params).at(items)

        whole, divided = scores_after(300), scores_after(1, 2, 50, 51, 299, 300)
        assert pickle.dumps(state) == before, "`follow` changed the state, which training goes on to save"
        assert np.allclose(whole, divided, 0, 1e-4 * np.abs(whole).max()), "the division changed the scores"

    def test_fit_leaves_the_data_as_it_was(self) -> None:
        data = dataset(**vars(self.planted(users=60)))
        config = self.harness.engine.live.read("").model.generators[self.plugin.name].component.config
        before = _contents(data)
        self.plugin.fit(data, config, Run(threads=1))
        assert _contents(data) == before, "`fit` changed the data, which the other components share"


class RankerConformance(_Trained):
    role = "ranker"
    plugin: ClassVar[type[Ranker]]

    def test_it_puts_the_planted_taste_first(self) -> None:
        if not self.plugin.learned:
            raise SkipTest("it does not learn from examples")
        right = []
        for user, attributes in list(self.world.users.items())[:30]:
            unseen = sorted(self.world.items.keys() - self.world.seen_by(user))
            slate = self.harness.scored(user=user, candidates=unseen)
            assert slate[0][1] > slate[-1][1], "it gives every candidate the same score"
            right += [self.world.items[id]["category"] == attributes["club"] for id, _ in slate[:5]]
        assert np.mean(right) > 0.7, f"only {np.mean(right):.0%} of its first items suit the user"

    def test_the_order_of_the_candidates_does_not_matter_and_they_are_left_as_they_were(self) -> None:
        engine = self.harness.engine
        model = engine.live.read("").model
        stages = self.harness.stages
        generators, rankers, rules = (tuple(stages[role]) for role in ("generators", "rankers", "rules"))
        choice = PipelineChoice("", generators, rankers, rules, json.dumps(stages["params"]))
        plan, query = engine.planner.plan(model, choice), model.histories.query(0)
        [(stage, given, scores)] = run(model, plan, query, model.availability.passing(), 10).ranked
        order = np.random.default_rng(0).permutation(len(scores))
        arrays = given.items[order], given.scores[order], given.features()[order]
        before = pickle.dumps(arrays)
        shuffled = replace(given, items=arrays[0], scores=arrays[1], features=lambda: arrays[2])
        again = stage.component.rank(query, shuffled, stage.params)
        assert pickle.dumps(arrays) == before, "`rank` changed the candidates, which later stages share"
        assert np.allclose(again, scores[order], 0, 1e-4 * np.abs(scores).max()), (
            "a score depends on the order"
        )

    def test_probabilities_are_from_0_to_1(self) -> None:
        chances = [item.probability or 0 for item in self.harness.rank(user="user-000", k=1000)]
        assert all(0 <= chance <= 1 for chance in chances), f"they run from {min(chances)} to {max(chances)}"


class RuleConformance(Conformance):
    role = "rule"

    def needs_more(self) -> bool:
        """A rule has no `unfit`, and whatever it is given may name an attribute."""
        return bool(self.settings or self.params) or self.planted() != World.planted()


def _contents(data: Dataset) -> list[bytes]:
    matrices = [data.sequences, data.likes, data.ratings, data.user_links, data.item_links]
    columns = [
        column.values for column in (*data.catalogue.attributes.values(), *data.user_attributes.values())
    ]
    arrays: list[np.ndarray] = [
        *data.events,
        *data.liked_events,
        *data.histories,
        data.starts,
        data.catalogue.popularity,
    ]
    for each in matrices + columns:
        arrays += [each] if isinstance(each, np.ndarray) else [each.data, each.indices, each.indptr]
    return [array.tobytes() for array in arrays]
