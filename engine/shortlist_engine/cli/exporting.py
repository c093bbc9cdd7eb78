"""`shortlist export`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shortlist_engine import limits
from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, Generators, Pipeline, Rankers, chain
from shortlist_engine.cli.printing import say
from shortlist_engine.errors import InvalidInput, counted, quoted

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer(help="Write data to a CSV file.", no_args_is_help=True)

Output = Annotated[Path, typer.Argument(metavar="OUT.csv", dir_okay=False, help="The file to write.")]


@app.command()
def events(output: Output, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write every stored event. The file imports back unchanged."""
    with opened(directory) as workspace:
        _write(workspace.store.export_events(), "events", output)


@app.command()
def recommendations(
    output: Output,
    k: Annotated[int, typer.Option("-k", min=1, max=limits.K, help="How many items for each user.")] = 20,
    generators: Generators = None,
    rankers: Rankers = None,
    pipeline: Pipeline = "default",
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Write what Rank would give every user. The columns are user, item, rank, score."""
    from shortlist_engine.offline import export

    with opened(directory) as workspace:
        frames = export.recommendations(workspace, k, pipeline, chain(generators), chain(rankers))
        _write(frames, "recommendations", output)


@app.command()
def audience(
    output: Output,
    items: Annotated[list[str], typer.Option("--item", metavar="ID", help="Repeat it for several.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many users for each item.")] = 100,
    allow_repeats: Annotated[bool, typer.Option("--allow-repeats", help="Let in those who took it.")] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Write the users most likely to take an item. The columns are item, user, rank, score."""
    import polars as pl

    from shortlist_engine.serving.engine import Engine

    with opened(directory) as workspace:
        engine, rows = Engine(workspace), list[tuple[str, str, int, float]]()
        engine.refresh(warm=False)
        for item in dict.fromkeys(items):
            users, provenance = engine.audience(item, k, allow_repeats)
            if provenance.unknown_items:
                raise InvalidInput(f"unknown item {quoted(item)}: it is not in the catalogue")
            rows += [(item, user, rank, score) for rank, (user, score) in enumerate(users, 1)]
        schema = {"item": pl.String, "user": pl.String, "rank": pl.Int64, "score": pl.Float32}
        _write(pl.DataFrame(rows, schema, orient="row"), "users", output)


Source = Annotated[
    str | None, typer.Option("--generator", help="Default: the first trained one that has them.")
]


@app.command()
def rules(output: Output, generator: Source = None, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write the association rules. Each has its support, confidence and lift."""
    _write_table("rules", generator, output, directory)


@app.command()
def itemsets(output: Output, generator: Source = None, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Write the frequent itemsets, with their support."""
    _write_table("itemsets", generator, output, directory)


def _write_table(name: str, generator: str | None, output: Path, directory: Path) -> None:
    from shortlist_engine.offline import export

    with opened(directory) as workspace:
        _write(export.table(workspace, name, generator), name, output)


def _write(frames: "pl.DataFrame | Iterable[pl.DataFrame]", noun: str, output: Path) -> None:
    from shortlist_engine.files import write_csv

    count = write_csv(frames, output)
    if output.is_file():  # in a pipe such as /dev/stdout, this line would pass for one more row
        say(f"Wrote {counted(count, noun)} to {output}.")
