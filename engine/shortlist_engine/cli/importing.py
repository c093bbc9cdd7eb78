"""`shortlist import`."""

import typer

app = typer.Typer(help="Read events, items, users or links from a file.", no_args_is_help=True)
