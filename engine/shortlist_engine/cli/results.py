"""`shortlist results`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, AsJson, Directory
from shortlist_engine.cli.printing import complain, say, show_json, show_table
from shortlist_engine.errors import counted

if TYPE_CHECKING:
    from shortlist_engine.offline.results.report import ExperimentResult, ResultRow, Results

_FIGURES = (
    "slates",
    "clicked",
    "click-through",
    "purchases",
    "revenue",
    "indirect purchases",
    "indirect revenue",
)


def results(
    days: Annotated[int | None, typer.Option(min=1, help="Only the slates of the last so many days.")] = None,
    by_day: Annotated[bool, typer.Option("--by-day", help="A row for each day.")] = False,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Show what served slates led to, and how experiments stand."""
    from shortlist_engine.offline.results import report

    with opened(directory) as workspace:
        found = report.results(workspace, days)
    if as_json:
        show_json(asdict(found))
    else:
        show_results(found, by_day)


def show_results(found: Results, by_day: bool = False) -> None:
    if found.rows:
        header, rows = ("day", "pipeline", "placement", *_FIGURES), found.days if by_day else found.rows
        first = 0 if by_day else 1
        show_table(header[first:], [_cells(row)[first:] for row in rows], _FIGURES)
        say("Indirect: the event named no slate, but the user had been served its item shortly before.")
    else:
        say("No slates are logged. `shortlist serve` logs those that it gives.")
    for name, experiment in found.experiments.items():
        say()
        _show_experiment(name, experiment)
    if found.unmatched_events:
        events = counted(found.unmatched_events, "events")
        complain(f"{events} had a recommendation id of no logged slate with that item", "warning")
    if found.dropped_slates:
        complain(f"{counted(found.dropped_slates, 'slates')} could not be logged", "warning")


def _cells(row: ResultRow) -> tuple[str, ...]:
    return (
        row.day,
        row.pipeline,
        row.placement,
        f"{row.slates:,}",
        f"{row.clicked_slates:,}",
        f"{row.click_through:.1%}",
        f"{row.purchases:,}",
        f"{row.revenue:,.2f}",
        f"{row.indirect_purchases:,}",
        f"{row.indirect_revenue:,.2f}",
    )


def _show_experiment(name: str, experiment: ExperimentResult) -> None:
    say(f"Experiment {name}, on the pipeline {experiment.pipeline} ({experiment.state})")
    header = ("variant", "pipeline", "users", experiment.metric, "lift", "95% interval")
    rows = [
        (
            each.name,
            each.pipeline,
            f"{each.users:,}",
            format(each.mean, ".2%" if experiment.metric == "conversion" else ",.2f"),
            "" if each.lift is None else f"{each.lift:+.1%}",
            "" if each.lift_low is None else f"{each.lift_low:+.1%} to {each.lift_high:+.1%}",
        )
        for each in experiment.variants
    ]
    show_table(header, rows, header[2:])
    say(experiment.verdict)
