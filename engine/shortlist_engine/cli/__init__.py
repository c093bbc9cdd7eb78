"""The command line. Commands only translate. They import the engine when run, so `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from shortlist_engine.cli import (
    asking,
    care,
    console,
    demo,
    evaluating,
    exporting,
    hiding,
    importing,
    inspecting,
    moving,
    results,
    scaffolding,
    serving,
    snapshots,
    token,
    training,
)
from shortlist_engine.cli.printing import complain, say
from shortlist_engine.errors import ShortlistError

app = typer.Typer(
    help="A recommendation engine: import, train, serve.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help loads in a third of the time, and shows [generators.wmf] as written
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(importing.app, name="import")
app.add_typer(exporting.app, name="export")
app.add_typer(inspecting.plugins, name="plugins")
inspecting.plugins.command()(scaffolding.new)
for command in (demo.demo, training.train, asking.recommend, asking.page, asking.explain, inspecting.status):
    app.command()(command)
app.command()(evaluating.evaluate)
app.command()(evaluating.tune)
app.command()(serving.serve)
app.command()(results.results)
app.command()(token.token)
app.command()(console.console)
app.add_typer(snapshots.app, name="snapshots")
app.command()(hiding.hide)
app.command()(care.user_data)
app.command()(care.forget)
app.command()(care.delete_events)
app.command()(care.imports)
app.command()(care.undo_import)
app.command()(moving.backup)
app.command()(moving.restore)
app.command()(moving.move_store)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"shortlist {version('shortlist')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, with 1 if it failed, or with 2 if the command line is wrong."""
    atexit.register(gc.freeze)  # or Python walks all the libraries' objects once more before it ends
    try:
        app(arguments, prog_name="shortlist")
    except ShortlistError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        sys.exit(1)
