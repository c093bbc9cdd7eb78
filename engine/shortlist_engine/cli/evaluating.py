"""`shortlist evaluate` and `shortlist tune`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, AsJson, Directory, names
from shortlist_engine.cli.printing import say, show_json, show_table
from shortlist_engine.cli.training import Shown
from shortlist_engine.errors import InvalidInput

Only = Annotated[str | None, typer.Option(metavar="A,B", help="Just these components.")]


def evaluate(
    split: Annotated[
        Literal["replay", "next-basket", "next-click", "time", "last", "random"] | None,
        typer.Option(help="Which events to hold out, and when to ask. Default: replay."),
    ] = None,
    repeats: Annotated[
        bool | None,
        typer.Option(help="Count items that the user took before. Default: for next-basket and next-click."),
    ] = None,
    share: Annotated[
        float | None, typer.Option(help="How much to hold out by time or at random. Default: 0.2.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Train on everything stored, and test on these events."),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The test file's columns, as for import.")
    ] = None,
    lines: Annotated[
        bool, typer.Option("--sequences", help="Each line of the test file is a user, then their items.")
    ] = False,
    k: Annotated[int, typer.Option("-k", help="How many items of each slate count.")] = 10,
    only: Only = None,
    users: Annotated[int, typer.Option(help="Ask at most so many questions; 0 for all.")] = 5000,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Compare pipelines on held-out events. It trains on the others; what is served does not change."""
    from shortlist_engine.config import parse
    from shortlist_engine.files import ImportOptions, read_events
    from shortlist_engine.offline.evaluation.evaluate import evaluate as run
    from shortlist_engine.offline.evaluation.options import EvaluationOptions

    given = {
        "split": split,
        "repeats": repeats,
        "share": share,
        "k": k,
        "only": only and names(only),
        "users": users,
    }
    options = parse(EvaluationOptions, given, "evaluate")
    if (columns or lines) and not test:
        raise InvalidInput("--columns and --sequences describe a test file; give one with --test")
    layout = ImportOptions(columns=names(columns) if columns else None, lines="sequences" if lines else None)
    events = read_events(test, layout)[0] if test else None
    with opened(directory) as workspace:
        evaluation = run(workspace, options, events, reporter=None if as_json else Shown())
    if as_json:
        show_json(evaluation.model_dump())
        return
    header, cells = evaluation.table()
    # A narrow terminal gets the metrics a few at a time, so that no number is broken across lines.
    room = shutil.get_terminal_size().columns - max(len(row[0]) for row in cells) - 12
    step = max(room // 17, 1) if sys.stdout.isatty() else len(header)
    for at in range(2, len(header), step):
        names_row, *rows = ([*row[:2], *row[at : at + step]] for row in (header, *cells))
        say()
        show_table(names_row, rows, header[2:])
    say()
    for line in evaluation.summary():
        say(line)


def tune(
    budget: Annotated[str, typer.Option(metavar="TIME", help="Such as 90s, 10m or 2h.")] = "10m",
    only: Only = None,
    trials: Annotated[int, typer.Option(min=1, help="At most so many for each component.")] = 200,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Search, but write nothing.")] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Search for better settings. Those that beat the defaults are written to shortlist.toml."""
    from shortlist_engine.config import FILE
    from shortlist_engine.offline.tuning.budget import Budget, seconds_in

    clock = Budget(seconds_in(budget))  # before the slow imports, which count too

    from shortlist_engine.offline.tuning.tune import tune as search
    from shortlist_engine.offline.tuning.writing import write_settings

    improved = False
    with opened(directory) as workspace:
        say(f"Searching for up to {budget}. Scores are NDCG@20, for users whom the search did not see.")
        for finding in search(workspace, clock, None if only is None else names(only), trials):
            say(finding)
            if not dry_run:
                write_settings(directory, finding)
            improved |= bool(finding.settings)
    if not improved:
        say("Nothing clearly beat the defaults, so nothing was written.")
    elif dry_run:
        say("Dry run: nothing was written.")
    else:
        say(f"Wrote these settings to {directory / FILE}. Run `shortlist train` to serve with them.")
