"""`shortlist snapshots`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, AsJson, Directory
from shortlist_engine.cli.printing import complain, say, show_json, show_table

if TYPE_CHECKING:
    from shortlist_engine.snapshots import Manifest

app = typer.Typer(invoke_without_command=True)


@app.callback()
def snapshots(
    context: typer.Context, as_json: AsJson = False, directory: Directory = DEFAULT_DIRECTORY
) -> None:
    """List, activate or remove snapshots."""
    if context.invoked_subcommand:
        # So that --dir holds on either side of the subcommand.
        context.default_map = {context.invoked_subcommand: {"directory": directory, "as_json": as_json}}
    else:
        list_snapshots(as_json, directory)


@app.command("list")
def list_snapshots(as_json: AsJson = False, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """List the snapshots, newest first."""
    with opened(directory) as workspace:
        repository = workspace.snapshots
        ids, manifests, activated = repository.ids(), repository.manifests(), repository.activated()
        warnings = repository.warnings()
    listed = [(manifest, [manifest.id] == activated[:1]) for manifest in reversed(manifests)]
    if as_json:
        show_json([_describe(*each) for each in listed])
    elif listed:
        header = ("snapshot", "active", "trained (UTC)", "events", "NDCG@20", "components")
        show_table(header, [_row(*each) for each in listed], ("events", "NDCG@20"))
    elif not ids:
        say("There are no snapshots. Run `shortlist train`.")
    for warning in warnings:
        complain(warning, "warning")


@app.command()
def activate(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `shortlist snapshots` lists it.")],
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Check a snapshot, and serve it from now on."""
    with opened(directory) as workspace:
        workspace.snapshots.activate(id)
    say(f"Snapshot {id} is active.")


@app.command()
def rollback(directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Go back to the snapshot that was active before this one."""
    with opened(directory) as workspace:
        say(f"Snapshot {workspace.snapshots.rollback()} is active.")


@app.command()
def prune(
    keep: Annotated[int | None, typer.Option(min=1, help="Default: `keep` under [training].")] = None,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Remove old snapshots. Also those that may hold a forgotten user; the active one stays."""
    with opened(directory) as workspace:
        erasure = workspace.store.last_erasure()
        removed = workspace.snapshots.prune(keep or workspace.config.training.keep, before=erasure)
        outdated = [each.id for each in workspace.snapshots.manifests() if each.predates(erasure)]
    say(f"Removed {', '.join(removed)}." if removed else "There was nothing to remove.")
    for id in outdated:
        complain(f"snapshot {id} is in use and may hold a forgotten user; run `shortlist train`", "warning")


def _describe(manifest: Manifest, active: bool) -> dict[str, object]:
    fields = manifest.model_dump(include={"id", "created", "counts", "validation", "held_back"})
    return fields | {"active": active, "components": list(manifest.components)}


def _row(manifest: Manifest, active: bool) -> tuple[str, ...]:
    score = manifest.validation.get("default")
    return (
        manifest.id,
        "yes" if active else "held back" if manifest.held_back else "",
        time.strftime("%Y-%m-%d %H:%M", time.gmtime(manifest.created)),
        f"{manifest.counts['events']:,}",
        "" if score is None else f"{score:.4f}",
        ", ".join(manifest.components),
    )
