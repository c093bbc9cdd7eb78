"""`shortlist hide`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say, show_table
from shortlist_engine.errors import InvalidInput, counted, quoted

if TYPE_CHECKING:
    from shortlist_engine.workspace import Workspace


def hide(
    items: Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...", show_default=False)] = None,
    non_products: Annotated[
        bool, typer.Option("--non-products", help="Those that look like postage, fees or write-offs.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Show the items again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and change nothing.")] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Keep items out of every answer. Safe while serving."""
    if not (items or non_products) or (undo and non_products):
        raise InvalidInput("name the items" + (" to show again" if undo else ", or give --non-products"))
    with opened(directory, existing=True) as workspace:
        ids = list(dict.fromkeys(items or ()))
        known = workspace.store.get("item", ids)
        if unknown := [id for id in ids if id not in known]:
            raise InvalidInput(f"unknown item {quoted(unknown[0])}: it is not in the catalogue")
        if non_products:
            ids += [id for id in _listed_non_products(workspace) if id not in known]
        if not dry_run:
            workspace.store.patch("item", [(id, {"hidden": not undo}) for id in ids])
    done = ("would show", "Showed") if undo else ("would hide", "Hid")
    say(f"{f'Dry run: {done[0]}' if dry_run else done[1]} {counted(len(ids), 'items')}.")


def _listed_non_products(workspace: Workspace) -> list[str]:
    from shortlist_engine.data.build import build_dataset
    from shortlist_engine.data.health.non_products import non_products
    from shortlist_engine.data.titles import own_title

    data = build_dataset(workspace.store.read(), workspace.config.events)
    catalogue = data.catalogue
    rows = [
        (catalogue.ids[item], own_title(catalogue, item), why) for item, why in non_products(data).items()
    ]
    if rows:
        show_table(("item", "title", "why"), rows)
    return [id for id, _, _ in rows]
