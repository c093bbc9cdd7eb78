"""`shortlist import`."""

import gc
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, names
from shortlist_engine.cli.printing import say, show_table
from shortlist_engine.errors import InvalidInput, counted

if TYPE_CHECKING:
    from shortlist_engine.files import ImportOptions, Report
    from shortlist_engine.store import Side

app = typer.Typer(
    help="Read events, items, users or links from a file. CSV, TSV, Parquet or JSON, gzipped or not.",
    no_args_is_help=True,
)


def _flag(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, show_default=False)


def _import(
    what: str,
    own: dict[str, Any],
    /,
    *,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to read.")],
    columns: Annotated[
        str | None, _flag("--columns", "Name the columns in order; _ skips one.", "A,B,...")
    ] = None,
    map: Annotated[list[str] | None, _flag("--map", "Such as user=CustomerID.", "NAME=COLUMN")] = None,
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
    """What every import does. Its keyword parameters are the flags that they all take."""
    shared = {
        "columns": names(columns) if columns else None,
        "map": _pairs("--map", map),
        "header_line": header_line,
        "separator": separator,
        "encoding": encoding,
        "decimal": decimal,
        "dates": dates,
        "skip_bad_rows": skip_bad_rows,
        "dry_run": dry_run,
    }
    # An import makes many objects and no cycles. Searching them for cycles would take a tenth of its time.
    gc.disable()
    try:
        _load(what, file, shared | own, directory)
    finally:
        gc.enable()


def _load(what: str, file: Path, given: dict[str, Any], directory: Path) -> None:
    from shortlist_engine import files
    from shortlist_engine.config import parse

    options = parse(files.ImportOptions, given, "import")
    with opened(directory, create=not options.dry_run) as workspace:
        if what == "events":
            report = files.import_events(workspace.store, file, options)
        elif what == "links":
            report = files.import_links(workspace.store, file, options)
        else:
            side: Side = "user" if what == "users" else "item"
            report = files.import_attributes(workspace.store, side, file, options)
    _show(report, options)


def _with_shared_flags(command: Any) -> Any:
    """Typer reads a command's flags off its signature, so spell out there what `**shared` stands for."""
    parameters = [*signature(command).parameters.values(), *signature(_import).parameters.values()]
    command.__signature__ = Signature([p for p in parameters if p.kind == p.KEYWORD_ONLY])
    return command


@app.command()
@_with_shared_flags
def events(
    *,
    baskets: Annotated[bool, _flag("--baskets", "Each line lists the items of one basket.")] = False,
    sequences: Annotated[bool, _flag("--sequences", "Each line is a user, then their items.")] = False,
    type: Annotated[str | None, _flag("--type", "The type of events that have none.", "NAME")] = None,
    **shared: Any,
) -> None:
    """Import what users did. Takes user, item and optionally type, rating, value, time and group."""
    if baskets and sequences:
        raise InvalidInput("pass either --baskets or --sequences, not both")
    lines = "baskets" if baskets else "sequences" if sequences else None
    _import("events", {"lines": lines, "type": type}, **shared)


@app.command("users", help="Import users: a user column, and any attributes.")
@app.command("items", help="Import items: an item column, and any attributes.")
@_with_shared_flags
def attributes(
    *,
    context: typer.Context,
    kinds: Annotated[
        list[str] | None, _flag("--kinds", "One of number, text, list, date, boolean, vector.", "NAME=KIND")
    ] = None,
    patch: Annotated[bool, _flag("--patch", "Keep stored attributes that the file does not give.")] = False,
    **shared: Any,
) -> None:
    _import(str(context.info_name), {"kinds": _pairs("--kinds", kinds), "patch": patch}, **shared)


@app.command()
@_with_shared_flags
def links(
    *,
    between: Annotated[
        Literal["users", "items"] | None, _flag("--between", "Users, unless the header speaks of items.")
    ] = None,
    both_ways: Annotated[bool, _flag("--both-ways", "Also store each link reversed.")] = False,
    **shared: Any,
) -> None:
    """Import links between users or between items. The columns are source, target, and weight if any."""
    _import("links", {"between": between and between.removesuffix("s"), "both_ways": both_ways}, **shared)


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
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    say(f"Stored {counted(report.stored, report.noun)}{rest}.")
