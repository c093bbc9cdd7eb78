"""`shortlist status` and `shortlist plugins`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from shortlist_engine.cli.health import show_health
from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, AsJson, Directory
from shortlist_engine.cli.printing import complain, say, show_json, show_table, tally
from shortlist_engine.cli.training import show_manifest
from shortlist_engine.errors import Unavailable, unknown

if TYPE_CHECKING:
    from pydantic import BaseModel

    from shortlist_engine.registry.plugins import Plugin

plugins = typer.Typer(invoke_without_command=True)


def status(as_json: AsJson = False, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Show what is stored, what is trained, and any problems."""
    from shortlist_engine.offline.health import of_store
    from shortlist_engine.transport.problems import problems

    with opened(directory) as workspace:
        counts, found, manifest = workspace.store.counts(), problems(workspace), None
        with suppress(Unavailable):  # which is among the problems
            active = workspace.snapshots.active()
            manifest = next((each for each in workspace.snapshots.manifests() if each.id == active), None)
        health = of_store(workspace)
    if as_json:
        snapshot = manifest and manifest.model_dump(mode="json", exclude={"checksums", "health"})
        show_json({"store": counts, "snapshot": snapshot, "problems": found, "health": health.model_dump()})
        return
    sequence = counts.pop("sequence")
    say(f"Stored in {directory}: {tally(counts)}.")
    if manifest:
        later = " There have been writes since." if sequence > manifest.sequence else ""
        say(f"Snapshot {manifest.id} is active.{later}")
        say()
        show_manifest(manifest)
    elif "snapshots" not in found:
        say(f"Nothing is trained. Run `shortlist {'train' if counts['events'] else 'import events FILE'}`.")
    show_health(health)
    for cause in found.values():
        say(f"Problem: {cause}.")


@plugins.callback()
def list_plugins(
    context: typer.Context,
    show: Annotated[str | None, typer.Option(metavar="NAME", help="Describe one plugin's settings.")] = None,
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """List the installed plugins, or write a new one."""
    if context.invoked_subcommand:
        return
    from shortlist_engine.registry.plugins import PluginRegistry

    registry = PluginRegistry()
    if show and show not in registry.plugins:
        raise unknown("plugin", show, registry.plugins)
    listed = [_describe(plugin) for name, plugin in registry.plugins.items() if show in (None, name)]
    if as_json:
        show_json({"plugins": listed, "problems": registry.problems})
        return
    if show:
        [plugin] = listed
        say(f"{show}: {plugin['summary']}")
        rows = [
            (
                name,
                json.dumps(field["default"]),
                "yes" if name in plugin["params"] else "",
                " ".join(field["description"].split()),
            )
            for name, field in (plugin["params"] | plugin["settings"]).items()
        ]
        show_table(("setting", "default", "per request", "meaning"), rows)
    else:
        table = [
            (
                p["name"],
                p["kind"],
                f"{p['package']} {p['version']}",
                ", ".join(p["settings"]),
                ", ".join(p["params"]),
            )
            for p in listed
        ]
        show_table(("name", "kind", "package", "settings", "parameters"), table)
        say("`shortlist plugins --show NAME` describes one.")
    for problem in registry.problems:
        complain(problem, "warning")


class _Field(TypedDict):
    default: object
    description: str


class _Description(TypedDict):
    name: str
    kind: str
    package: str
    version: str
    summary: str
    settings: dict[str, _Field]
    params: dict[str, _Field]


def _describe(plugin: Plugin) -> _Description:
    from pydantic_core import to_jsonable_python

    def fields(model: type[BaseModel]) -> dict[str, _Field]:
        return {
            name: {
                "default": None
                if field.is_required()
                else to_jsonable_python(field.get_default(call_default_factory=True)),
                "description": field.description or "",
            }
            for name, field in model.model_fields.items()
        }

    return {
        "name": plugin.cls.name,
        "kind": plugin.role,
        "package": plugin.package,
        "version": plugin.version,
        "summary": plugin.summary,
        "settings": fields(plugin.cls.Config),
        "params": fields(plugin.cls.Params),
    }
