"""`shortlist import`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, names
from shortlist_engine.cli.printing import say, show_table
from shortlist_engine.errors import InvalidInput

if TYPE_CHECKING:
    from shortlist_engine.files import ImportOptions, Report

app = typer.Typer(
    help="Read events, items, users or links from CSV, TSV, Parquet or JSON Lines, gzipped or not.",
    no_args_is_help=True,
)


def _flag(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, show_default=False)


File = Annotated[Path, typer.Argument(metavar="FILE", help="The file to read.")]
Columns = Annotated[str | None, _flag("--columns", "Name the columns in order; _ leaves one out.", "A,B,...")]
Map = Annotated[
    list[str] | None, _flag("--map", "Say which column holds what: user=CustomerID.", "NAME=COLUMN")
]
HeaderLine = Annotated[int | None, _flag("--header-line", "The line of the header; 0 for none.", "N")]
Separator = Annotated[str | None, _flag("--separator", "Such as ';', '::', tab or space.", "TEXT")]
Encoding = Annotated[str | None, _flag("--encoding", "Such as utf-8, latin-1 or shift_jis.", "NAME")]
Decimal = Annotated[Literal["point", "comma"] | None, _flag("--decimal", "The decimal mark.")]
Dates = Annotated[
    Literal["dmy", "mdy", "ymd", "seconds", "milliseconds", "excel"] | None,
    _flag("--dates", "How times are written."),
]
SkipBadRows = Annotated[bool, _flag("--skip-bad-rows", "Leave out rows that cannot be read, and go on.")]
DryRun = Annotated[bool, _flag("--dry-run", "Show how the file is understood, and store nothing.")]


@app.command()
def events(
    context: typer.Context,
    file: File,
    columns: Columns = None,
    map: Map = None,
    baskets: Annotated[bool, _flag("--baskets", "Each line lists the items of one basket.")] = False,
    sequences: Annotated[
        bool, _flag("--sequences", "Each line is a user, then their items in order.")
    ] = False,
    type: Annotated[str | None, _flag("--type", "The type of events that have none.", "NAME")] = None,
    header_line: HeaderLine = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
    skip_bad_rows: SkipBadRows = False,
    dry_run: DryRun = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Import what users did: user, item and optionally type, rating, value, time and group."""
    from shortlist_engine.files import import_events
    from shortlist_engine.workspace import Workspace

    if baskets and sequences:
        raise InvalidInput("pass either --baskets or --sequences, not both")
    options = _options(context, lines="baskets" if baskets else "sequences" if sequences else None)
    with Workspace(directory) as workspace:
        _show(import_events(workspace.store, file, options), options)


@app.command("users", help="Import users: a user column, and any attributes.")
@app.command("items", help="Import items: an item column, and any attributes.")
def attributes(
    context: typer.Context,
    file: File,
    columns: Columns = None,
    map: Map = None,
    kinds: Annotated[
        list[str] | None,
        _flag("--kinds", "Set a kind: number, text, list, date, boolean or vector.", "NAME=KIND"),
    ] = None,
    patch: Annotated[bool, _flag("--patch", "Keep stored attributes that the file does not give.")] = False,
    header_line: HeaderLine = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
    skip_bad_rows: SkipBadRows = False,
    dry_run: DryRun = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    from shortlist_engine.files import import_attributes
    from shortlist_engine.workspace import Workspace

    options = _options(context, kinds=_pairs("--kinds", kinds))
    with Workspace(directory) as workspace:
        side: Any = str(context.info_name).removesuffix("s")
        _show(import_attributes(workspace.store, side, file, options), options)


@app.command()
def links(
    context: typer.Context,
    file: File,
    columns: Columns = None,
    map: Map = None,
    between: Annotated[
        Literal["users", "items"] | None, _flag("--between", "Users, unless the header speaks of items.")
    ] = None,
    both_ways: Annotated[bool, _flag("--both-ways", "Also store each link reversed.")] = False,
    header_line: HeaderLine = None,
    separator: Separator = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    skip_bad_rows: SkipBadRows = False,
    dry_run: DryRun = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Import links between users or between items: source, target and optionally weight."""
    from shortlist_engine.files import import_links
    from shortlist_engine.workspace import Workspace

    options = _options(context, between=between and between.removesuffix("s"))
    with Workspace(directory) as workspace:
        _show(import_links(workspace.store, file, options), options)


def _options(context: typer.Context, **converted: Any) -> ImportOptions:
    """The command's flags that are named as options are passed on as they are."""
    from shortlist_engine.config import parse
    from shortlist_engine.files import ImportOptions

    flags = {name: value for name, value in context.params.items() if name in ImportOptions.model_fields}
    flags["columns"] = names(flags["columns"]) if flags["columns"] else None
    flags["map"] = _pairs("--map", flags["map"])
    return parse(ImportOptions, flags | converted, "import")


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


def _show(report: Report, options: ImportOptions) -> None:
    from shortlist_engine.files.report import counted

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
