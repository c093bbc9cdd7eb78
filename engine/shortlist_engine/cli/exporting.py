"""`shortlist export`."""

from pathlib import Path
from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say

app = typer.Typer(help="Write data to a CSV file.", no_args_is_help=True)

Output = Annotated[Path, typer.Argument(metavar="OUT.csv", dir_okay=False, help="The file to write.")]


@app.command()
def events(output: Output, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write every stored event, in a form that imports back unchanged."""
    from shortlist_engine.files import write_csv
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        count = write_csv(workspace.store.export_events(), output)
    say(f"Wrote {count:,} events to {output}.")
