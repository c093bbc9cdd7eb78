"""`shortlist export`."""

from pathlib import Path
from typing import Annotated

import typer

from shortlist_engine import limits
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, Generators, Pipeline, Rankers, chain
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


@app.command()
def recommendations(
    output: Output,
    k: Annotated[int, typer.Option("-k", min=1, max=limits.K, help="How many items for each user.")] = 20,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Write what Rank would give every user: user, item, rank, score."""
    from shortlist_engine import export
    from shortlist_engine.files import write_csv
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        frames = export.recommendations(workspace, k, pipeline, chain(generators), chain(rankers))
        count = write_csv(frames, output)
    say(f"Wrote {count:,} recommendations to {output}.")


Source = Annotated[
    str | None, typer.Option("--generator", help="Default: the first trained one that has them.")
]


@app.command()
def rules(output: Output, generator: Source = None, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write the association rules, with their support, confidence and lift."""
    _write_table("rules", generator, output, directory)


@app.command()
def itemsets(output: Output, generator: Source = None, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write the frequent itemsets, with their support."""
    _write_table("itemsets", generator, output, directory)


def _write_table(name: str, generator: str | None, output: Path, directory: Path) -> None:
    from shortlist_engine import export
    from shortlist_engine.files import write_csv
    from shortlist_engine.workspace import Workspace

    with Workspace(directory) as workspace:
        count = write_csv(export.table(workspace, name, generator), output)
    say(f"Wrote {count:,} {name} to {output}.")
