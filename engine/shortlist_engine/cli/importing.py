"""`shortlist import`."""

import gc
from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict, Unpack

import typer
from typer.models import OptionInfo

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, names
from shortlist_engine.cli.printing import say, show_progress, show_table
from shortlist_engine.errors import InvalidInput, counted

if TYPE_CHECKING:
    import polars as pl

    from shortlist_engine.files import ImportOptions, Report
    from shortlist_engine.store import Side

app = typer.Typer(
    help="Read events, items, users or links from a file, a folder, object storage or a database.",
    no_args_is_help=True,
)


def _flag(name: str, help: str, metavar: str | None = None) -> OptionInfo:
    return typer.Option(name, help=help, metavar=metavar, show_default=False)


def _shared_flags(
    *,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file or folder, or the URL of one or of a database.")
    ],
    columns: Annotated[
        str | None, _flag("--columns", "Name the columns in order; _ skips one.", "A,B,...")
    ] = None,
    map: Annotated[list[str] | None, _flag("--map", "Such as user=CustomerID.", "NAME=COLUMN")] = None,
    part: Annotated[str | None, _flag("--part", "A sheet, or files of a folder or archive.", "NAME")] = None,
    query: Annotated[str | None, _flag("--query", "The SELECT to run on a database.", "SQL")] = None,
    header_line: Annotated[int | None, _flag("--header-line", "The header's line; 0 for none.", "N")] = None,
    separator: Annotated[str | None, _flag("--separator", "Such as ';', '::', tab or space.", "TEXT")] = None,
    encoding: Annotated[str | None, _flag("--encoding", "Such as latin-1 or shift_jis.", "NAME")] = None,
    decimal: Annotated[str | None, _flag("--decimal", "The decimal mark.", "point|comma")] = None,
    dates: Annotated[
        str | None, _flag("--dates", "How times are written.", "dmy|mdy|ymd|seconds|milliseconds|excel")
    ] = None,
    skip_bad_rows: Annotated[bool, _flag("--skip-bad-rows", "Leave out rows that cannot be read.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show how the file is understood; store nothing.")] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Its signature holds the flags that every import takes."""


class _Shared(TypedDict):
    """Those of them that are not passed on to `ImportOptions` as they stand."""

    source: str
    directory: Path
    columns: str | None
    map: list[str] | None


_Since = Annotated[str | None, _flag("--since", "Read only the query's rows that are new by this.", "COLUMN")]


def _with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's flags off its signature, so spell out there what `**shared` stands for."""
    parameters = [*signature(command).parameters.values(), *signature(_shared_flags).parameters.values()]
    vars(command)["__signature__"] = Signature([p for p in parameters if p.kind == p.KEYWORD_ONLY])
    return command


def _import(what: str, shared: _Shared, **own: object) -> None:
    # An import makes many objects and no cycles. Searching them for cycles would take a tenth of its time.
    gc.disable()
    try:
        given = {name: value for name, value in shared.items() if name not in ("source", "directory")}
        given["columns"] = names(shared["columns"]) if shared["columns"] else None
        given["map"] = _pairs("--map", shared["map"])
        _load(what, shared["source"], given | own, shared["directory"])
    finally:
        gc.enable()


def _load(what: str, source: str, given: dict[str, object], directory: Path) -> None:
    from shortlist_engine import files
    from shortlist_engine.cli.health import show_health
    from shortlist_engine.config import parse
    from shortlist_engine.data.health.tally import Tally
    from shortlist_engine.offline import health

    options, tally = parse(files.ImportOptions, given, "import"), Tally()

    def watch(events: "pl.DataFrame") -> None:
        tally.add(events)
        show_progress(f"Read {counted(tally.events, 'events')}. They are stored once all are read.")
        gc.collect(0)

    with opened(directory, create=not options.dry_run) as workspace:
        if what == "events":
            try:
                report = files.import_events(workspace.store, source, options, watch)
            finally:
                show_progress("")
        elif what == "links":
            report = files.import_links(workspace.store, source, options)
        else:
            side: Side = "user" if what == "users" else "item"
            report = files.import_attributes(workspace.store, side, source, options)
        _show(report, options)
        if report.stored and what in ("events", "items"):
            show_health(
                health.of_import(workspace, tally) if what == "events" else health.of_sample(workspace)
            )


