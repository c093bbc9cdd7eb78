"""What every plugin must do. The checks are plain methods that pytest collects from a subclass."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

from shortlist_engine.api import Component
from shortlist_engine.config import Config
from shortlist_engine.registry.plugins import PluginRegistry, Role
from shortlist_engine.testing.harness import Harness
from shortlist_engine.testing.world import TASTES, Record, World


class Conformance:
    plugin: ClassVar[type[Component]]
    settings: ClassVar[Record] = {}  # as in shortlist.toml
    params: ClassVar[Record] = {}  # as in a request
    drops: ClassVar[bool] = False  # True for a rule that may leave fewer than k items

    role: ClassVar[Role]
    world: ClassVar[World]
    harness: ClassVar[Harness]
    _registry: ClassVar[PluginRegistry]

    @classmethod
    def prepare(cls, world: World) -> None:
        """Override this to add what the plugin needs to the planted data, such as an attribute."""

    @classmethod
    def setup_class(cls) -> None:
        cls._registry = PluginRegistry([cls.plugin])
        loaded = [plugin.cls for plugin in cls._registry.of(cls.role).values()]
        assert cls.plugin in loaded, f"it does not load as a {cls.role}: {cls._registry.problems}"
        cls.world = cls.planted()
        cls.harness = cls.trained_on(cls.world)
        if why := cls.unfit(cls.harness):
            cls.harness.close()
            raise AssertionError(f"it cannot train on the planted data ({why}); override `prepare`")

    @classmethod
    def teardown_class(cls) -> None:
        cls.harness.close()

    @classmethod
    def planted(cls, **options: int) -> World:
        cls.prepare(world := World.planted(**options))
        return world

    @classmethod
    def trained_on(cls, world: World) -> Harness:
        name, section = cls.plugin.name, f"{cls.role}s"
        # A ranker or a rule needs candidates to work on.
        sections: Record = {"generators": {"item_knn": {}}, section: {name: cls.settings}}
        stages = {"generators": ["item_knn"], "rankers": [], "rules": [], section: [name]}
        config = Config.model_validate({"training": {"threads": 2}, **sections})
        return Harness(cls._registry, config, {**stages, "params": {name: cls.params}}, world)

    @classmethod
    def unfit(cls, harness: Harness) -> str | None:
        return harness.engine.live.snapshot.manifest.left_out.get(cls.plugin.name)

    def requests(self) -> list[Record]:
        """Every kind of caller, and every way to narrow an answer."""
        users, items = list(self.world.users), list(self.world.items)
        ignored = [{"item": item, "type": "impression"} for item in items[:20]] * 2
        return [
            *({"user": user} for user in users[:6]),
            {},
            {"user": "stranger"},
            {"user": "stranger", "user_attributes": {"club": TASTES[0], "age": 30}},
            {"history": items[:1]},
            {"history": items[:-3]},
            {"history": items},
            {"history": ["no such item"]},
            {"history": [{"item": items[0], "type": "dislike"}]},
            {"history": [{"item": items[0], "value": 1e15}, {"item": items[1], "value": 1e-30}]},
            {"user": users[0], "history": ignored},
            {"user": users[0], "k": 1000},
            {"user": users[0], "k": 3, "exclude": items[::2]},
            {"user": users[0], "filter": {"category": TASTES[1]}},
            {"user": users[0], "filter": {"category": "nothing"}},
            {"user": users[1], "allow": items[:4]},
            {"user": users[1], "candidates": items[:1]},
            {"user": users[1], "candidates": items[:30], "k": 30},
        ]

    def answers(self, harness: Harness) -> list[list[tuple[str, float]]]:
        return [harness.scored(**request) for request in self.requests()]

    def assert_sound(self, harness: Harness, world: World, request: Record) -> None:
        slate, eligible = harness.scored(**request), _eligible(world, request)
        ids = {id for id, _ in slate}
        assert len(ids) == len(slate), f"an item is served twice for {request}"
        assert ids <= eligible, f"{ids - eligible} are not eligible for {request}"
        assert all(math.isfinite(score) for _, score in slate), f"a score is not finite for {request}"
        due = min(request.get("k", 10), len(eligible))
        assert self.drops or len(ids) == due, f"{len(ids)} items and not {due} for {request}"

    def assert_same_answers(self, other: Harness, when: str) -> None:
        for request in self.requests():
            first, second = self.harness.scored(**request), other.scored(**request)
            assert first == second, f"{when}, {request} gets {second[:3]} and not {first[:3]}"

    def test_results_are_unique_eligible_finite_and_as_many_as_can_be_had(self) -> None:
        for request in self.requests():
            self.assert_sound(self.harness, self.world, request)

    def test_a_short_slate_is_the_start_of_a_long_one(self) -> None:
        for user in list(self.world.users)[:6]:
            short, long = (self.harness.scored(user=user, k=k) for k in (2, 5))
            assert short == long[:2], f"{user} gets {short} at k = 2, and {long} at k = 5"

    def test_pages_do_not_repeat_and_come_to_an_end(self) -> None:
        allowed, served, token = list(self.world.items)[:6], [], None
        for _ in range(4):
            page = self.harness.rank(
                history=list(self.world.items)[-3:], allow=allowed, k=2, page_token=token
            )
            served += [item.id for item in page]
            if not (token := page.next_page_token):
                break
        assert not token and len(set(served)) == len(served), f"the pages were {served}"
        assert self.drops or sorted(served) == allowed, f"the pages were {served}"

    def test_explanations_add_up_to_the_scores_that_are_served(self) -> None:
        for request in self.requests():
            whys = self.harness.client.explain(**self.harness.stages, **request)
            assert not whys.warnings, f"{whys.warnings} for {request}"
            assert [(why.id, why.score) for why in whys] == self.harness.scored(**request), request
            for why in whys:
                parts = [why.baseline, *(part.value for part in why.contributions)]
                error = abs(sum(parts) - why.score)
                assert error <= 1e-4 * sum(map(abs, parts)), f"{why.id} scores {why.score}, from {parts}"

    def test_answers_are_the_same_after_a_restart(self) -> None:
        self.answers(self.harness)  # so that anything it remembers of requests would show
        with self.harness.restarted() as restarted:
            self.assert_same_answers(restarted, "after a restart")

    def test_threads_get_the_answers_that_one_caller_gets(self) -> None:
        requests, alone, interval = (
            self.requests() * 2,
            self.answers(self.harness) * 2,
            sys.getswitchinterval(),
        )
        sys.setswitchinterval(1e-5)
        try:
            with ThreadPoolExecutor(4) as pool:
                together = list(pool.map(lambda request: self.harness.scored(**request), requests))
        finally:
            sys.setswitchinterval(interval)
        assert together == alone, "concurrent requests changed each other's answers"

    def test_tiny_data_trains_and_serves(self) -> None:
        with self.trained_on(world := World.tiny()) as harness:
            for request in () if self.unfit(harness) or self.needs_more() else ({}, {"user": "user-0"}):
                self.assert_sound(harness, world, request)

    def needs_more(self) -> bool:
        """Whether it may rightly refuse to serve on data that has no attributes."""
        return False

    def test_extreme_and_missing_attributes_do_not_poison_it(self) -> None:
        world = self.planted(users=60)
        for number, attributes in enumerate(world.items.values()):
            attributes |= {"price": (0, 1e9, -1e9, None)[number % 4], "constant": 1}
        world.items["bare"], world.users["user-000"] = {"category": TASTES[0]}, {"age": 1e9}
        with self.trained_on(world) as harness:
            for request in ({"user": "user-000", "k": 1000}, {"history": ["bare"]}):
                self.assert_sound(harness, world, request)

    def test_a_hidden_item_goes_at_once(self) -> None:
        with self.harness.restarted() as harness:
            for request in ({"user": "user-000"}, {}):
                first = harness.ids(**request)[0]
                harness.client.patch_items([{"item": first, "hidden": True}])
                served = harness.ids(**request)
                assert first not in served and (self.drops or len(served) == 10), f"{request} gets {served}"

    def test_items_newer_than_the_training_are_scored_and_can_be_in_a_history(self) -> None:
        world, old = self.planted(), next(iter(self.world.items))
        world.items |= {"like-an-old-one": world.items[old], "novel": {"category": "unheard of", "pages": 9}}
        world.items["undescribed"] = {}
        world.events += [{"user": "user-000", "item": "novel"}, {"user": "newcomer", "item": "undescribed"}]
        with self.harness.restarted() as harness:
            harness.client.upsert_items(
                {"item": id, **world.items[id]} for id in ("like-an-old-one", "novel", "undescribed")
            )
            harness.client.record(world.events[-2:])
            for request in (
                {"user": "user-000", "k": 1000},
                {"user": "newcomer"},
                {"history": ["like-an-old-one"]},
                {"user": "user-001", "candidates": ["novel", "undescribed", old]},
            ):
                self.assert_sound(harness, world, request)
                assert not harness.client.explain(**harness.stages, **request).warnings, request

    def test_dislikes_never_attract(self) -> None:
        gained = 0
        for liked, disliked in zip(TASTES, TASTES[1:] + TASTES[:1], strict=True):
            history, unwanted = self.world.items_of(liked)[:2], self.world.items_of(disliked)
            dislikes = [{"item": item, "rating": 1} for item in unwanted[:8]]
            before = self.harness.ids(history=history, exclude=unwanted[:8])
            after = self.harness.ids(history=[*history, *dislikes])
            gained += len({*after} & {*unwanted}) - len({*before} & {*unwanted})
        assert gained <= len(TASTES), f"disliking items brought {gained} more of their kind"


def _eligible(world: World, request: Record) -> set[str]:
    """Worked out from the raw data, without the engine."""
    items = world.items.keys() | {event["item"] for event in world.events}
    if "candidates" in request:
        return set(request["candidates"])
    if "filter" in request:
        items = set(world.items_of(request["filter"]["category"]))
    history = [entry if isinstance(entry, dict) else {"item": entry} for entry in request.get("history", ())]
    seen = world.seen_by(request.get("user")) | {e["item"] for e in history if e.get("type") != "impression"}
    return items.intersection(request.get("allow", items)) - seen - set(request.get("exclude", ()))
