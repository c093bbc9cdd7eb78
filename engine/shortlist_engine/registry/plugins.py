"""Finds the installed plugins. One that is broken is reported by name, and the others still work."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Literal

import pluggy

from shortlist_engine.api import API_VERSION, Component, Generator, Ranker, Rule, Settings, hooks
from shortlist_engine.errors import InvalidInput, unknown

Role = Literal["generator", "ranker", "rule"]
ROLES: dict[Role, type[Component]] = {"generator": Generator, "ranker": Ranker, "rule": Rule}
OWN_PACKAGE = "shortlist"


@dataclass(frozen=True)
class Plugin:
    role: Role
    cls: Any  # a subclass of the role's class
    package: str
    version: str

    @property
    def summary(self) -> str:
        return inspect.cleandoc(self.cls.__doc__ or "").partition("\n")[0]


class PluginRegistry:
    def __init__(self, extra: Iterable[type[Component]] = ()) -> None:
        """`extra` adds classes that no package offers, as in a notebook or a test."""
        self.plugins: dict[str, Plugin] = {}
        self.problems: list[str] = []
        # The built-ins come first, so that a clash never takes one away.
        found = [
            (point.dist.name, point.dist.version, point)
            for point in entry_points(group=hooks.GROUP)
            if point.dist
        ]
        for package, version, point in sorted(found, key=lambda f: (f[0] != OWN_PACKAGE, f[0], f[2].name)):
            try:
                offered = [Plugin(role, cls, package, version) for role, cls in _offered(point.load())]
            except (Exception, SystemExit) as error:
                self.problems.append(
                    f"{package} ({point.name}) failed to load: {type(error).__name__}: {error}"
                )
                continue
            for plugin in offered:
                self._add(plugin)
        for cls in extra:
            role: Role = next((role for role, base in ROLES.items() if issubclass(cls, base)), "generator")
            if all(plugin.cls is not cls for plugin in self.plugins.values()):
                self._add(Plugin(role, cls, cls.__module__.partition(".")[0], ""))

    def of(self, role: Role) -> Mapping[str, Plugin]:
        return {name: plugin for name, plugin in self.plugins.items() if plugin.role == role}

    def get(self, role: Role, name: str) -> Plugin:
        if name not in self.of(role):
            raise self.unknown(f"{role} plugin", name, self.of(role))
        return self.plugins[name]

    def unknown(self, what: str, name: str, valid: Iterable[str]) -> InvalidInput:
        """The error for a name that is not valid, with the plugins that failed, since it may be one's."""
        return InvalidInput(". ".join([str(unknown(what, name, valid)), *self.problems]))

    def _add(self, plugin: Plugin) -> None:
        if fault := self._fault(plugin):
            label = getattr(plugin.cls, "name", None) or getattr(plugin.cls, "__name__", plugin.cls)
            self.problems.append(f"{plugin.role} {label} of {plugin.package} was left out: {fault}")
        else:
            self.plugins[plugin.cls.name] = plugin

    def _fault(self, plugin: Plugin) -> str | None:
        cls, base = plugin.cls, ROLES[plugin.role]
        if not (inspect.isclass(cls) and issubclass(cls, base)):
            return f"it is not a subclass of {base.__name__}"
        if cls.api_version != API_VERSION:
            return f"it targets plugin API {cls.api_version}, and this is API {API_VERSION}"
        if not isinstance(getattr(cls, "name", None), str):
            return "it has no name"
        if not cls.name.replace("-", "_").isidentifier():
            return "its name may hold only letters, digits, _ and -"
        if not all(inspect.isclass(each) and issubclass(each, Settings) for each in (cls.Config, cls.Params)):
            return "its Config and Params must be subclasses of Settings"
        if inspect.isabstract(cls):
            return f"it does not implement {', '.join(sorted(cls.__abstractmethods__))}"
        if cls.name in self.plugins:
            return f"{self.plugins[cls.name].package} already has a plugin of that name"
        return None


def _offered(module: object) -> list[tuple[Role, object]]:
    """Call one package's hooks. It gets a manager of its own, since a failed `register` is not undone."""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    return [
        (role, cls)
        for role in ROLES
        for classes in getattr(manager.hook, f"shortlist_{role}s")()
        for cls in classes
    ]