@app.command()
@_with_shared_flags
def events(
    *,
    baskets: Annotated[bool, _flag("--baskets", "Each line lists the items of one basket.")] = False,
    sequences: Annotated[bool, _flag("--sequences", "Each line is a user, then their items.")] = False,
    type: Annotated[str | None, _flag("--type", "The type of events that have none.", "NAME")] = None,
    user: Annotated[str | None, _flag("--user", "The user of all, in one person's history.", "ID")] = None,
    anonymous: Annotated[
        str | None, _flag("--anonymous", "The user ids that stand for nobody; _ for none.", "A,B,...")
    ] = None,
    overlap: Annotated[
        str, _flag("--overlap", "What rows with no time are, if they equal stored ones.", "new|repeat")
    ] = "ask",
    since: _Since = None,
    **shared: Unpack[_Shared],
) -> None:
    """Import what users did. Takes user, item and optionally type, rating, value, price, time and group."""
    if baskets and sequences:
        raise InvalidInput("pass either --baskets or --sequences, not both")
    lines = "baskets" if baskets else "sequences" if sequences else None
    nobody = names(anonymous) if anonymous else None
    _import(
        "events", shared, lines=lines, type=type, user=user, anonymous=nobody, overlap=overlap, since=since
    )


_Kinds = Annotated[
    list[str] | None, _flag("--kinds", "One of number, text, list, date, boolean, vector.", "NAME=KIND")
]
_Patch = Annotated[bool, _flag("--patch", "Keep stored attributes that the file does not give.")]


@app.command()
@_with_shared_flags
def items(
    *,
    kinds: _Kinds = None,
    patch: _Patch = False,
    complete: Annotated[
        bool, _flag("--complete", "This is the whole catalogue: hide what it lacks.")
    ] = False,
    force: Annotated[bool, _flag("--force", "With --complete, accept a much shorter feed.")] = False,
    from_orders: Annotated[
        bool | None,
        _flag("--from-orders/--not-from-orders", "Take each item's usual values from order lines."),
    ] = None,
    since: _Since = None,
    **shared: Unpack[_Shared],
) -> None:
    """Import items: an item column, and any attributes."""
    feed = {"complete": complete, "force": force, "from_orders": from_orders}
    _import("items", shared, kinds=_pairs("--kinds", kinds), patch=patch, since=since, **feed)


@app.command()
@_with_shared_flags
def users(
    *, kinds: _Kinds = None, patch: _Patch = False, since: _Since = None, **shared: Unpack[_Shared]
) -> None:
    """Import users: a user column, and any attributes."""
    _import("users", shared, kinds=_pairs("--kinds", kinds), patch=patch, since=since)


@app.command()
@_with_shared_flags
def links(
    *,
    between: Annotated[
        Literal["users", "items"] | None, _flag("--between", "Users, unless the header speaks of items.")
    ] = None,
    both_ways: Annotated[bool, _flag("--both-ways", "Also store each link reversed.")] = False,
    **shared: Unpack[_Shared],
) -> None:
    """Import links between users or between items. The columns are source, target, and weight if any."""
    _import("links", shared, between=between and between.removesuffix("s"), both_ways=both_ways)


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    """From `a=b,c=d`, or from the flag given several times."""
    pairs = {}
    for text in texts or ():
        # A lone pair may name a column that has a comma in it.
        for pair in names(text) if text.count("=") > 1 else [text]:
            name, equals, value = pair.partition("=")
            if not (name and equals):
                raise InvalidInput(f"{flag} takes NAME=VALUE, not {pair!r}")
            pairs[name.strip()] = value.strip()
    return pairs


def _show(report: "Report", options: "ImportOptions") -> None:
    details = [report.format, report.encoding, report.separator and f"separated by {report.separator!r}"]
    say(f"{report.source}: {', '.join(filter(None, details))}")
    show_table(["Column", "Read as", "First value"], report.columns)
    if report.unused:
        say(f"Not used: {', '.join(report.unused)}")
    for note in report.notes:
        say(note)
    if report.skipped:
        say(f"Skipped {counted(report.skipped, 'bad rows')}:")
        for fault in report.faults + ["..."] * (report.skipped > len(report.faults)):
            say(f"  {fault}")
    if options.dry_run:
        say(f"Dry run: read {counted(report.read, report.noun)} and stored nothing.")
        return
    others = {"already stored": report.duplicates, "left out for forgotten users": report.forgotten}
    others["older than keep_days"] = report.expired
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    say(f"Stored {counted(report.stored, report.noun)}{rest}.")
    if report.import_id:
        say(f"To take them out again: shortlist undo-import {report.import_id}")
