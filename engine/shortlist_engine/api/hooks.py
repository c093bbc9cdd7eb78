"""The pluggy hooks. They only list classes, and none runs during a request."""

from collections.abc import Iterable

import pluggy

from shortlist_engine.api.components import Generator, Ranker, Rule

GROUP = "shortlist"
hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@hookspec
def shortlist_generators() -> Iterable[type[Generator]]:
    """The generators that a package offers."""
    return ()


@hookspec
def shortlist_rankers() -> Iterable[type[Ranker]]:
    """The rankers that a package offers."""
    return ()


@hookspec
def shortlist_rules() -> Iterable[type[Rule]]:
    """The rules that a package offers."""
    return ()
