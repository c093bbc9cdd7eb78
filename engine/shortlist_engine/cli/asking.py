"""`shortlist recommend`, `page` and `explain`. They need no server."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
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
from shortlist_engine.errors import InvalidInput, ShortlistError, quoted

if TYPE_CHECKING:
    from shortlist import Client
    from shortlist.queries import RankOptions, Row
    from shortlist.results import Explanation, Slate
    from shortlist_engine.serving.engine import Engine

_CATEGORY = re.compile("categor|genre|department|product.?type", re.IGNORECASE)
_ABOUT = ("fallback", "fallback_reason", "matches", "warnings", "snapshot_id", "recommendation_id")

User = Annotated[str, typer.Argument(metavar="USER")]
Count = Annotated[int, typer.Option("-k", help="How many items the slate holds.")]
Filter = Annotated[
    str | None, typer.Option("--filter", metavar="JSON", help='Such as \'{"price": {"lt": 20}}\'.')
]
Text = Annotated[str | None, typer.Option("--text", help="Words to search for.")]
History = Annotated[
    str | None, typer.Option("--history", metavar="A,B", help="A session, a cart or the item on the page.")
]
Repeats = Annotated[bool, typer.Option("--allow-repeats", help="Let in items that the user has taken.")]
UserOrGuest = Annotated[str, typer.Argument(metavar="[USER]", help="Default: a guest.", show_default=False)]


def recommend(
    user: UserOrGuest = "",
    k: Count = 10,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    condition: Filter = None,
    text: Text = None,
    history: History = None,
    allow_repeats: Repeats = False,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show a user's recommendations or search results, each with its reason."""
    options = _options(k, generators, rankers, pipeline, condition, text, history, allow_repeats)
    with _client(directory) as (client, engine):
        slate = client.rank(user, **options)
        explained = slate.ids[: limits.EXPLAINED_ITEMS] if slate else None
        reasons = {why.id: why.sentence for why in client.explain(user, explained, **options)}
        rows = [
            {
                "rank": rank,
                "id": item.id,
                "title": engine.title(item.id),
                "score": item.score,
                "sources": item.sources,
                "reason": reasons.get(item.id, ""),
            }
            for rank, item in enumerate(slate, 1)
        ]
    if as_json:
        show_json({"user": user, "items": rows, **{name: getattr(slate, name) for name in _ABOUT}})
        return
    _warn(slate)
    if slate.fallback:
        say(f"A fallback answered: {slate.fallback_reason}.")
    cells = [
        (r["rank"], r["id"], "" if r["title"] == r["id"] else r["title"], f"{r['score']:.4f}", why)
        for r, item in zip(rows, slate, strict=True)
        for why in [f"Filler. {r['reason']}" if item.filler and not slate.fallback else r["reason"]]
    ]
    if cells:
        show_table(("#", "item", "title", "score", "why"), cells, ("#", "score"))
    else:
        say("No item is eligible.")


def page(
    user: UserOrGuest = "",
    rows: Annotated[
        list[str] | None,
        typer.Option(
            "--row",
            metavar="NAME|JSON",
            help='A pipeline, or such as \'{"by": "category", "k": 4}\'. Repeat it. Default: a home page.',
        ),
    ] = None,
    condition: Filter = None,
    history: History = None,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show a page of several rows, with no item twice."""
    given = [_row(text) for text in rows or ()]
    with _client(directory) as (client, engine):
        given = given or home_rows(engine)
        slates = client.page(user, given, filter=_json("--filter", condition), history=chain(history))
        if as_json:
            show_json([_described(slate, engine.title) for slate in slates])
        else:
            show_page(given, slates, engine.title)


def home_rows(engine: Engine) -> list[Row]:
    """A usual home page, less the rows that this snapshot cannot fill."""
    model = engine.live.read("").model
    labelled = (name for name, column in model.catalogue.attributes.items() if column.labelled)
    grouped: list[Row] = [{"by": name} for name in labelled if _CATEGORY.search(name)]
    rows: list[Row] = [{"pipeline": "buy_again"}, {"pipeline": "home"}, *grouped[:1]]
    rows += [{"pipeline": "trending"}, {"pipeline": "new_in"}]
    ready = engine.planner.pipelines(model)
    return [{**row, "k": 4} for row in rows if row.get("pipeline", "default") in ready]


def show_page(rows: Sequence[Row], slates: Sequence[Slate], title: Callable[[str], str]) -> None:
    lines = []
    for slate in slates:
        _warn(slate)
        heading = f"{slate.by}: {slate.value}" if slate.by else rows[slate.row].get("pipeline") or "default"
        titles = [title(item.id) + " (filler)" * (item.filler and not slate.fallback) for item in slate]
        lines.append((heading + " (a fallback)" * slate.fallback, "; ".join(titles) or "(none)"))
    show_table(("row", "items"), lines)


def explain(
    user: User,
    item: Annotated[str, typer.Argument(metavar="ITEM")],
    k: Count = 10,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    condition: Filter = None,
    text: Text = None,
    history: History = None,
    allow_repeats: Repeats = False,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show why an item is recommended to a user, or why it is not."""
    options = _options(k, generators, rankers, pipeline, condition, text, history, allow_repeats)
    with _client(directory) as (client, engine):
        answer = client.explain(user, [item], **options)
        if as_json:
            show_json(answer.to_dicts()[0])
            return
        if answer.fallback:
            say(f"A fallback answered: {answer.fallback_reason}.")
        show_explanation(answer[0], engine.title)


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


def _described(slate: Slate, title: Callable[[str], str]) -> dict[str, object]:
    items = [{"id": i.id, "title": title(i.id), "score": i.score, "sources": i.sources} for i in slate]
    return {name: getattr(slate, name) for name in ("row", "by", "value", *_ABOUT)} | {"items": items}


def _warn(slate: Slate) -> None:
    for warning in [*slate.warnings, *(f"unknown item {quoted(id)}" for id in slate.unknown_items)]:
        complain(warning, "warning")


def _options(
    k: int,
    generators: str | None,
    rankers: str | None,
    pipeline: str,
    condition: str | None,
    text: str | None,
    history: str | None,
    allow_repeats: bool,
) -> RankOptions:
    return {
        "k": k,
        "generators": chain(generators),
        "rankers": chain(rankers),
        "pipeline": pipeline,
        "filter": _json("--filter", condition),
        "text": text,
        "history": chain(history),
        "allow_repeats": allow_repeats or None,
    }


def _row(text: str) -> Row:
    return _json("--row", text) if text.lstrip().startswith("{") else {"pipeline": text}


def _json(option: str, text: str | None) -> Any:
    """The SDK checks its shape."""
    try:
        return json.loads(text or "null")
    except ValueError as error:
        raise InvalidInput(f"{option} is not JSON: {error}") from None


@contextmanager
def _client(directory: Path) -> Iterator[tuple[Client, Engine]]:
    import shortlist
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport.local import local_client

    with opened(directory) as workspace:
        engine = Engine(workspace)
        engine.refresh(warm=False)
        try:
            with local_client(engine) as client:
                yield client, engine
        except shortlist.ShortlistError as error:
            raise ShortlistError(str(error)) from None
