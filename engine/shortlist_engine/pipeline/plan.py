"""Which components answer a request: a named pipeline, with the request's own choices on top."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from shortlist_engine.api import Component, Generator, Mask, Ranker, Rule
from shortlist_engine.config import Config, PipelineConfig
from shortlist_engine.errors import InvalidInput, NotReady, unknown
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.request import PipelineChoice
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.registry.instances import instances
from shortlist_engine.registry.plugins import PluginRegistry

log = logging.getLogger(__name__)

DEPTH = 100  # how many candidates a generator gives when nothing says otherwise
_KEPT_PLANS = 64

_LIVE = {
    "trending": PipelineConfig(generators=["trending"], rankers=[], params={"trending": {"mode": "rising"}}),
    "new_in": PipelineConfig(generators=["popular"], rankers=[], params={"popular": {"mode": "newest"}}),
    "buy_again": PipelineConfig(
        generators=["repeats"], params={"repeats": {"mode": "bought"}}, allow_repeats=True, fill=False
    ),
    "recently_viewed": PipelineConfig(
        generators=["repeats"],
        rankers=[],
        params={"repeats": {"mode": "viewed"}},
        allow_repeats=True,
        fill=False,
    ),
}

_Component = TypeVar("_Component", bound=Component)


@dataclass(frozen=True)
class Plan:
    depths: Mapping[str, int]  # the generators that propose, and how many each gives
    generators: Mapping[str, Stage[Generator]]  # all of them, since any may be a signal
    rankers: Sequence[Stage[Ranker]] = ()
    rules: Sequence[Stage[Rule]] = ()
    filters: tuple[str, ...] = ()  # as JSON text
    allow_repeats: bool = False
    user_history: bool = True
    name: str = "default"
    fill: bool = True
    for_everyone: bool = False  # it asks for what everyone takes, which is then no fallback
    trained: Mask | None = None  # see `ScoreCache`

    @classmethod
    def of(cls, model: Model, depths: Mapping[str, int], rankers: Sequence[Stage[Ranker]] = ()) -> Self:
        """The default pipeline's rankers read the generators as these plans do."""
        return cls(depths, model.generators, rankers, trained=_trained(model))

    def on(self, model: Model) -> Self:
        """The same plan with another copy of the model's generators."""
        stages = self.generators.items()
        return replace(
            self, generators={n: replace(each, component=model.generators[n].component) for n, each in stages}
        )

    @property
    def alone(self) -> Stage[Generator] | None:
        """The generator whose own order is the answer, if there is one."""
        lone = len(self.depths) == 1 and not self.rankers and not self.rules
        return self.generators[next(iter(self.depths))] if lone else None

    def depths_for(self, k: int) -> Mapping[str, int]:
        """A score may depend on the other candidates, so k changes the pool only when it could not be met."""
        return dict.fromkeys(self.depths, k) if self.alone or k > max(self.depths.values()) else self.depths


