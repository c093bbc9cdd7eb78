"""`shortlist plugins new`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from shortlist_engine.cli.printing import say


def new(
    name: Annotated[str, typer.Argument(help="Of the plugin, and of its folder.")],
    kind: Annotated[Literal["generator", "ranker", "rule"], typer.Option(help="What it does.")] = "generator",
    parent: Annotated[Path, typer.Option("--dir", file_okay=False, help="Where its folder goes.")] = Path(),
) -> None:
    """Write a new plugin's package. It installs, works, and has a conformance test."""
    from shortlist_engine.cli.scaffold import write_package

    package = write_package(name, kind, parent)
    # With no ./ in front, pip could take the folder's name for a package to download.
    folder = os.path.join(".", package.folder)
    say(f"Wrote {', '.join(package.files)} in {folder}. Next:")
    say(f"  pip install -e {shlex.quote(folder + '[test]')}")
    say(f"  pytest {shlex.quote(folder)}")
    if kind == "rule":
        say(f'Then name it in a request: client.rank(user, rules=["{package.plugin}"])')
    else:
        say("  shortlist train")
        alone = " --rankers none" if kind == "generator" else ""
        say(f"  shortlist recommend USER --{kind}s {package.plugin}{alone}")
