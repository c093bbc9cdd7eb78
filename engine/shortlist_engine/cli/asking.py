"""`shortlist recommend` and `shortlist explain`. They need no server."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shortlist_engine import limits
from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import (
    DEFAULT_DIRECTORY,
    AsJson,
    Directory,
    Generators,
    Pipeline,
    Rankers,
    chain,
)
from shortlist_engine.cli.printing import complain, say, show_json, show_table
from shortlist_engine.errors import InvalidInput, ShortlistError

if TYPE_CHECKING:
    from shortlist import Client
    from shortlist.results import Explanation

User = Annotated[str, typer.Argument(metavar="USER")]
Count = Annotated[int, typer.Option("-k", help="How many items the slate holds.")]
Filter = Annotated[
    str | None, typer.Option("--filter", metavar="JSON", help='Such as \'{"price": {"lt": 20}}\'.')
]


def recommend(
    user: User,
    k: Count = 10,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    condition: Filter = None,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show a user's recommendations, each with its reason."""
    options = _options(k, generators, rankers, pipeline, condition)
    with _client(directory) as (client, title):
        slate = client.rank(user, **options)
        explained = slate.ids[: limits.EXPLAINED_ITEMS] if slate else None
        reasons = {why.id: why.sentence for why in client.explain(user, explained, **options)}
        rows = [
            {
                "rank": rank,
                "id": item.id,
                "title": title(item.id),
                "score": item.score,
                "sources": item.sources,
                "reason": reasons.get(item.id, ""),
            }
            for rank, item in enumerate(slate, 1)
        ]
    if as_json:
        about = ("fallback", "fallback_reason", "warnings", "snapshot_id", "recommendation_id")
        show_json({"user": user, "items": rows, **{name: getattr(slate, name) for name in about}})
        return
    for warning in slate.warnings:
        complain(warning, "warning")
    if slate.fallback:
        say(f"A fallback answered: {slate.fallback_reason}.")
    cells = [
        (r["rank"], r["id"], "" if r["title"] == r["id"] else r["title"], f"{r['score']:.4f}", r["reason"])
        for r in rows
    ]
    if cells:
        show_table(("#", "item", "title", "score", "why"), cells, ("#", "score"))
    else:
        say("No item is eligible.")


def explain(
    user: User,
    item: Annotated[str, typer.Argument(metavar="ITEM")],
    k: Count = 10,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    condition: Filter = None,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show why an item is recommended to a user, or why it is not."""
    with _client(directory) as (client, title):
        answer = client.explain(user, [item], **_options(k, generators, rankers, pipeline, condition))
        if as_json:
            show_json(answer.to_dicts()[0])
            return
        if answer.fallback:
            say(f"A fallback answered: {answer.fallback_reason}.")
        show_explanation(answer[0], title)


def show_explanation(why: Explanation, title: Callable[[str], str]) -> None:
    if why.absent_reason:
        say(f"{title(why.id)} is not recommended: {why.absent_reason}.")
    else:
        say(f"{title(why.id)} is number {why.rank}. {why.sentence}")
    if why.sources:
        say(f"Proposed by: {', '.join(why.sources)}")
    if why.causes:
        say(f"Led to by: {', '.join(f'{title(cause.id)} ({cause.share:.0%})' for cause in why.causes)}")
    if why.contributions:
        parts = [
            ("baseline", why.baseline),
            *((part.name, part.value) for part in why.contributions),
            ("score", why.score),
        ]
        say()
        show_table(("part", "value"), [(name, f"{value:+z.4f}") for name, value in parts], ("value",))


def _options(
    k: int, generators: str | None, rankers: str | None, pipeline: str, condition: str | None
) -> dict[str, Any]:
    try:
        parsed = json.loads(condition or "null")
    except ValueError as error:
        raise InvalidInput(f"--filter is not JSON: {error}") from None
    return {
        "k": k,
        "generators": chain(generators),
        "rankers": chain(rankers),
        "pipeline": pipeline,
        "filter": parsed,
    }


@contextmanager
def _client(directory: Path) -> Iterator[tuple[Client, Callable[[str], str]]]:
    """A client, and a way to name items."""
    import shortlist
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.local import local_client

    with opened(directory) as workspace:
        engine = Engine(workspace)
        engine.refresh(warm=False)
        try:
            with local_client(engine) as client:
                yield client, engine.title
        except shortlist.ShortlistError as error:
            raise ShortlistError(str(error)) from None
