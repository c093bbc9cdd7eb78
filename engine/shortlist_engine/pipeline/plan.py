"""Which components answer a request: a named pipeline, with the request's own choices on top."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shortlist_engine.api import Generator, Ranker, Rule
from shortlist_engine.config import Config, PipelineConfig
from shortlist_engine.errors import InvalidInput, unknown
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.registry.instances import instances
from shortlist_engine.registry.plugins import PluginRegistry

log = logging.getLogger(__name__)

DEPTH = 100  # how many candidates a generator gives when nothing says otherwise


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

    @property
    def alone(self) -> Stage[Generator] | None:
        """The generator whose own order is the answer, if there is one."""
        lone = len(self.depths) == 1 and not self.rankers and not self.rules
        return self.generators[next(iter(self.depths))] if lone else None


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
        def about_the_page(*generators: str) -> PipelineConfig:
            trained = [name for name in generators if name in model.generators]
            return PipelineConfig(generators=trained or None, rankers=[], user_history=False)

        variety = [name for name in ("fatigue", "freshness", "diversity") if name in self._rules]
        ready = {
            "default": PipelineConfig(),
            "fast": PipelineConfig(generators=[model.defaults.fast], rankers=[]),
            "home": PipelineConfig(
                rules=[*(n for n in variety if n not in self._usual_rules), *self._usual_rules]
            ),
            "similar_items": about_the_page("item_knn", "wmf", "content"),
            "bought_together": about_the_page("association", "item_knn"),
        }
        for name, given in self._configured.items():
            ready[name] = ready.get(name, PipelineConfig()).model_copy(
                update=given.model_dump(exclude_unset=True)
            )
        return ready

    def plan(self, model: Model, name: str = "", **choices: Any) -> Plan:
        """`choices` may hold `generators`, `rankers`, `rules` and `params`."""
        name, pipelines = name or "default", self.pipelines(model)
        if name not in pipelines:
            raise unknown("pipeline", name, pipelines)
        params = choices.pop("params", {})
        pipeline = pipelines[name].model_copy(update=choices)

        stages: dict[str, Any] = {**model.generators, **model.rankers, **self._rules}
        for component, values in (*pipeline.params.items(), *params.items()):
            if component not in stages:
                raise unknown("component in params:", component, stages)
            if not isinstance(values, dict):
                raise InvalidInput(f"the parameters of {component} must be an object of names and values")
            stages[component] = stages[component].given(values)

        def pick(
            role: str, names: Sequence[str] | None, usual: Sequence[str], valid: Mapping[str, Any]
        ) -> Any:
            for each in names or ():
                if each not in valid:
                    raise unknown(role if role == "rule" else f"or untrained {role}", each, valid)
            if names and len(set(names)) < len(names):
                raise InvalidInput(f"a {role} is named twice")
            return [stages[each] for each in (usual if names is None else names)]

        usual = model.defaults.candidates
        proposers = pick("generator", pipeline.generators, list(usual), model.generators)
        if not proposers:
            raise InvalidInput(f"name at least one generator; valid: {', '.join(model.generators)}")
        return Plan(
            name=name,
            depths={
                stage.name: pipeline.candidates
                or (usual[stage.name] if pipeline.generators is None else DEPTH)
                for stage in proposers
            },
            generators={each: stages[each] for each in model.generators},
            rankers=pick("ranker", pipeline.rankers, model.defaults.rankers, model.rankers),
            rules=sorted(
                pick("rule", pipeline.rules, self._usual_rules, self._rules),
                key=lambda stage: not stage.component.leads,
            ),
            filters=(json.dumps(pipeline.filter, default=str),) if pipeline.filter else (),
            allow_repeats=pipeline.allow_repeats,
            user_history=pipeline.user_history,
        )
