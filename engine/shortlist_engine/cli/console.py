"""`shortlist console`."""

from contextlib import suppress
from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say


def console(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8050,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Browse recommendations and data in a web page. It is read-only, and for this machine only."""
    from shortlist_engine.console.server import Console
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace, Console(Engine(workspace), port) as server:
        say(f"The console is at {server.url} until you press Ctrl-C.")
        with suppress(KeyboardInterrupt):
            server.serve_forever()
