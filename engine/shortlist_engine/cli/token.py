"""`shortlist token`."""

import warnings
from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say
from shortlist_engine.errors import InvalidInput, NotReady


def token(
    user: Annotated[str, typer.Argument(help="The user's id, or a guest's session id.")],
    seconds: Annotated[int, typer.Option(help="How long it lasts.")] = 3600,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Print a token that lets a browser ask for one user's slates and record their clicks."""
    from shortlist import InvalidArgument
    from shortlist.tokens import browser_token
    from shortlist_engine.config import load_config
    from shortlist_engine.transport.access import Keys

    keys = Keys(load_config(directory).server.keys).signing
    if not keys:
        raise NotReady("a token is signed with a write key; add one under [server.keys] in shortlist.toml")
    try:
        with warnings.catch_warnings(action="ignore"):  # of a key under 32 bytes, which the server logs
            say(browser_token(keys[0], user, seconds=seconds))
    except InvalidArgument as error:
        raise InvalidInput(str(error)) from None
