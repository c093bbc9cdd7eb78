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
