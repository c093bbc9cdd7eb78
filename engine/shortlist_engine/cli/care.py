"""Care of the data: `shortlist user-data`, `forget`, `delete-events`, `imports` and `undo-import`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, AsJson, Directory
from shortlist_engine.cli.printing import say, show_json, show_table
from shortlist_engine.errors import InvalidInput, counted, quoted

User = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]

_TRAIN = "Models keep what they learnt from them until the next `shortlist train`."


def user_data(user: User, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Print all that the store holds on a user, as JSON."""
    from shortlist.personal import user_data as as_dict
    from shortlist_engine.transport.data import user_data_message

    with opened(directory, existing=True) as workspace:
        show_json(as_dict([user_data_message(workspace.store.user_data(user))]))


def forget(user: User, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Erase a user for good. Safe while serving."""
    with opened(directory, existing=True) as workspace:
        erased = workspace.store.forget(user)
    say(
        f"Erased the user and {counted(erased, 'events')}. The next training takes them out of the snapshots."
    )


def delete_events(
    user: Annotated[str | None, typer.Option(metavar="ID", help="Whose events.")] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Anyone's events.")] = False,
    item: Annotated[str | None, typer.Option(metavar="ID", help="Only those on this item.")] = None,
    type: Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this type.")] = None,
    group: Annotated[str | None, typer.Option(metavar="ID", help="Only this order or session.")] = None,
    event_id: Annotated[str | None, typer.Option(metavar="ID", help="Only this event.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From this ISO 8601 time on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Before this time.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count them, and delete nothing.")] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Delete the events that meet every condition given. Safe while serving."""
    from shortlist_engine.store import EventSelection

    times = _seconds("--since", since), _seconds("--until", until)
    selection = EventSelection(user, all_users, item, type, group, event_id, *times)
    with opened(directory, existing=True) as workspace:
        count = workspace.store.delete_events(selection, dry_run)
    events = counted(count, "events")
    say(
        f"Dry run: would delete {events}." if dry_run else f"Deleted {events}. {_TRAIN * bool(count)}".strip()
    )


def imports(as_json: AsJson = False, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """List the imports of events."""
    with opened(directory, existing=True) as workspace:
        found = workspace.store.imports()
    if as_json:
        show_json([each._asdict() for each in found])
    elif not found:
        say("No import has stored events.")
    else:
        rows = [
            (
                each.id,
                f"{datetime.fromtimestamp(each.time, UTC):%Y-%m-%d %H:%M}",
                each.source,
                f"{each.stored:,}",
                f"{each.duplicates:,}",
                "undone" if each.undone else "",
            )
            for each in found
        ]
        header = ["Import", "When (UTC)", "Source", "Stored", "Already there", ""]
        show_table(header, rows, right=["Import", "Stored", "Already there"])


def undo_import(
    number: Annotated[int, typer.Argument(metavar="N", min=1, max=2**62, help="From `shortlist imports`.")],
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Delete the events that an import stored. Safe while serving."""
    with opened(directory, existing=True) as workspace:
        count = workspace.store.undo_import(number)
        later = [each for each in workspace.store.imports() if each.id > number and not each.undone]
    say(f"Deleted {counted(count, 'events')}. {_TRAIN * bool(count)}".strip())
    if count and (overlapping := [each.source or str(each.id) for each in later if each.duplicates]):
        say(f"Later imports may have skipped some of them as repeats. Import again: {', '.join(overlapping)}")


def _seconds(flag: str, text: str | None) -> float | None:
    from shortlist.values import as_seconds

    try:
        return as_seconds(text)
    except ValueError:
        raise InvalidInput(f"{flag} takes a time such as 2024-01-31T09:30:00Z, not {quoted(text)}") from None
