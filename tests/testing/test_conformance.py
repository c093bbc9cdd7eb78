"""The suite must be able to fail: each plugin here has one fault, and the check for that fault finds it."""

import itertools
import time

import numpy as np
import pytest

from shortlist_engine.api import Breakdown, DenseScores, Generator, Ranker, Rule, Ruling
from shortlist_engine.errors import PluginFailed
from shortlist_engine.testing import GeneratorConformance, RankerConformance, RuleConformance

SUITES = {Generator: GeneratorConformance, Ranker: RankerConformance, Rule: RuleConformance}
CASES = []


def caught_by(check, message):
    def register(plugin):
        CASES.append(pytest.param(plugin, check, message, id=plugin.__name__))
        return plugin

    return register


class Together(Generator):
    name = "together"

    @classmethod
    def fit(cls, data, config, run):
        return {"counts": (data.likes.T @ data.likes).toarray()}

    def score(self, query, params):
        return DenseScores(query.weights @ self.state["counts"][query.items], floor=0)


@caught_by("unique_eligible", "not eligible")
class IgnoresEligibility(Together):
    def score(self, query, params):
        scores = super().score(query, params)
        scores.top = lambda k, eligible: (np.argsort(-scores.values)[:k], -np.sort(-scores.values)[:k])
        return scores


@caught_by("unique_eligible", "ZeroDivisionError")
class FailsOnAnEmptyHistory(Together):
    def score(self, query, params):
        return DenseScores(super().score(query, params).values * (1 / len(query.items)))


@caught_by("planted", "chance gives")
class Backwards(Together):
    def score(self, query, params):
        return DenseScores(-super().score(query, params).values)


@caught_by("top_gives", "different scores")
class TwoFaced(Together):
    def score(self, query, params):
        scores = super().score(query, params)
        scores.at = lambda items: 2 * scores.values[items]
        return scores


@caught_by("refit", "after training again")
class Unseeded(Together):
    @classmethod
    def fit(cls, data, config, run):
        return {"counts": super().fit(data, config, run)["counts"] + np.random.default_rng().random()}


@caught_by("refit", "after training again")
class RemembersTheLastFit(Together):
    users_before = 0

    @classmethod
    def fit(cls, data, config, run):
        last, cls.users_before = cls.users_before, data.n_users
        return {"counts": super().fit(data, config, run)["counts"] + last}


@caught_by("leaves_the_data", "changed the data")
class SortsTheSequences(Together):
    @classmethod
    def fit(cls, data, config, run):
        data.sequences.sort_indices()
        return super().fit(data, config, run)


@caught_by("restart", "after a restart")
class LearnsFromRequests(Together):
    def score(self, query, params):
        self.state["counts"][query.items] += 1
        return super().score(query, params)


@caught_by("threads", "concurrent")
class SharesScratchSpace(Together):
    def score(self, query, params):
        self.scratch = super().score(query, params)
        time.sleep(0.001)
        return self.scratch


@caught_by("dislikes", "more of their kind")
class TakesDislikesForLikes(Together):
    def score(self, query, params):
        return DenseScores(self.state["counts"][query.history.items].sum(axis=0), floor=0)


@caught_by("tiny", "failed to train")
class NeedsTenItems(Together):
    @classmethod
    def fit(cls, data, config, run):
        return {**super().fit(data, config, run), "tenth": data.catalogue.popularity[9]}


@caught_by("extreme", "not finite")
class PoisonedByAMissingPrice(Together):
    @classmethod
    def fit(cls, data, config, run):
        return {
            "counts": super().fit(data, config, run)["counts"] * data.catalogue.attributes["price"].values
        }


class Passes(Ranker):
    name = "passes"

    @classmethod
    def fit(cls, data, examples, config, run):
        return {"boosts": np.zeros(data.n_items, np.float32)}

    def rank(self, query, candidates, params):
        return candidates.scores


@caught_by("planted", "suit the user")
class Reverses(Passes):
    def rank(self, query, candidates, params):
        return -candidates.scores


@caught_by("explanations", "scores")
class ExplainsWrongly(Passes):
    def explain(self, query, candidates, positions, params):
        return Breakdown(["half"], candidates.scores[positions, None] / 2)


@caught_by("newer", "IndexError")
class KnowsOnlyOldItems(Passes):
    def rank(self, query, candidates, params):
        return candidates.scores + self.state["boosts"][candidates.items]


@caught_by("order_of_the_candidates", "depends on the order")
class ScoresByPosition(Passes):
    def rank(self, query, candidates, params):
        return -np.arange(len(candidates.items), dtype=np.float32)


@caught_by("unique_eligible", "items and not")
class DropsWithoutSayingSo(Rule):
    name = "drops"

    def apply(self, query, candidates, params):
        return Ruling(np.arange(len(candidates.items))[:3])


@caught_by("short_slate", "at k = 2")
class DependsOnK(Rule):
    name = "by_k"

    def apply(self, query, candidates, params):
        return Ruling(np.roll(np.arange(len(candidates.items)), candidates.k))


@caught_by("restart", "after a restart")
class Shuffles(Rule):
    name, seeds = "shuffles", itertools.count()

    def apply(self, query, candidates, params):
        return Ruling(np.random.default_rng(next(self.seeds)).permutation(len(candidates.items)))


def suite_for(plugin, **options):
    [base] = [suite for role, suite in SUITES.items() if issubclass(plugin, role)]
    return type("Suite", (base,), {"plugin": plugin, **options})


class TestThePluginThatTheFaultyOnesExtend(GeneratorConformance):
    plugin = Together


@pytest.mark.parametrize(("plugin", "check", "message"), CASES)
def test_a_faulty_plugin_fails_the_check_for_its_fault(plugin, check, message):
    suite = suite_for(plugin)
    [name] = [name for name in dir(suite) if name.startswith("test_") and check in name]
    suite.setup_class()
    try:
        with pytest.raises((AssertionError, PluginFailed), match=message):
            getattr(suite(), name)()
    finally:
        suite.teardown_class()


def test_a_plugin_whose_name_is_taken_is_not_mistaken_for_the_other():
    with pytest.raises(AssertionError, match="already has a plugin of that name"):
        suite_for(type("Clash", (Together,), {"name": "wmf"})).setup_class()


def test_a_plugin_that_needs_more_data_is_told_to_prepare_it():
    class Needy(Together):
        @classmethod
        def unfit(cls, data, config):
            return None if "colour" in data.catalogue.attributes else "no item has a colour"

    with pytest.raises(AssertionError, match=r"no item has a colour.*prepare"):
        suite_for(Needy).setup_class()
    prepared = suite_for(
        Needy, prepare=classmethod(lambda cls, world: world.items["item-000"].update(colour="red"))
    )
    prepared.setup_class()
    prepared.teardown_class()
