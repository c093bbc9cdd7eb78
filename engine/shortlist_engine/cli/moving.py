"""`shortlist backup`, `restore` and `move-store`."""

from pathlib import Path
from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say, tally
from shortlist_engine.cli.training import Shown
from shortlist_engine.errors import InvalidInput, NotReady


def backup(
    output: Annotated[Path, typer.Argument(metavar="OUT", dir_okay=False, help="The file to write.")],
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Write the store, config and active snapshot to one file. Safe while serving."""
    from shortlist_engine.offline.backup import backup as run
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        label = run(workspace, output)
    say(f"Wrote the store{f' and snapshot {label.snapshot}' if label.snapshot else ''} to {output}.")
    if label.recipe:
        say("The active snapshot may hold an erased user, so it is left out. A restore will fit it again.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `shortlist backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Even if the directory holds another store's data.")
    ] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Go back to a backup. Later writes are undone, except erasures. Safe while serving."""
    from shortlist_engine.offline.backup import restore as run
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        restored = run(workspace, file, replace, Shown())
        counts = workspace.store.counts()
    del counts["sequence"]
    say(f"Restored {tally(counts)}.")
    if restored.config and restored.config.suffix == ".toml":
        say(f"Wrote {restored.config}. If the original had [storage] settings, they are left out.")
    elif restored.config:
        say(f"The config stays as it is. The backup's differs, and is in {restored.config}.")
    if restored.snapshot:
        say(f"Snapshot {restored.snapshot} is active.")
    else:
        say("The backup has no snapshot. Run `shortlist train`.")


def move_store(
    url: Annotated[str, typer.Argument(metavar="URL", help="postgresql://user@host/database")],
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Copy the store into an empty PostgreSQL database. Stop its writers first."""
    from shortlist_engine.store import open_store
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        source = workspace.store
        if not url or not source.sequence():
            raise InvalidInput("give the URL of a database, and a --dir whose store holds something")
        with open_store(directory, url) as target:
            source.copy_to(target)
            counts = target.counts()
        if counts.pop("sequence") != source.sequence():
            raise NotReady(
                "the store was written to meanwhile, so the copy lacks something; stop the servers, "
                "run DROP SCHEMA shortlist CASCADE in the new database, and move it again"
            )
    say(f"Copied {tally(counts)}. To use it, set `store` under [storage] in shortlist.toml to its URL.")
    say("Then delete the old store: erasures no longer reach it.")
