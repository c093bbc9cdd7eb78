"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DIRECTORY = Path("shortlist-data")

Directory = Annotated[
    Path, typer.Option("--dir", envvar="SHORTLIST_DIR", file_okay=False, help="The data directory.")
]


def names(text: str) -> list[str]:
    """The parts of `a,b,c`."""
    return [name.strip() for name in text.split(",")]


def chain(text: str | None) -> list[str] | None:
    """The components that an option names: `a,b`, `none`, or nothing for the default."""
    return None if text is None else [] if text == "none" else names(text)


Generators = Annotated[str | None, typer.Option(metavar="A,B", help="Default: the pipeline's.")]
Rankers = Annotated[str | None, typer.Option(metavar="A,B|none", help="Default: the pipeline's.")]
Pipeline = Annotated[str, typer.Option(metavar="NAME", help="A ready pipeline, or one from the config.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
