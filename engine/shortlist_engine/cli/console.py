"""`shortlist console`."""

from contextlib import suppress
from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say
from shortlist_engine.errors import NotFound


def console(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8050,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Browse recommendations and data in a web page. It is read-only, and for this machine only."""
    from shortlist_engine.config import load_config
    from shortlist_engine.console.server import serve_console
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.store import FILE
    from shortlist_engine.workspace import Workspace

    config = load_config(directory)
    if not (config.storage.store or (directory / FILE).exists()):
        raise NotFound(f"{directory} holds no store; check --dir, or run `shortlist import events FILE`")
    with Workspace(directory, config) as workspace, serve_console(Engine(workspace), port) as (server, url):
        say(f"The console is at {url} until you press Ctrl-C.")
        with suppress(KeyboardInterrupt):
            server.wait()
