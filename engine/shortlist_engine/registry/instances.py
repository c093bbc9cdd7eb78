"""The components that a config asks for, each with its checked settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shortlist_engine.api import Settings
from shortlist_engine.config import FILE, Config, parse
from shortlist_engine.errors import InvalidInput
from shortlist_engine.registry.plugins import Plugin, PluginRegistry, Role

FALLBACK = "fallback"
RESERVED_NAMES = (FALLBACK, "default", "none")
_MOST_GENERATORS = 32  # an item's sources are the bits of one integer, with room for rules


@dataclass(frozen=True)
class Instance:
    name: str
    plugin: Plugin
    given: Mapping[str, object]  # the settings in the config
    asked_for: bool  # by name, and not just by default

    def settings(self, chosen: Mapping[str, object] | None = None) -> Settings:
        """What the config gives is used as given; `chosen` fills in what it leaves open."""
        where = f"{FILE} [{self.plugin.role}s.{self.name}]"
        return parse(self.plugin.cls.Config, {**(chosen or {}), **self.given}, where)


def instances(config: Config, registry: PluginRegistry, role: Role) -> dict[str, Instance]:
    """Each installed plugin under its own name, then the config's. `enabled = false` removes one."""
    found = {name: Instance(name, plugin, {}, False) for name, plugin in registry.of(role).items()}
    for name, section in getattr(config, f"{role}s").items():
        if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII) or name in RESERVED_NAMES:
            raise InvalidInput(
                f"{FILE}: {name!r} cannot name a {role}; use letters, digits, _ and -,"
                f" and none of {', '.join(map(repr, RESERVED_NAMES))}"
            )
        given = dict(section)
        plugin, enabled = str(given.pop("plugin", name)), given.pop("enabled", True)
        if not isinstance(enabled, bool):
            raise InvalidInput(f"{FILE} [{role}s.{name}]: enabled is true or false")
        found.pop(name, None)
        if enabled:
            found[name] = Instance(name, registry.get(role, plugin), given, True)
            found[name].settings()
    return found


def to_train(config: Config, registry: PluginRegistry, only: Sequence[str] | None = None) -> list[Instance]:
    """The generators and rankers to fit, with every setting checked before any work starts."""
    generators, rankers, rules = (
        instances(config, registry, role) for role in ("generator", "ranker", "rule")
    )
    if twice := generators.keys() & rankers.keys() | (generators.keys() | rankers.keys()) & rules.keys():
        raise InvalidInput(f"{FILE}: {min(twice)!r} names two components; rename one")
    known = generators | rankers
    if only is None:
        chosen = [each for each in known.values() if each.asked_for or each.plugin.cls.default]
    else:
        for name in only:
            if name not in known:
                raise registry.unknown("component", name, known)
        chosen = [Instance(name, known[name].plugin, known[name].given, True) for name in dict.fromkeys(only)]
    if not 0 < sum(each.plugin.role == "generator" for each in chosen) <= _MOST_GENERATORS:
        raise InvalidInput(
            f"train from 1 to {_MOST_GENERATORS} generators; there are {', '.join(generators)}"
        )
    return chosen