class Planner:
    """Rules and pipelines need no training, so they come from the config as it is now."""

    def __init__(self, config: Config, registry: PluginRegistry) -> None:
        rules = instances(config, registry, "rule")
        self._rules: dict[str, Stage[Rule]] = {}
        for name, each in rules.items():
            try:
                self._rules[name] = Stage.of(name, each.plugin.cls({}, each.settings()))
            except Exception as error:
                if each.asked_for:
                    raise
                # It is only installed, and may need settings. That must not stop the others.
                log.warning("rule %s of %s cannot start as it is", name, each.plugin.package, exc_info=error)
        self._usual_rules = [name for name, each in rules.items() if each.asked_for]
        self._configured = config.pipelines

    def pipelines(self, model: Model) -> dict[str, PipelineConfig]:
        def about_the_page(own: str, *stand_ins: str) -> PipelineConfig:
            trained = [own] if own in model.generators else [n for n in stand_ins if n in model.generators]
            return PipelineConfig(generators=trained or None, rankers=[], user_history=False)

        variety = [name for name in ("fatigue", "freshness", "diversity") if name in self._rules]
        ready = {
            "default": PipelineConfig(),
            "fast": PipelineConfig(generators=[model.defaults.fast], rankers=[]),
            "home": PipelineConfig(
                rules=[*(n for n in variety if n not in self._usual_rules), *self._usual_rules]
            ),
            "similar_items": about_the_page("substitutes", "item_knn", "wmf", "content"),
            "bought_together": about_the_page("complements", "association", "item_knn"),
        }
        for name, pipeline in _LIVE.items():
            [needed] = pipeline.generators or []
            # A config's pipeline of that name with generators of its own has nothing to do with this one.
            if needed in model.generators and not self._configured.get(name, PipelineConfig()).generators:
                built_in = model.generators[needed].component.name == needed  # and not a config's instance
                ready[name] = pipeline if built_in else pipeline.model_copy(update={"params": {}})
        if everyones := [name for name, stage in model.generators.items() if not stage.component.personal]:
            ready["fallback"] = PipelineConfig(generators=everyones[:1], rankers=[])
        for name, given in self._configured.items():
            ready[name] = ready.get(name, PipelineConfig()).model_copy(
                update=given.model_dump(exclude_unset=True)
            )
        return ready

    def plan(self, model: Model, choice: PipelineChoice) -> Plan:
        if (plan := model.plans.get((self, choice))) is None:
            if len(model.plans) >= _KEPT_PLANS:
                model.plans.clear()
            plan = model.plans[self, choice] = self._resolve(model, choice)
        return plan

    def _resolve(self, model: Model, choice: PipelineChoice) -> Plan:
        name, pipelines = choice.name or "default", self.pipelines(model)
        if name not in pipelines:
            if name in _LIVE:
                needed = ", ".join(_LIVE[name].generators or ())
                raise NotReady(
                    f"the pipeline {name} needs the generator {needed}; run `shortlist train` with it"
                )
            raise unknown("pipeline", name, pipelines)
        lists = {role: getattr(choice, role) for role in ("generators", "rankers", "rules")}
        pipeline = pipelines[name].model_copy(
            update={r: names for r, names in lists.items() if names is not None}
        )

        params: dict[str, dict[str, object]] = {
            each: {} for each in (*model.generators, *model.rankers, *self._rules)
        }
        for component, values in (*pipeline.params.items(), *json.loads(choice.params or "{}").items()):
            if component not in params:
                raise unknown("component in params:", component, params)
            if not isinstance(values, dict):
                raise InvalidInput(f"the parameters of {component} must be an object of names and values")
            params[component] |= values

        def given(stages: Mapping[str, Stage[_Component]]) -> dict[str, Stage[_Component]]:
            return {each: stage.given(params[each]) for each, stage in stages.items()}

        usual, generators = model.defaults.candidates, given(model.generators)
        proposers = _picked("generator", pipeline.generators, list(usual), generators)
        if not proposers:
            raise InvalidInput(f"name at least one generator; valid: {', '.join(generators)}")
        rules = _picked("rule", pipeline.rules, self._usual_rules, given(self._rules))
        rankers = _picked("ranker", pipeline.rankers, model.defaults.rankers, given(model.rankers))
        return Plan(
            name=name,
            depths={
                stage.name: pipeline.candidates
                or (usual[stage.name] if pipeline.generators is None else DEPTH)
                for stage in proposers
            },
            generators=generators,
            rankers=rankers,
            rules=sorted(rules, key=lambda stage: not stage.component.leads),
            filters=(json.dumps(pipeline.filter, default=str),) if pipeline.filter else (),
            allow_repeats=pipeline.allow_repeats,
            user_history=pipeline.user_history,
            fill=pipeline.fill,
            for_everyone=name in _LIVE and not any(stage.component.personal for stage in proposers),
            trained=_trained(model) if any(stage.component.learned for stage in rankers) else None,
        )


def _trained(model: Model) -> Mask | None:
    """Where a live signal gives new items their neighbours, slow generators are read as they were trained.

    The replay that taught the rankers had no fold-ins of new items, so this keeps their features the same.
    """
    stages = (model.generators[signal.generator] for signal in model.features.signals.values())
    live = any(stage.follows and stage.component.personal for stage in stages)
    return model.trained if live and not model.trained.all() else None


def _picked(
    role: str, names: Sequence[str] | None, usual: Sequence[str], stages: Mapping[str, Stage[_Component]]
) -> list[Stage[_Component]]:
    for each in names or ():
        if each not in stages:
            raise unknown(role if role == "rule" else f"or untrained {role}", each, stages)
    if names and len(set(names)) < len(names):
        raise InvalidInput(f"a {role} is named twice")
    return [stages[each] for each in (usual if names is None else names)]
